#!/usr/bin/env python3
"""Time snapshots, the audit's copy and undo in a large repository, as multiples of `git status` in the same run."""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parents[2] / directory) for directory in (".", "scripts")]

from bench.load import benchmark
from bench.load.benchmark import duration, mark, memory, print_table, progress, require
from bench.load.replies import proven_after
from bench.load.scale_repository import EDITED, commit_files
from bench.load.scratch import EXIT_MET, Scratch, open_scratch
from bench.scripted.chat import call
from bench.scripted.server import Reply, Request

RUN_COUNT = 3
UNDONE_FILE_COUNT = 3000
REWRITE = f"git ls-files | head -{UNDONE_FILE_COUNT} | xargs sed -i '1s/^/\\/\\/ Rewritten.\\n/'"
FIRST_RESULT, AUDIT_RESULT = "start to the first command's result", "`done` to the audit's first result"
UNDO = f"`untilmet undo` of {UNDONE_FILE_COUNT:,} files, start to exit"
MAX_RATIOS = {FIRST_RESULT: 2, AUDIT_RESULT: 4}
MAX_PEAK_MIB = 85

Times = dict[str, list[float]]


def time_git_status(scratch: Scratch) -> float:
    started = time.perf_counter()
    scratch.git("status", "--short", output=subprocess.DEVNULL)
    return time.perf_counter() - started


def time_goal(scratch: Scratch, work_seconds: float, times: Times) -> float:
    """The worker's third reply takes `work_seconds`. Returns the peak memory."""
    script = proven_after(*(call(("bash", {"command": f"echo '// {step}' >> {EDITED}"})) for step in range(4)))

    def answer(request: Request) -> Reply:
        if len(scratch.model.log) == 3:
            time.sleep(work_seconds)
        return script(request)

    scratch.serve(answer)
    process = scratch.run_goal().expect_audited().process
    *work, review, _, audited = scratch.model.log
    if work_seconds:
        times[AUDIT_RESULT].append(audited.after(review))
        times["a step while the copy is prepared"].append(work[2].after(work[1]))
    else:
        times["the same, if the turn takes no time"].append(audited.after(review))
    times["start to the first request"].append(work[0].times.arrived - process.started)
    times[FIRST_RESULT].append(work[1].times.arrived - process.started)
    times["end of the turn to the review"].append(review.after(work[-1]))
    return process.peak_mib


def time_undo(scratch: Scratch, times: Times) -> float:
    scratch.serve(proven_after(call(("bash", {"command": REWRITE}))))
    goal = scratch.run_goal("--no-audit").expect(EXIT_MET).process
    undo = scratch.finish("undo").expect(0).process
    require("Rewritten" not in (scratch.workspace / EDITED).read_text(), "the undo left work")
    times[UNDO].append(undo.seconds)
    return max(goal.peak_mib, undo.peak_mib)


def wait_until_removed(scratch: Scratch) -> None:
    """A copy is removed after untilmet has exited, which would slow the next measurement."""
    while any((scratch.root / "temp").iterdir()):
        time.sleep(0.1)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000, help="the size of the repository")
    parser.add_argument("--work-seconds", type=float, default=20, help="how long the worker's turn takes")
    args = parser.parse_args()
    times: Times = defaultdict(list)
    peaks = []
    with open_scratch() as scratch:
        progress(f"Committing {args.files:,} files")
        commit_files(scratch, args.files)
        for _ in range(RUN_COUNT):
            for work_seconds in (args.work_seconds, 0):
                times["`git status`"].append(time_git_status(scratch))
                peaks.append(time_goal(scratch, work_seconds, times))
                wait_until_removed(scratch)
            peaks.append(time_undo(scratch, times))

    medians = {name: statistics.median(values) for name, values in times.items()}
    ratios = {name: seconds / medians["`git status`"] for name, seconds in medians.items()}
    holds = {name: ratios[name] <= max_ratio for name, max_ratio in MAX_RATIOS.items()}
    rows = [
        [name, duration(seconds), f"{ratios[name]:.2f}x", mark(holds[name]) if name in holds else ""]
        for name, seconds in medians.items()
    ]
    rows.append(["peak memory", memory(max(peaks)), "", mark(max(peaks) <= MAX_PEAK_MIB)])
    print_table(["what", "median", "of `git status`", "goal"], rows)
    return all(holds.values()) and max(peaks) <= MAX_PEAK_MIB


if __name__ == "__main__":
    benchmark.run(main)
