"""A goal in a git repository, by its files. The model answers at once, so no work hides behind its thinking."""

from __future__ import annotations

import os
import statistics
import time

from bench.load.figures import REPEATS, Figures, new_figures
from bench.load.replies import proven_after
from bench.load.scratch import Scratch, open_scratch
from bench.scripted.chat import call

FILES_PER_FOLDER = 25
FOLDERS_PER_PACKAGE = 40
STEPS = 10
EDITED = "package0/module0/part0.rs"


def commit_files(scratch: Scratch, files: int) -> None:
    # git reads a file again and again while it is as new as the index.
    an_hour_ago = time.time() - 3600
    for number in range(files // FILES_PER_FOLDER):
        folder = scratch.workspace / f"package{number // FOLDERS_PER_PACKAGE}" / f"module{number}"
        folder.mkdir(parents=True)
        for part in range(FILES_PER_FOLDER):
            path = folder / f"part{part}.rs"
            path.write_text(f"pub const PART: u32 = {part};\n")
            os.utime(path, (an_hour_ago, an_hour_ago))
    scratch.git("add", "--all")
    scratch.git("commit", "--quiet", "--message", "Add the parts")


def _goal(scratch: Scratch, figures: Figures) -> None:
    edits = [call(("bash", {"command": f"echo '// {step}' >> {EDITED}"})) for step in range(STEPS)]
    scratch.serve(proven_after(*edits))
    process = scratch.run_goal().expect_audited().process
    *work, review, _, audited = scratch.model.log
    spans = {
        "start to first request": work[0].times.arrived - process.started,
        "start to first tool result": work[1].times.arrived - process.started,
        "each later step": statistics.mean(later.after(before) for before, later in zip(work[1:], work[2:])),
        "turn end to review request": review.after(work[-1]),
        "`done` to the audit's first result, in a scratch copy": audited.after(review),
        "the audit's verdict to exit": process.ended - audited.times.answered,
        f"whole goal of {len(work) - 1} commands": process.seconds,
    }
    for span, seconds in spans.items():
        figures[f"repository: {span}"].add(seconds, process)


def repository(files: int) -> Figures:
    figures = new_figures()
    with open_scratch() as scratch:
        commit_files(scratch, files)
        for _ in range(REPEATS):
            _goal(scratch, figures)
    return figures
