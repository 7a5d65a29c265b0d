"""What the load benchmarks share as commands: finding the program, checks, tables and the exit code."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NoReturn

import installing
from program import untilmet_path
from tables import table

MEMORY_LIMIT_MIB = 50

program = cache(untilmet_path)
progress = installing.progress


class Failure(Exception):
    """untilmet did not do what the benchmark needs, so there is nothing to measure."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failure(otherwise)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(table(header, rows), end="\n\n", flush=True)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


def memory(mib: float) -> str:
    return f"{mib:.1f} MiB"


def mark(holds: bool) -> str:
    return "ok" if holds else "FAILED"


def run(main: Callable[[], bool]) -> NoReturn:
    """`main` returns whether every check held."""

    def exit_code() -> int:
        try:
            require(sys.platform == "linux", "the load benchmarks read /proc, so they need Linux")
            return 0 if main() else 1
        except Failure as failure:
            progress(f"error: {failure}")
            return 1

    installing.run_main(exit_code)
