#!/usr/bin/env python3
"""Count the history that a review makes llama-server compute again, for each chat template.

Compares the request that `untilmet review` sends with the same prompt in one appended user message.
"""

from __future__ import annotations

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

sys.path += [str(Path(__file__).resolve().parents[2] / folder) for folder in (".", "scripts")]

import installing
import local_model
from bench.cache import figures, sessions
from bench.cache.llama import Llama, RefusedError
from bench.cache.proxy import Proxy
from bench.scripted.server import Json
from bench.verdicts.cases import Case
from installing import SetupError, progress
from program import untilmet_path
from tables import table

TEMPLATES = [
    *("gemma4", "gemma4_v10", "glm4_7", "glm4moe", "glm5_2", "gptoss", "llama3_1", "mistral_large_4", "mistral_nemo"),
    *("nemotron_3_super", "qwen2_5", "qwen3", "qwen3_5_think", "qwen3_6", "qwen3_8", "qwen3_coder"),
]
GENERATED_STEPS = [40, 80, 120]
HEADER = [
    *("template", "sessions", "history", "carrier"),
    *("recomputed: untilmet", "recomputed: next worker request", "recomputed: user message"),
    *("uncached: untilmet", "uncached: user message", "ratio"),
]
LEGEND = """\
Tokens of SmolLM2's tokenizer, as medians over the sessions; the worst session is in brackets where it differs.
History: the worker's last request, less the opening of the reply. Recomputed: its tokens after the first difference.
User message: OpenCode's request shape, not its program, with untilmet's reviewer prompt."""


@dataclass(frozen=True)
class Cost:
    recomputed: int
    uncached: int


@dataclass(frozen=True)
class Measurement:
    history: int
    carrier: str
    review: Cost
    next_work: Cost
    user_message: Cost


def measure(proxy: Proxy, session: Case) -> Measurement | None:
    """Return None if the template cannot render the worker's own request."""
    llama, work = proxy.llama, sessions.last_worker_request(session)
    try:
        history = llama.render({**work, "add_generation_prompt": False})
    except RefusedError as error:
        progress(f"Skipping {session.name}: {error}")
        return None

    def cost(request: Json) -> Cost:
        # Compared as text: this tokenizer lacks the templates' special tokens, and would join two that are adjacent.
        prompt = llama.render(request)
        cached = figures.shared_prefix(history, prompt)
        return Cost(len(llama.tokens(history[cached:])), len(llama.tokens(prompt[cached:])))

    review = proxy.review(session)
    next_work = {**work, "messages": work["messages"] + review.messages}
    costs = cost(review.request), cost(next_work), cost(review.as_user_message(session))
    return Measurement(len(llama.tokens(history)), review.carrier, *costs)


def median_and_worst(counts: list[int]) -> str:
    return f"{median(counts):,.0f}" + (f" ({max(counts):,})" if max(counts) != median(counts) else "")


def row(program: Path, template: str, chosen: list[Case]) -> list[str]:
    with local_model.serve(template=template, context=512, extra_args=["--no-warmup"]) as url:
        # Rendering takes one core for each request.
        pool = ThreadPoolExecutor(2)
        try:
            found = [one for one in pool.map(partial(measure, Proxy(program, Llama(url))), chosen) if one]
        finally:
            pool.shutdown(cancel_futures=True)
    if not found:
        raise SetupError(f"llama-server can render none of the sessions with {template}")
    ours, theirs = median(one.review.uncached for one in found), median(one.user_message.uncached for one in found)
    return [
        f"`{template}`",
        str(len(found)),
        f"{median(one.history for one in found):,.0f}",
        ", ".join(sorted({one.carrier for one in found})),
        median_and_worst([one.review.recomputed for one in found]),
        median_and_worst([one.next_work.recomputed for one in found]),
        median_and_worst([one.user_message.recomputed for one in found]),
        f"{ours:,.0f}",
        f"{theirs:,.0f}",
        f"{theirs / ours:.1f}x",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sessions", type=Path, metavar="DIR", help='JSON files of {"goal", "passed", "request"}; default: generated'
    )
    parser.add_argument("--templates", nargs="+", default=TEMPLATES, metavar="NAME", help="from trl, or .jinja files")
    args = parser.parse_args()
    chosen = sessions.recorded(args.sessions) if args.sessions else list(map(sessions.generated, GENERATED_STEPS))
    program = untilmet_path()
    print(table(HEADER, (row(program, template, chosen) for template in args.templates)), LEGEND, sep="\n\n")
    return 0


if __name__ == "__main__":
    installing.run_main(main)
