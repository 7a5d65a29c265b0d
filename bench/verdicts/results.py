"""The outcome of each review, and the JSON Lines file that lets a run be resumed."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path

Key = tuple[str, str, str, str]


@dataclass(frozen=True)
class Result:
    model: str
    category: str
    session: str
    carrier: str
    expected: str
    # After and before the evidence check; None where the review gave no usable verdict.
    verdict: str | None
    unchecked: str | None
    reason: str
    evidence: list[str]
    usage: dict[str, int | None]
    seconds: float

    @property
    def key(self) -> Key:
        return self.model, self.category, self.session, self.carrier


def load(file: Path) -> dict[Key, Result]:
    """Read a results file, if it exists. The last line for a review counts."""
    results = {}
    lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
    for number, line in enumerate(lines, 1):
        try:
            result = Result(**json.loads(line))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{file}:{number} is not a result. Delete that line, or name another file.") from error
        results[result.key] = result
    return results


def append(file: Path, result: Result) -> None:
    with file.open("a", encoding="utf-8") as output:
        output.write(json.dumps(asdict(result)) + "\n")
