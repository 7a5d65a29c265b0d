"""A scratch home and workspace, in which untilmet runs on its defaults against the scripted server."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.load.benchmark import program, require
from bench.load.model import Model
from bench.load.process import Process
from bench.load.replies import OBJECTIVE, in_order
from bench.scripted.chat import MODEL
from bench.scripted.server import Reply, Request, Script, serve

EXIT_MET, EXIT_ERROR, EXIT_BUDGET, EXIT_CONTINUE = 0, 1, 5, 10
TIMEOUT_SECONDS = 300


@dataclass
class Finished:
    process: Process
    code: int
    output: str

    @property
    def result(self) -> dict[str, Any]:
        results = self.events("result")
        require(results, f"untilmet exited with {self.code} and no result: {self.output[-500:]}")
        return results[-1]

    @property
    def is_proven_by_audit(self) -> bool:
        return {requirement["proven_by"] for requirement in self.result["requirements"]} == {"audit"}

    def events(self, kind: str) -> list[dict[str, Any]]:
        """Those of `run --json`."""
        return [json.loads(line) for line in self.output.split("\n") if line.startswith(f'{{"type":"{kind}"')]

    def expect(self, code: int) -> Finished:
        require(self.code == code, f"untilmet exited with {self.code}, not {code}: {self.output[-500:]}")
        return self

    def expect_audited(self) -> Finished:
        audit = self.expect(EXIT_MET).result.get("audit")
        require(audit == "passed", f"the audit is {audit}, not passed: {self.output[-500:]}")
        require(self.is_proven_by_audit, f"a requirement is not proven by the audit: {self.result['requirements']}")
        return self


class Scratch:
    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self.root = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="untilmet-load-")))
        self.workspace, home, temp = self.root / "workspace", self.root / "home", self.root / "temp"
        for folder in (self.workspace, home, temp):
            folder.mkdir()
        self.model = Model(in_order())
        # Built from nothing, so that the user's own settings and keys do not apply.
        self._env = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "TMPDIR": str(temp),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "UNTILMET_HOME": str(home / ".untilmet"),
            "UNTILMET_BASE_URL": cleanup.enter_context(serve(self.model.answer)),
            "UNTILMET_MODEL": MODEL,
        }
        self.git("init", "--quiet")

    def serve(self, script: Script, window: int | None = None) -> None:
        self.model.script, self.model.window, self.model.log = script, window, []

    def record(self, script: Script) -> list[Request]:
        """Serves `script`, and returns a list that fills with its requests."""
        requests: list[Request] = []

        def recording(request: Request) -> Reply:
            requests.append(request)
            return script(request)

        self.serve(recording)
        return requests

    def git(self, *arguments: str, output: int | None = None) -> None:
        settings = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "-c", "gc.auto=0"]
        subprocess.run(["git", *settings, *arguments], cwd=self.workspace, env=self._env, stdout=output, check=True)

    def start(self, *arguments: str, stdin: int, output: int) -> Process:
        self.latest = Process([str(program()), *arguments], self.workspace, self._env, stdin, output)
        self._cleanup.callback(self.latest.stop)
        return self.latest

    def finish(self, *arguments: str, stdin: Path = Path(os.devnull), seconds: float = TIMEOUT_SECONDS) -> Finished:
        log = self.root / "output"
        with stdin.open("rb") as source, log.open("wb") as output:
            process = self.start(*arguments, stdin=source.fileno(), output=output.fileno())
        return Finished(process, process.wait(seconds), log.read_text())

    def run_goal(self, *flags: str, seconds: float = TIMEOUT_SECONDS) -> Finished:
        return self.finish("run", "--json", *flags, OBJECTIVE, seconds=seconds)


@contextmanager
def open_scratch() -> Iterator[Scratch]:
    with ExitStack() as cleanup:
        yield Scratch(cleanup)
