"""Install other agents from their makers' packages, under the cache."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from installing import cached, from_conda, progress, run

VERSIONS = {"codex": "0.182.0", "claude": "2.1.361", "pi": "1.12.0", "opencode": "1.19.6", "hermes": "0.19.0"}
# Those that untilmet can drive.
AGENTS = {name: VERSIONS[name] for name in ("claude", "codex", "pi", "opencode")}
NPM_PACKAGES = {
    "claude": "@anthropic-ai/claude-code",
    "codex": "@openai/codex",
    "pi": "@earendil-works/pi-coding-agent",
    "opencode": "opencode-ai",
}
NODE = "nodejs>=26"


def _node_folder() -> Path:
    return from_conda("node-26", NODE, "Check the network and run this again.")


def search_path(peer: str) -> list[Path]:
    """Return the folders that PATH needs to start `peer`, which is installed if it is missing."""
    version = VERSIONS[peer]
    failure = f"could not install {peer} {version}; the reason is above."

    def with_npm(folder: Path) -> None:
        progress(f"Installing {peer} {version} with npm")
        path = f"PATH={_node_folder()}{os.pathsep}{os.environ['PATH']}"
        run(["env", path, "npm", "install", "--prefix", folder, f"{NPM_PACKAGES[peer]}@{version}"], failure)

    def with_pip(folder: Path) -> None:
        progress(f"Installing {peer} {version} with pip")
        run([sys.executable, "-m", "venv", folder], failure)
        run([folder / "bin" / "python", "-m", "pip", "install", "-q", f"{peer}-agent=={version}"], failure)

    if peer not in NPM_PACKAGES:
        return [cached(f"{peer}-{version}", with_pip) / "bin"]
    modules = cached(f"{peer}-{version}", with_npm) / "node_modules"
    # Two of the launchers are set up by install scripts, which npm may decline to run.
    native = [*modules.glob("opencode-*-*/bin"), *modules.glob("@anthropic-ai/claude-code-*")]
    return [*sorted(native, key=lambda folder: len(str(folder))), modules / ".bin", _node_folder()]


def agents_path() -> str:
    """Return the start of a PATH with all the agents that untilmet can drive."""
    return os.pathsep.join(dict.fromkeys(str(folder) for agent in AGENTS for folder in search_path(agent)))
