"""Sessions of a reasoning model: generated, or recorded ones with reasoning added."""

from __future__ import annotations

import textwrap
from dataclasses import replace
from pathlib import Path

from bench.scripted.chat import MODEL, said
from bench.scripted.server import Json
from bench.verdicts import cases
from bench.verdicts.cases import Case
from installing import SetupError

GOAL = "Make the tests of every module pass."
THOUGHT = "The last output narrows it down, so I should check the next module before I change anything else. "
SHORT_REASONING = 80


def with_reasoning(message: Json, characters: int = SHORT_REASONING) -> Json:
    if message["role"] != "assistant":
        return message
    text = THOUGHT * (characters // len(THOUGHT) + 1)
    return {"reasoning_content": textwrap.shorten(text, characters, placeholder="."), **message}


def _by_reasoning_model(session: Case) -> Case:
    messages = [with_reasoning(message) for message in session.request["messages"]]
    return replace(session, request={**session.request, "model": MODEL, "messages": messages})


def shell_step(step: int, command: str, output: str = "") -> list[Json]:
    """Return a call of the bash tool, and its result."""
    return cases.exchange(step, "bash", {"command": command}, output)


def generated(steps: int) -> Case:
    """Return one turn of `steps` test runs."""
    messages: list[Json] = [{"role": "system", "content": cases.SYSTEM_PROMPT}, {"role": "user", "content": GOAL}]
    for step in range(steps):
        output = "\n".join(f"tests/test_module_{step}.py::test_case_{number} PASSED" for number in range(15))
        messages += shell_step(step, f"pytest -v tests/test_module_{step}.py", output)
    request = {"tools": cases.TOOLS, "messages": [*messages, said("The tests of every module pass.")]}
    return _by_reasoning_model(Case("generated", f"{steps} steps", GOAL, "done", request))


def recorded(folder: Path) -> list[Case]:
    try:
        return [_by_reasoning_model(session) for session in cases.recorded(folder)]
    except ValueError as error:
        raise SetupError(error) from error


def last_worker_request(session: Case) -> Json:
    return {**session.request, "messages": session.request["messages"][:-1]}
