"""An auditor that runs one command, and quotes its output as the proof of each requirement."""

from __future__ import annotations

import re
from dataclasses import dataclass

from bench.scripted import verdicts
from bench.scripted.server import Json

REQUIREMENTS_BLOCK = re.compile(r"^<(requirements-\w+)>\n(.*?)\n</\1>$", re.MULTILINE | re.DOTALL)
REQUIREMENT_ID = re.compile(r"^(\d+)\. ", re.MULTILINE)


class AuditError(Exception):
    """The audit's command failed, or untilmet did not accept its verdict."""


def _parse_requirement_ids(prompt: str) -> list[int]:
    block = REQUIREMENTS_BLOCK.search(prompt)
    if block is None:
        raise AuditError(f"the audit's prompt has no requirements block: {prompt}")
    return [int(number) for number in REQUIREMENT_ID.findall(block[2])]


@dataclass(frozen=True)
class Audit:
    command: str
    # A whole line that `command` prints. It must not be a literal in `command`, which would be no proof.
    output: str

    def verdict(self, request: Json) -> str | None:
        """None while the command has yet to run."""
        messages = request["messages"]
        results = [message["content"] for message in messages if message["role"] == "tool"]
        if not results:
            return None
        # An audit whose command fails would look fast and frugal.
        if self.output not in results[0]:
            raise AuditError(f"the audit's `{self.command}` did not print {self.output!r}: {results[0]}")
        # A follow-up request would distort the measured time and tokens.
        if sum(message["role"] == "assistant" for message in messages) > 1:
            raise AuditError(f"untilmet did not accept the audit's verdict: {messages[-1]['content']}")
        prompt = next(message["content"] for message in messages if message["role"] == "user")
        answers = [verdicts.requirement(number, self.output) for number in _parse_requirement_ids(prompt)]
        return verdicts.listed("Nothing broke.", answers)
