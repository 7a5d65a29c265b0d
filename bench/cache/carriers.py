#!/usr/bin/env python3
"""Count what a whole scripted goal of 3 to 12 rounds costs, as `untilmet run` sends it with each carrier.

llama-server renders each request with the qwen3 template, which strips reasoning once a user message follows it.
"""

from __future__ import annotations

import argparse
import sys
from dataclasses import dataclass, replace
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parents[2] / folder) for folder in (".", "scripts")]

import installing
import local_model
from bench.cache.goal import Shape, Spent, play
from bench.cache.llama import Llama
from bench.cache.proxy import Proxy
from bench.scripted import chat
from program import untilmet_path
from tables import table

TEMPLATE = "qwen3"
ROUNDS = range(3, 13)
CARRIERS = ("user", "tool", "auto")
USUAL = {"short reasoning": Shape(8, 30, 500), "long reasoning": Shape(8, 30, 2500)}
OTHERS = {
    "middling reasoning": Shape(8, 30, 1200),
    "2 calls, very long reasoning": Shape(2, 12, 6000),
    "15 calls, small results": Shape(15, 5, 300),
    "uneven rounds, short": Shape(5, 20, 400, seed=1),
    "uneven rounds, long": Shape(4, 25, 2000, seed=2),
}
LEGEND = """\
Tokens of SmolLM2's tokenizer, with reviews but not the audit, under an ideal cache that keeps every earlier prompt.
Cost is in uncached tokens. Window: the worker's last request. Worst and sum are over goals of 3 to 12 rounds."""


@dataclass(frozen=True)
class Tariff:
    """What a cached token and a token of output cost, where an uncached one costs 1."""

    name: str
    cached: float
    output: float
    is_configured: bool = False

    def cost(self, spent: Spent) -> float:
        return spent.uncached + self.cached * spent.cached + self.output * spent.output

    def applied_to(self, proxy: Proxy) -> Proxy:
        prices = f"[prices.{chat.MODEL}]\ninput = 1\ncached = {self.cached}\noutput = {self.output}"
        return replace(proxy, config=prices if self.is_configured else "", is_anonymous=self.cached > 0)


BUDGET = Tariff("the budget's weights", 0.1, 1)
TARIFFS = [
    BUDGET,
    Tariff("prices: cached 0.02, output 2", 0.02, 2, is_configured=True),
    Tariff("prices: cached 0.25, output 4", 0.25, 4, is_configured=True),
    Tariff("own server: cached 0, output 1", 0, 1),
]

# By carrier, for each of `ROUNDS`.
Goals = dict[str, list[Spent]]


def measure(proxy: Proxy, shape: Shape) -> dict[Tariff, Goals]:
    def goals(carrier: str, tariff: Tariff) -> list[Spent]:
        installing.progress(f"{shape}: {carrier}, {tariff.name}")
        return play(tariff.applied_to(proxy), carrier, shape, ROUNDS[-1])[ROUNDS[0] - 1 :]

    fixed = {carrier: goals(carrier, BUDGET) for carrier in ("user", "tool")}
    return {tariff: {**fixed, "auto": goals("auto", tariff)} for tariff in TARIFFS}


def by_rounds(name: str, goals: Goals) -> list[list[object]]:
    def row(rounds: int, *ends: Spent) -> list[object]:
        user, tool, auto = costs = [BUDGET.cost(end) for end in ends]
        windows = " / ".join(f"{end.window:,}" for end in ends)
        return [name, rounds, *(f"{cost:,.0f}" for cost in costs), f"{auto / min(user, tool):.3f}", windows]

    return list(map(row, ROUNDS, *(goals[carrier] for carrier in CARRIERS)))


def summary(name: str, tariff: Tariff, found: list[Goals]) -> list[object]:
    user, tool, auto = ([tariff.cost(end) for goals in found for end in goals[carrier]] for carrier in CARRIERS)
    worst = [max(cost / best for cost, best in zip(costs, map(min, user, tool))) for costs in (user, tool, auto)]
    return [name, tariff.name, *(f"{ratio:.3f}" for ratio in (*worst, sum(auto) / sum(user), sum(auto) / sum(tool)))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--usual", action="store_true", help="only the two usual shapes of goal, which is quicker")
    others = {} if parser.parse_args().usual else OTHERS
    program = untilmet_path()
    with local_model.serve(template=TEMPLATE, context=512, extra_args=["--no-warmup"]) as url:
        found = {name: measure(Proxy(program, Llama(url)), shape) for name, shape in {**USUAL, **others}.items()}

    header = ["goal", "rounds", *(f"cost: `{carrier}`" for carrier in CARRIERS), "`auto` / the better", "window"]
    print(table(header, (row for name in USUAL for row in by_rounds(name, found[name][BUDGET]))), end="\n\n")
    groups = {"both usual goals": list(USUAL), **{name: [name] for name in others}}
    if others:
        groups["all the others"] = list(others)
    header = ["goal", "tariff", *(f"worst: `{carrier}` / the better" for carrier in CARRIERS)]
    rows = [
        summary(label, tariff, [found[name][tariff] for name in names])
        for label, names in groups.items()
        for tariff in TARIFFS
    ]
    print(table([*header, "sum: `auto` / `user`", "sum: `auto` / `tool`"], rows), LEGEND, sep="\n\n")
    return 0


if __name__ == "__main__":
    installing.run_main(main)
