"""Run the real untilmet against llama-server, with a script in the model's place."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.cache.llama import Llama
from bench.scripted import chat, verdicts
from bench.scripted.forward import forward
from bench.scripted.server import Json, Reply, Request, Script, json_reply, serve
from bench.verdicts.cases import Case
from installing import SetupError

EXIT_MET = 0
EXIT_CONTINUE = 10
# Most histories here are only rendered, so the small window of the real server must not cause a compaction.
WINDOW = 1_000_000


@dataclass(frozen=True)
class Review:
    request: Json
    # What `untilmet review` returns to take the place of the worker's final reply.
    messages: list[Json]

    @property
    def carrier(self) -> str:
        return str(self.request["messages"][-1]["role"])

    def as_user_message(self, session: Case) -> Json:
        """Return the same review in OpenCode's request shape: the session with one user message appended."""
        prompt = {"role": "user", "content": self.request["messages"][-1]["content"]}
        return {**session.request, "messages": [*session.request["messages"], prompt]}


@dataclass(frozen=True)
class Proxy:
    """Passes untilmet's questions about the server on to it, and answers chat completions itself."""

    program: Path
    llama: Llama
    config: str = ""
    # It passes no question on, as a hosted provider that untilmet does not know.
    is_anonymous: bool = False

    def run(self, arguments: Sequence[str], model: Script, code: int, stdin: str = "") -> str:
        """Run untilmet in a scratch folder, expect the exit `code`, and return what it printed."""
        failures: list[Exception] = []

        def answer(request: Request) -> Reply:
            try:
                if request.path == chat.PATH:
                    return model(request)
                return json_reply({}, 404) if self.is_anonymous else forward(request, self.llama.url)
            except Exception as error:
                failures.append(error)
                # A status that untilmet does not retry for an hour.
                return json_reply({}, 403)

        with serve(answer) as url, tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as cwd:
            Path(home, "config.toml").write_text(self.config)
            ran = subprocess.run(
                [str(self.program), *arguments, "--base-url", url, "--context-window", str(WINDOW)],
                cwd=cwd,
                env={"PATH": os.environ["PATH"], "HOME": home, "UNTILMET_HOME": home},
                input=stdin,
                capture_output=True,
                encoding="utf-8",
                check=False,
            )
        if failures:
            raise failures[0]
        if ran.returncode != code:
            raise SetupError(f"untilmet exited with {ran.returncode}, not {code}: {(ran.stderr or ran.stdout)[-500:]}")
        return ran.stdout

    def review(self, session: Case, on_request: Callable[[Json], object] = lambda _: None) -> Review:
        """Run `untilmet review` with the carrier `auto`, and answer it with `continue`."""
        sent: list[Json] = []

        def model(request: Request) -> Reply:
            sent.append(request.body)
            on_request(sent[-1])
            return chat.at_once(request.body, chat.said(verdicts.flat("One part is unproven.")), request.tokens)

        printed = self.run(["review", f"--goal={session.goal}"], model, EXIT_CONTINUE, json.dumps(session.request))
        if len(sent) != 1:
            raise SetupError(f"the review of {session.name} took {len(sent)} requests, not one")
        return Review(sent[0], json.loads(printed)["messages"])
