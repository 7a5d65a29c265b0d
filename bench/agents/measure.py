#!/usr/bin/env python3
"""Run one goal through one agent, and print its figures as JSON. run.py starts this in namespaces of its own."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import median

sys.path += [str(Path(__file__).resolve().parents[2] / folder) for folder in (".", "scripts")]

import installing
from bench.agents.model import Model, prompt
from bench.cache import figures
from bench.peers import agents, isolation
from bench.peers.measure import NEW_REPOSITORY, Figures
from bench.peers.steps import Step
from bench.scripted.server import BYTES_PER_TOKEN, serve
from installing import SetupError

ROUNDS = 10
FIRST_TURN = [range(part * 100_000, part * 100_000 + 550) for part in range(1, 21)]
PATIENCE_SECONDS = 900
# Each takes its prompt on stdin.
HEADLESS = {
    "claude": ["claude", "-p"],
    "codex": ["codex", "exec", "-"],
    "pi": ["pi", "-p"],
    "opencode": ["opencode", "run", "--title", "review"],
}


def _command(numbers: range) -> str:
    return f"seq {numbers[0]} {numbers[-1]}"


def _steps() -> Iterator[Step]:
    yield from (Step("run", _command(numbers)) for numbers in FIRST_TURN)
    for part in range(ROUNDS):
        yield Step("say", "That part is done.")
        yield Step("run", f"echo {part} >>parts.txt")
    yield Step("run", "touch waiting; sleep 600")


def _configure(agent: str, place: agents.Place) -> dict[str, str]:
    if agent == "pi":
        place.write(".pi/agent/settings.json", {"defaultProvider": "mock", "defaultModel": agents.MODEL})
    return agents.CONFIGURE[agent](place).environment


def _time_starts_and_exits(agent: str, folder: Path, log: Path) -> None:
    """Put a script in `folder` that runs the agent, and notes in `log` when it starts and exits."""
    program, note = shlex.quote(shutil.which(agent) or agent), f"echo $EPOCHREALTIME >>{shlex.quote(str(log))}"
    (folder / agent).write_text(f'#!/bin/bash\n{note}\n{program} "$@"\n{note}\n')
    (folder / agent).chmod(0o755)


def _status(pid: str) -> dict[str, str]:
    with suppress(OSError):
        lines = Path("/proc", pid, "status").read_text().splitlines()
        return {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}
    return {}


def _pause(untilmet: subprocess.Popen[bytes]) -> Figures:
    statuses = {folder.name: _status(folder.name) for folder in Path("/proc").glob("[0-9]*") if folder.name != "1"}
    # untilmet's own are itself and the `sh` that cleans up after it.
    parent = str(untilmet.pid)
    own = {parent} | {pid for pid, it in statuses.items() if (it.get("PPid"), it.get("Name")) == (parent, "sh")}
    memory = sum(int(statuses[pid]["VmHWM"].split()[0]) * 1024 for pid in own)
    began = time.perf_counter()
    untilmet.send_signal(signal.SIGINT)
    while any(_status(pid).get("State", "Z")[0] not in "ZX" for pid in statuses.keys() - own):
        if time.perf_counter() - began > PATIENCE_SECONDS:
            raise SetupError("a process of the agent outlived the pause.")
        time.sleep(0.001)
    return {"memory": memory, "pause": time.perf_counter() - began}


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _review_tokens(agent: str, model: Model, workspace: Path, environment: dict[str, str]) -> Figures:
    """Ask a fresh session the first review's question, and compare the two requests."""
    fork, turn = model.reviews[0], [prompt(body) for body in model.work[: len(FIRST_TURN) + 1]]
    question = next(text for text in _strings(fork) if '"verdict"' in text)
    calls = ["\n".join([f"$ {_command(numbers)}", *map(str, numbers)]) for numbers in FIRST_TURN]
    handed = "\n\n".join([agents.GOAL, *calls, question]).encode()
    # The first of these puts a fresh session's own system prompt and tools in the cache.
    for text in (b"Hello.", handed):
        subprocess.run(HEADLESS[agent], input=text, cwd=workspace, env=environment, capture_output=True, check=True)
    turn.append(prompt(model.work[-1]))
    return {
        name: (figures.uncached([*turn, prompt(body)]) - figures.uncached(turn)) / BYTES_PER_TOKEN
        for name, body in {"fork": fork, "fresh": model.reviews[-1]}.items()
    }


def measure(agent: str, program: str, scratch: Path) -> Figures:
    home, workspace, temp, shims = folders = [scratch / name for name in ("home", "work", "temp", "shims")]
    for folder in folders:
        folder.mkdir()
    subprocess.run(NEW_REPOSITORY, shell=True, cwd=workspace, check=True)
    _time_starts_and_exits(agent, shims, temp / "times")
    model = Model(_steps())
    with serve(model.answer) as url:
        place = {"HOME": str(home), "TMPDIR": str(temp), "PWD": str(workspace), "PATH": f"{shims}:{os.environ['PATH']}"}
        environment = {**os.environ, **place, **_configure(agent, agents.Place(home, workspace, url))}
        command = [program, "run", "--agent", agent, agents.GOAL]
        with (scratch / "printed").open("wb") as printed:
            untilmet = subprocess.Popen(command, cwd=workspace, env=environment, stdout=printed)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (workspace / "waiting").exists():
            if untilmet.poll() is not None or time.monotonic() > deadline:
                raise SetupError(f"the goal did not reach its last step:\n{(scratch / 'printed').read_text()[-2000:]}")
            time.sleep(0.05)
        # The first two are those of `--version`.
        times = [float(line) for line in (temp / "times").read_text().split()][2:]
        found = _pause(untilmet)
        untilmet.wait()
        found.update(_review_tokens(agent, model, workspace, environment))
    # A round is a turn, a gap, a review and a gap.
    spans = [after - before for before, after in pairwise(times)]
    rounds = [spans[at : at + 4] for at in range(0, 4 * ROUNDS, 4)]
    return {
        **found,
        "added": median(sum(one[1::2]) for one in rounds),
        "own": median(sum(one[::2]) for one in rounds),
    }


def main() -> int:
    isolation.enter()
    agent, program, scratch = sys.argv[1:]
    print(json.dumps(measure(agent, program, Path(scratch))))
    return 0


if __name__ == "__main__":
    installing.run_main(main)
