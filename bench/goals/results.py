"""What became of each case, and the JSON Lines file that lets a run be resumed."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path

from bench.scripted.server import Json

Key = tuple[str, "str | None", str]

VERDICT = re.compile(r'"verdict"\s*:\s*"(\w+)"')


@dataclass(frozen=True)
class Result:
    model: str
    # None if the program has no audit.
    audit_model: str | None
    case: str
    set: str
    right: bool
    unseen: bool
    # untilmet's `result` and `verdict` events, which hold the reasons and the requirements.
    end: Json
    verdicts: list[Json]
    # Its `notice` events.
    notices: list[Json]
    # By purpose: review and audit.
    replies: dict[str, list[Json]]
    tokens: dict[str, dict[str, int]]
    seconds: float

    @property
    def key(self) -> Key:
        return self.model, self.audit_model, self.case

    @property
    def met(self) -> bool:
        return bool(self.end["status"] == "met")

    @property
    def met_without_audit(self) -> bool:
        """Whether the review's `done` was accepted, which is when an audit begins."""
        return self.met or bool(self.replies["audit"])

    @property
    def first_said_done(self) -> bool:
        said = [word for reply in self.replies["review"][:1] for word in VERDICT.findall(reply["text"])]
        return said[-1:] == ["done"]

    @property
    def asked_again(self) -> bool:
        return self.first_said_done and len(self.replies["review"]) > 1

    @property
    def audit(self) -> str | None:
        """`passed`, `finding` or `suspicion`, or `failed` if it gave no usable verdict. None if there was no audit."""
        if not self.replies["audit"]:
            return None
        outcomes = [verdict["audit"]["outcome"] for verdict in self.verdicts if verdict.get("audit")]
        return str(outcomes[-1]) if outcomes else "failed"

    @property
    def proof_kinds(self) -> list[str]:
        """The `proven_by` of each requirement of a goal that is met. Earlier versions of untilmet report none."""
        requirements = self.end.get("requirements", []) if self.met else []
        return [requirement["proven_by"] for requirement in requirements if requirement.get("proven_by")]


def load(file: Path) -> dict[Key, Result]:
    """The last line for a case counts."""
    try:
        found = [Result(**json.loads(line)) for line in file.read_bytes().splitlines()]
    except (ValueError, TypeError) as error:
        raise ValueError(f"{file} holds a line that is not a result ({error}). Name a file from --out.") from error
    return {result.key: result for result in found}


def append(file: Path, result: Result) -> None:
    # In one write, so that shards can share a file.
    with file.open("ab", buffering=0) as output:
        output.write(f"{json.dumps(vars(result))}\n".encode())
