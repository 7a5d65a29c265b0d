#!/usr/bin/env python3
"""Time a review's first token on a real llama-server, whose cache holds the worker's last request.

Compares `untilmet review` with the same prompt in one appended user message.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from statistics import median, median_low

sys.path += [str(Path(__file__).resolve().parents[2] / folder) for folder in (".", "scripts")]

import installing
import local_model
import model_files
from bench.cache import sessions
from bench.cache.llama import Llama
from bench.cache.proxy import Proxy
from bench.scripted.server import Json
from bench.verdicts.cases import Case
from installing import progress
from program import untilmet_path
from tables import table

TEMPLATE = "qwen3"
ROOM_FOR_REVIEW = 2048
WARM_SLOT = {"filename": "worker.bin"}
HEADER = ["review", "cached tokens", "uncached tokens", "first token", "against untilmet"]
LEGEND = """\
Medians; the token counts are the server's. untilmet's time includes its start and its questions to the server.
User message: OpenCode's request shape, not its program, with untilmet's reviewer prompt."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    cached: int
    uncached: int


def first_token(llama: Llama, request: Json, since: float) -> Timing:
    # With a limit of one token, the whole reply is the first token.
    limited = {**request, "stream": False, "max_tokens": 1, "n_predict": 1}
    counts = llama.post("/v1/chat/completions", limited)["timings"]
    return Timing(time.monotonic() - since, counts["cache_n"], counts["prompt_n"])


def from_warm_cache(llama: Llama) -> float:
    """Put the worker's request back in the cache, and return the time."""
    llama.post("/slots/0?action=restore", WARM_SLOT)
    return time.monotonic()


def measure(proxy: Proxy, session: Case, repeats: int) -> dict[str, list[Timing]]:
    llama = proxy.llama
    progress("Reading the worker's request into the cache")
    first_token(llama, sessions.last_worker_request(session), time.monotonic())
    llama.post("/slots/0?action=save", WARM_SLOT)
    ours: list[Timing] = []
    theirs: list[Timing] = []

    def measure_both() -> str:
        start = from_warm_cache(llama)
        review = proxy.review(session, lambda request: ours.append(first_token(llama, request, start)))
        theirs.append(first_token(llama, review.as_user_message(session), from_warm_cache(llama)))
        progress(f"untilmet {ours[-1].seconds:.1f} s, user message {theirs[-1].seconds:.1f} s")
        return review.carrier

    carriers = {measure_both() for _ in range(repeats)}
    return {f"untilmet (carrier: {', '.join(sorted(carriers))})": ours, "user message": theirs}


def rows(timings: dict[str, list[Timing]]) -> list[list[str]]:
    seconds = [median(run.seconds for run in runs) for runs in timings.values()]
    return [
        [
            label,
            f"{median_low(run.cached for run in runs):,}",
            f"{median_low(run.uncached for run in runs):,}",
            f"{took:.1f} s",
            f"{took / seconds[0]:.1f}x",
        ]
        for (label, runs), took in zip(timings.items(), seconds)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=4000, help="the least length of history (default: %(default)s)")
    parser.add_argument("--repeats", type=int, default=3, help="default: %(default)s")
    args = parser.parse_args()
    if min(args.tokens, args.repeats) < 1:
        parser.error("--tokens and --repeats must be at least 1")
    program = untilmet_path()
    with tempfile.TemporaryDirectory(prefix="slots-", dir=installing.cache_dir()) as slots:
        # Without --cache-ram 0, the server would remember the previous repeat's review.
        flags = ["--slot-save-path", slots, "--cache-ram", "0"]
        with local_model.serve(template=TEMPLATE, context=args.tokens + ROOM_FOR_REVIEW, extra_args=flags) as url:
            llama = Llama(url)
            for session in map(sessions.generated, count(1)):
                if (history := len(llama.prompt(sessions.last_worker_request(session)))) >= args.tokens:
                    break
            timings = measure(Proxy(program, llama), session, args.repeats)
    title = f"{model_files.model_name(model_files.TINY_MODEL)}, template `{TEMPLATE}`, {history:,} tokens of history"
    print(title, table(HEADER, rows(timings)), LEGEND, sep="\n\n")
    return 0


if __name__ == "__main__":
    installing.run_main(main)
