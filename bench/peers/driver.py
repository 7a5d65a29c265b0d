"""Start an agent, headless or in a terminal, and see it through the model's script."""

from __future__ import annotations

import os
import shlex
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.peers import steps
from bench.peers.agents import GOAL, Launch, Place
from bench.peers.model import ScriptedModel
from installing import SetupError

TIMEOUT_SECONDS = 300
# A terminal never exits, so its goal is over once the script is and it has asked nothing for this long.
QUIET_SECONDS = 3


@dataclass(frozen=True)
class Driver:
    place: Place
    launch: Launch
    model: ScriptedModel

    def run(self, command: Sequence[str], stdin: bytes = b"") -> str:
        workspace = self.place.workspace
        environment = {**os.environ, "HOME": str(self.place.home), "PWD": str(workspace), **self.launch.environment}
        # A file, not a pipe: reading the output would keep this process, and so the model, busy.
        log = self.place.home.with_name("output.log")
        with log.open("wb") as output:
            try:
                code = subprocess.run(
                    command,
                    cwd=workspace,
                    env=environment,
                    input=stdin,
                    stdout=output,
                    stderr=output,
                    timeout=TIMEOUT_SECONDS,
                    check=False,
                ).returncode
            except subprocess.TimeoutExpired:
                code = None
        printed = log.read_text(errors="replace")
        if code != 0:
            ending = "timed out" if code is None else f"exited with {code}"
            raise SetupError(f"{shlex.join(command)} {ending}:\n{printed[-2000:]}")
        return printed

    def one_turn(self, script: list[steps.Step]) -> None:
        self.model.play(script)
        self.run(self.launch.headless)
        self._require_whole_script()

    def whole_goal(self) -> None:
        self.model.play(steps.task())
        if self.launch.terminal:
            self._goal_in_terminal(*self.launch.terminal)
        else:
            self.run(self.launch.goal or self.launch.headless)
        if self.launch.again:
            for _ in range(steps.ROUNDS - 1):
                self.run(self.launch.again)
        self._require_whole_script()

    def _require_whole_script(self) -> None:
        if self.model.steps or self.model.overran:
            raise SetupError(f"the agent did not stop where the script does ({len(self.model.steps)} steps are left).")
        # An agent whose commands fail would look fast and frugal.
        if steps.PROOF.encode() not in self.model.work()[-1].request.raw:
            raise SetupError("the agent did not send back the output of its commands.")
        if self.model.work()[0].request.purpose and len(self.model.sent("audit")) != 2:
            raise SetupError("untilmet's audit did not take one command and one verdict.")

    def _tmux(self, *arguments: str) -> str:
        return self.run(["tmux", "-u", "-S", "../tmux", *arguments])

    def _wait(self, what: str, has_happened: Callable[[], bool]) -> None:
        deadline = time.perf_counter() + TIMEOUT_SECONDS
        while not has_happened():
            if time.perf_counter() > deadline:
                raise SetupError(f"gave up waiting for {what}. The screen:\n{self._tmux('capture-pane', '-p')}")
            time.sleep(0.2)

    def _goal_in_terminal(self, command: list[str], ready: str) -> None:
        # Given more than one word, tmux runs the command with no shell.
        self._tmux("new-session", "-d", "-x", "110", "-y", "45", *command)
        self._wait("the prompt", lambda: ready in self._tmux("capture-pane", "-p"))
        # The prompt is drawn before it takes commands, and an Enter that comes at once counts as pasted text.
        time.sleep(2)
        self._tmux("send-keys", "-l", f"/goal {GOAL}")
        time.sleep(1)
        self._tmux("send-keys", "Enter")
        model = self.model
        self._wait(
            "the goal to end",
            lambda: not model.steps and time.perf_counter() - model.exchanges[-1].answered > QUIET_SECONDS,
        )
