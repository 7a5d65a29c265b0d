"""Whole goals in `run` and the REPL, by their commands, their requirements and their number."""

from __future__ import annotations

import itertools

from bench.load.benchmark import require
from bench.load.figures import REPEATS, Figures, new_figures
from bench.load.replies import OBJECTIVE, PROVE, done, in_order, proven_after
from bench.load.scale_sessions import NO_COMPACTION
from bench.load.scratch import EXIT_MET, open_scratch
from bench.load.terminal import ENTER, PROMPT, open_terminal
from bench.scripted import verdicts
from bench.scripted.chat import Call, call, say

CALLS_PER_STEP = 20
CHANGE = ("audit", "work")


def _check(number: int) -> Call:
    return "bash", {"command": f'n={number}; for part in a b; do echo "suite $((n + 0))$part passed"; done | sort'}


def commands(count: int) -> Figures:
    """Twenty of them prove a requirement each."""
    figures = new_figures()
    firsts = range(0, count, CALLS_PER_STEP)
    work = [*(call(*map(_check, range(first, first + CALLS_PER_STEP))) for first in firsts), say("Finished.")]
    proofs = enumerate(range(0, count, count // 20), 1)
    needs = [verdicts.requirement(n, f"suite {suite}a passed", text=f"Suite {suite} passes") for n, suite in proofs]
    for _ in range(REPEATS):
        with open_scratch() as scratch:
            scratch.serve(in_order(work=work, review=[say(verdicts.listed("Every suite passes.", needs))]))
            process = scratch.run_goal(*NO_COMPACTION).expect_audited().process
            *_, before_last, last, review, audit, _ = scratch.model.log
        figures["a turn's last command"].add(last.after(before_last) / CALLS_PER_STEP, process)
        figures["turn end to review request"].add(review.after(last), process)
        figures["checking 20 requirements: verdict to the audit's request"].add(audit.after(review), process)
    return figures


def goals(count: int) -> Figures:
    """Each is a session of its own, in one store and one repository."""
    figures = new_figures()
    with open_scratch() as scratch:
        for number in range(count):
            scratch.serve(proven_after())
            process = scratch.run_goal("--no-audit").expect(EXIT_MET).process
            if count - number <= REPEATS:
                figures["one more goal: start to exit"].add(process.seconds, process)
                process = scratch.finish("sessions").expect(0).process
                figures["`sessions`: start to exit"].add(process.seconds, process)
    return figures


def queue(count: int) -> Figures:
    figures = new_figures()
    work = itertools.cycle([call(("bash", {"command": "sleep 0.01"}), PROVE), say("Finished.")])
    with open_scratch() as scratch:
        scratch.serve(in_order(work=work, review=itertools.repeat(done())))
        with open_terminal(scratch) as terminal:
            terminal.wait_for(PROMPT)
            terminal.type(f"/goal --gate 'sleep 1' {OBJECTIVE}{ENTER}")
            for number in range(count):
                terminal.type(f"/goal --next {OBJECTIVE} Part {number}.{ENTER}")
                terminal.wait_for(f"Part {number}.")
            terminal.type(f"/goal --next --gate 'echo last $((6*7))' {OBJECTIVE}{ENTER}")
            terminal.wait_for("last 42")
        log = scratch.model.log
    changes = [after.after(one) for one, after in itertools.pairwise(log) if (one.purpose, after.purpose) == CHANGE]
    require(len(changes) > count, "the queue did not run to its end")
    for seconds in changes[-REPEATS:]:
        figures["the queue: a goal's last verdict to the next goal's request"].add(seconds, terminal.process)
    return figures
