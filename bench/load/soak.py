#!/usr/bin/env python3
"""Run one long goal through compactions and server faults, and check every request and the memory."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parents[2] / folder) for folder in (".", "scripts")]

from bench.load import benchmark
from bench.load.benchmark import MEMORY_LIMIT_MIB, duration, mark, memory, print_table
from bench.load.replies import PROVE, audit, done, go_on
from bench.load.scratch import Finished, Scratch, open_scratch
from bench.load.traffic import Traffic
from bench.scripted import faults
from bench.scripted.chat import call, say
from bench.scripted.server import Reply, Request, error

WINDOW = 16_384
ROUNDS_PER_COMPACTION = 20  # At most.
ROUNDS_PER_FAULT = 100  # For each purpose.
TENTHS = 10
# From the fifth tenth of the run to any later one.
LEVEL_GROWTH_MIB = 2
IDLE_TIMEOUT = "300ms"

Check = tuple[str, object, bool]


class Soak:
    """Reads its place in the goal from each request, so that a retry gets the same answer."""

    def __init__(self, scratch: Scratch, rounds: int, seed: int) -> None:
        self._scratch, self._rounds, self._round = scratch, rounds, 1
        sure = {"work": 2 * rounds, "review": rounds, "compact": rounds // ROUNDS_PER_COMPACTION}
        self.faults = faults.Faults(seed, sure, max(rounds // ROUNDS_PER_FAULT, len(faults.KINDS)))
        self.traffic = Traffic()
        self.resident_mib = [0.0] * TENTHS

    def __call__(self, request: Request) -> Reply:
        self.traffic.check(request)
        if self._round > 1:
            tenth = (self._round - 1) * TENTHS // self._rounds
            self.resident_mib[tenth] = max(self.resident_mib[tenth], self._scratch.latest.resident_mib)
        if request.tokens > WINDOW:
            return error(400, f"This model's maximum context length is {WINDOW} tokens.")
        return self.faults.apply(request.purpose, self._reply(request))

    def _reply(self, request: Request) -> Reply:
        messages = request.body["messages"]
        if request.purpose == "review":
            return self._verdict(messages[-2]["content"])
        if request.purpose == "audit":
            return audit(request)
        if request.purpose == "compact":
            return say(f"The parts before part {self._round} are written and checked.")
        if messages[-1]["role"] == "tool":
            return say(f"Part {self._round} is finished.")
        path = f"part{self._round % 50}.txt"
        return call(
            ("write", {"path": path, "content": f"draft {self._round}\n"}),
            ("edit", {"path": path, "old_string": "draft", "new_string": "part"}),
            ("read", {"path": path}),
            PROVE if self._round == self._rounds else ("bash", {"command": f"seq -f 'test {self._round}.%g ok' 60"}),
        )

    def _verdict(self, final_reply: str) -> Reply:
        finished = re.fullmatch(r"Part (\d+) is finished\.", final_reply)
        if finished is None:
            return error(400, f"the review does not follow a whole final reply: {final_reply!r}")
        if int(finished[1]) == self._rounds:
            return done()
        self._round = int(finished[1]) + 1
        return go_on(f"Part {self._round} is missing.")


def checks(soak: Soak, run: Finished, rounds: int) -> list[Check]:
    result, peak = run.result, run.process.peak_mib
    outcome = result["status"] if result["cause"] is None else f"{result['cause']}: {result['reason']}"
    compactions, needed = len(run.events("compacted")), rounds // ROUNDS_PER_COMPACTION
    retries, struck = len(run.events("retry")), soak.faults.struck
    middle, *later = soak.resident_mib[TENTHS // 2 - 1 :]
    growth = max(later) - middle
    found: list[Check] = [
        ("ends `met`", f"{outcome}, in {duration(run.process.seconds)}", outcome == "met" and run.code == 0),
        ("the audit passes", result.get("audit"), result.get("audit") == "passed"),
        ("the audit proves the objective", run.is_proven_by_audit, run.is_proven_by_audit),
        (f"{rounds:,} rounds", f"{result['rounds']:,}", result["rounds"] == rounds),
        (f"at least {needed} compactions", compactions, compactions >= needed),
        *((f"fault: {kind}", struck[kind], struck[kind] > 0) for kind in faults.KINDS),
        ("a retry is reported for each fault", retries, retries >= sum(struck.values())),
    ]
    for rule, breaches in soak.traffic.breaches.items():
        share = f"{soak.traffic.requests - len(breaches):,} of {soak.traffic.requests:,}"
        found.append((f"request: {rule}", f"{share}; first: {breaches[0]}" if breaches else share, not breaches))
    return [
        *found,
        (f"peak memory under {MEMORY_LIMIT_MIB} MiB", memory(peak), peak < MEMORY_LIMIT_MIB),
        (f"grows under {LEVEL_GROWTH_MIB} MiB in the second half", memory(growth), growth < LEVEL_GROWTH_MIB),
    ]


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2000, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=1, help="places the faults (default: %(default)s)")
    args = parser.parse_args()
    if args.rounds < ROUNDS_PER_COMPACTION:
        parser.error(f"--rounds must be at least {ROUNDS_PER_COMPACTION}")

    with open_scratch() as scratch:
        soak = Soak(scratch, args.rounds, args.seed)
        scratch.serve(soak, WINDOW)
        flags = ["--max-rounds", str(args.rounds), "--idle-timeout", IDLE_TIMEOUT]
        found = checks(soak, scratch.run_goal(*flags, seconds=60 + args.rounds / 4), args.rounds)
    print_table(["check", "measured", "result"], [(what, measured, mark(holds)) for what, measured, holds in found])
    resident = ["highest resident memory, MiB", *(f"{mib:.1f}" for mib in soak.resident_mib)]
    print_table(["tenth of the rounds", *map(str, range(1, TENTHS + 1))], [resident])
    return all(holds for _, _, holds in found)


if __name__ == "__main__":
    benchmark.run(main)
