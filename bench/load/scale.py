#!/usr/bin/env python3
"""Time untilmet's interfaces at a usual size and at ten times that size. Times are medians."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

sys.path += [str(Path(__file__).resolve().parents[2] / folder) for folder in (".", "scripts")]

from bench.load import (
    benchmark,
    scale_context,
    scale_goals,
    scale_rendering,
    scale_repl,
    scale_report,
    scale_repository,
    scale_review,
    scale_sessions,
    scale_undo,
)
from bench.load.benchmark import duration, mark, memory, print_table, progress
from bench.load.figures import Figure, Figures

FACTOR = 10


class Sized(NamedTuple):
    measure: Callable[[int], Figures]
    usual: int
    unit: str


SIZED = {
    "review": Sized(scale_review.review, 100_000, "tokens"),
    "evidence": Sized(scale_review.evidence, 100_000, "tokens"),
    "requirements": Sized(scale_review.requirements, 10, "requirements"),
    "compaction": Sized(scale_sessions.compaction, 100_000, "tokens"),
    "sessions": Sized(scale_sessions.sessions, 1000, "messages"),
    "report": Sized(scale_report.report, 20, "rounds"),
    "rendering": Sized(scale_rendering.rendering, 100_000, "bytes"),
    "repository": Sized(scale_repository.repository, 10_000, "files"),
    "undo": Sized(scale_undo.undo, 3000, "files"),
    "commands": Sized(scale_goals.commands, 100, "commands"),
    "goals": Sized(scale_goals.goals, 30, "goals"),
    "queue": Sized(scale_goals.queue, 4, "goals"),
    "instructions": Sized(scale_context.instructions, 10, "of each"),
    "images": Sized(scale_context.images, 2, "images"),
    "mcp": Sized(scale_context.mcp_tools, 30, "tools"),
}
UNSIZED = {"pause": scale_repl.pause, "start": scale_repl.start}
# For the median, at the larger size where there are two.
GOAL_SECONDS = {scale_report.PAGE: 1.0, scale_sessions.REOPENING: 0.2, scale_repl.PAUSING: 0.05}


def cells(figure: Figure) -> list[str]:
    return [duration(figure.median), memory(figure.peak_mib)]


def report_sized(names: Sequence[str]) -> Figures:
    """Returns the figures at the larger size."""
    rows, large = [], {}
    for name in names:
        progress(f"Measuring {name}")
        measure, size, unit = SIZED[name]
        usual = measure(size)
        large.update(measure(size * FACTOR))
        for what, figure in usual.items():
            ratio = f"{large[what].median / figure.median:.1f}x"
            rows.append([what, f"{size:,} {unit}", *cells(figure), *cells(large[what]), ratio])
    if rows:
        print_table(["what", "usual size", "time", "peak", f"time at {FACTOR}x", f"peak at {FACTOR}x", "ratio"], rows)
    return large


def report_unsized(names: Sequence[str]) -> Figures:
    figures = {what: figure for name in names for what, figure in UNSIZED[name]().items()}
    rows = [[what, len(figure.times), duration(max(figure.times)), *cells(figure)] for what, figure in figures.items()]
    if rows:
        print_table(["what", "tries", "worst", "median", "peak"], rows)
    return figures


def report_goals(figures: Figures) -> bool:
    goals = [(what, limit, figures[what].median) for what, limit in GOAL_SECONDS.items() if what in figures]
    if goals:
        rows = [(what, duration(limit), duration(median), mark(median < limit)) for what, limit, median in goals]
        print_table(["goal", "under", "median", "result"], rows)
    return all(median < limit for _, limit, median in goals)


def main() -> bool:
    names = [*SIZED, *UNSIZED]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", action="extend", choices=names, metavar="NAME", help=f"any of: {', '.join(names)}"
    )
    chosen = parser.parse_args().only or names
    sized = report_sized([name for name in SIZED if name in chosen])
    unsized = report_unsized([name for name in UNSIZED if name in chosen])
    return report_goals(sized | unsized)


if __name__ == "__main__":
    benchmark.run(main)
