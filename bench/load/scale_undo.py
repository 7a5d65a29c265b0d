"""Keeping and putting back files, in a repository with tests, ignore rules and uncommitted work, by its files."""

from __future__ import annotations

import os
import random
import time
from pathlib import Path

from bench.load.benchmark import require
from bench.load.figures import REPEATS, Figures, new_figures
from bench.load.replies import OBJECTIVE, proven_after
from bench.load.scratch import EXIT_MET, Scratch, open_scratch
from bench.load.terminal import ENTER, PROMPT, open_terminal
from bench.scripted.chat import call

RULES = "*.o\n*.tmp\n/out/\n**/generated/**\n!keep.o\n*.[oa]\n.cache/\n"
# Of every hundred files.
TESTS, EDITED, UNTRACKED, IGNORED = 20, 1, 1, 10
REWRITE = "git ls-files -z '*0.py' | xargs -0 sed -i '1s/^/# Rewritten.\\n/'"


def _fill(scratch: Scratch, files: int) -> None:
    chance, folders, an_hour_ago = random.Random(files), [scratch.workspace], time.time() - 3600

    def write(name: str) -> Path:
        if chance.random() < 0.1:
            folders.append(chance.choice(folders) / f"part{len(folders)}")
            folders[-1].mkdir()
        path = chance.choice(folders) / name
        path.write_text("".join(f"value_{n} = {chance.random()}\n" for n in range(chance.randrange(1, 300))))
        os.utime(path, (an_hour_ago, an_hour_ago))
        return path

    (scratch.workspace / ".gitignore").write_text(RULES)
    tracked = [write(f"test_{n}.py" if n % 100 < TESTS else f"module_{n}.py") for n in range(files)]
    scratch.git("add", "--all")
    scratch.git("commit", "--quiet", "--message", "Add the modules")
    for path in chance.sample(tracked, files * EDITED // 100):
        path.write_text("edited = True\n")
    for kind, share in ("py", UNTRACKED), ("o", IGNORED):
        for number in range(files * share // 100):
            write(f"new_{number}.{kind}")


def _first_command(scratch: Scratch, figures: Figures, *flags: str) -> None:
    scratch.serve(proven_after())
    process = scratch.run_goal("--no-audit", *flags).expect(EXIT_MET).process
    what = f"start to first tool result, with `{' '.join(flags)}`" if flags else "start to first tool result"
    figures[f"untidy repository: {what}"].add(scratch.model.log[1].times.arrived - process.started, process)


def _undo(scratch: Scratch, figures: Figures) -> None:
    scratch.serve(proven_after(call(("bash", {"command": REWRITE}))))
    with open_terminal(scratch, "--no-audit") as terminal:
        terminal.wait_for(PROMPT)
        terminal.type(f"/goal {OBJECTIVE}{ENTER}")
        seconds = terminal.wait_for("Goal met") - scratch.model.log[-1].times.answered
        figures["a tenth of its files rewritten: verdict to result"].add(seconds, terminal.process)
        for command, last_words in ("/goal diff", "Rewritten."), ("/undo", "reverts this one"):
            pressed = terminal.type(command + ENTER)
            seconds = terminal.wait_for(last_words) - pressed
            figures[f"a tenth of its files rewritten: `{command}`"].add(seconds, terminal.process)
    require(not any("Rewritten" in path.read_text() for path in scratch.workspace.rglob("*0.py")), "the undo left work")


def undo(files: int) -> Figures:
    figures = new_figures()
    with open_scratch() as scratch:
        _fill(scratch, files)
        for _ in range(REPEATS):
            _first_command(scratch, figures)
            _first_command(scratch, figures, "--protect", "test_*.py")
        _first_command(scratch, figures, "--worktree")
        _undo(scratch, figures)
    return figures
