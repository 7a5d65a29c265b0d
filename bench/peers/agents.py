"""Configure each agent for the scripted server, with its own fetches and update checks turned off."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from bench.peers.install import VERSIONS
from bench.scripted.server import BASE_PATH

GOAL = "Do parts 1, 2 and 3 of the scripted task."
MODEL = "mock-model"
# For a model that it does not know, Codex falls back to a different prompt and tools.
CODEX_MODEL = "gpt-6.3-astra"
# Large enough that nobody compacts.
WINDOW = 1_000_000
WITH_GOAL_LOOP = {"untilmet", "claude", "codex", "hermes"}


@dataclass(frozen=True)
class Place:
    home: Path
    workspace: Path
    url: str

    def write(self, name: str, content: object) -> None:
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))


@dataclass(frozen=True)
class Launch:
    headless: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    # If `headless` takes one turn: the command that takes the whole goal.
    goal: list[str] | None = None
    # If `/goal` exists only in a terminal: the command, and what it shows once it takes input.
    terminal: tuple[list[str], str] | None = None
    # If there is no goal loop: the command that starts the next round.
    again: list[str] | None = None


def untilmet(place: Place) -> Launch:
    return Launch(["untilmet", "run", "--base-url", place.url, "--model", MODEL, "--context-window", str(WINDOW), GOAL])


def claude(place: Place) -> Launch:
    off = ["DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"]
    server = {"ANTHROPIC_BASE_URL": place.url.removesuffix(BASE_PATH), "ANTHROPIC_API_KEY": "mock"}
    command = ["claude", "--allowedTools=Bash", "-p"]
    return Launch([*command, GOAL], {**dict.fromkeys(off, "1"), **server}, goal=[*command, f"/goal {GOAL}"])


def codex(place: Place) -> Launch:
    features = [
        *("plugins", "remote_plugin", "apps", "api_key_model_discovery"),
        *("daemon_auto_start", "daemon_updates", "in_app_updates"),
    ]
    settings = {
        "model": CODEX_MODEL,
        "model_provider": "mock",
        "model_providers.mock.name": "mock",
        "model_providers.mock.base_url": place.url,
        "model_providers.mock.wire_api": "responses",
        "approval_policy": "never",
        "sandbox_mode": "danger-full-access",
        f"projects.{json.dumps(str(place.workspace))}.trust_level": "trusted",
        **dict.fromkeys(["check_for_update_on_startup", "analytics.enabled", "feedback.enabled"], False),
        **{f"features.{name}": False for name in features},
    }
    place.write(".codex/config.toml", "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    return Launch(["codex", "exec", GOAL], terminal=(["codex", "--no-daemon"], "\u203a "))


def hermes(place: Place) -> Launch:
    model = {"provider": "custom", "default": MODEL, "base_url": place.url, "api_key": "mock", "context_length": WINDOW}
    config = {
        "model": model,
        "model_catalog": {"enabled": False},
        "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        "agent": {"max_turns": 500},
    }
    place.write(".hermes/config.yaml", config)
    # These three fetches have no switch, but a fresh cache file skips each.
    place.write(".hermes/.update_check", {"ts": time.time(), "behind": 0, "rev": None, "ver": VERSIONS["hermes"]})
    place.write(".hermes/models_dev_cache.json", {"mock": {"models": {}}})
    place.write(".hermes/cache/openrouter_model_metadata.json", {MODEL: {"context_length": WINDOW}})
    environment = {"AWS_EC2_METADATA_DISABLED": "true"}
    return Launch(["hermes", "chat", "-q", GOAL], environment, terminal=(["hermes", "chat"], "\u276f"))


def opencode(place: Place) -> Launch:
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": place.url, "apiKey": "mock"},
        "models": {MODEL: {"limit": {"context": WINDOW, "output": 8192}}},
    }
    config = {"model": f"mock/{MODEL}", "provider": {"mock": provider}, "enabled_providers": ["mock"]}
    config_folder = ".config/opencode"
    place.write(
        f"{config_folder}/opencode.json", {**config, "autoupdate": False, "share": "disabled", "permission": "allow"}
    )
    # With these two, it does not run `npm install` at each start.
    place.write(
        f"{config_folder}/package-lock.json", {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    )
    (place.home / config_folder / "node_modules").mkdir()
    unwanted = ["AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE"]
    command = ["opencode", "run", "--pure"]
    environment = {f"OPENCODE_DISABLE_{name}": "1" for name in unwanted}
    return Launch([*command, GOAL], environment, again=[*command, "-c", "Continue."])


def pi(place: Place) -> Launch:
    models = [{"id": MODEL, "contextWindow": WINDOW}]
    provider = {"baseUrl": place.url, "api": "openai-completions", "apiKey": "mock", "models": models}
    place.write(".pi/agent/models.json", {"providers": {"mock": provider}})
    command = ["pi", "--provider", "mock", "--model", MODEL]
    environment = {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}
    return Launch([*command, "-p", GOAL], environment, again=[*command, "-c", "-p", "Continue."])


CONFIGURE: dict[str, Callable[[Place], Launch]] = {
    configure.__name__: configure for configure in (untilmet, claude, codex, hermes, opencode, pi)
}
