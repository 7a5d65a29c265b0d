#!/usr/bin/env python3
"""Run one scenario for one agent, and print its figures as JSON. run.py starts this in namespaces of its own."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

sys.path += [str(Path(__file__).resolve().parents[2] / folder) for folder in (".", "scripts")]

import installing
from bench.cache import figures
from bench.peers import agents, isolation, steps, wire
from bench.peers.driver import Driver
from bench.peers.model import Exchange, ScriptedModel
from bench.scripted.server import serve

Figures = dict[str, float]

WARM_STARTS = 7
NEW_REPOSITORY = "git init -q && echo hi >README && git add . && git -c user.name=t -c user.email=t@t commit -qm Start"


def start(driver: Driver) -> Figures:
    def seconds_to_first_request() -> float:
        started = time.perf_counter()
        driver.one_turn(steps.start())
        return driver.model.work()[0].request.times.arrived - started

    fresh = seconds_to_first_request()
    return {"fresh_start": fresh, "warm_start": median(seconds_to_first_request() for _ in range(WARM_STARTS))}


def _uncached(exchanges: list[Exchange]) -> int:
    return figures.uncached([wire.prompt(json.loads(exchange.request.raw)) for exchange in exchanges])


def task(driver: Driver) -> Figures:
    driver.whole_goal()
    exchanges = driver.model.exchanges
    first = json.loads(driver.model.work()[0].request.raw)
    return {
        "uncached": _uncached(exchanges),
        "uncached_without_audit": _uncached([exchange for exchange in exchanges if exchange.purpose != "audit"]),
        "preamble": len(wire.preamble(first)),
    }


def _seconds_per_step(work: list[Exchange]) -> float:
    return median(
        after.request.times.arrived - before.answered for before, after in zip(work, work[1:]) if before.step.timed
    )


def _floor(driver: Driver, work: list[Exchange]) -> float:
    """Time the same steps for a client that only sends the same bytes and runs the command."""
    driver.model.play(exchange.step for exchange in work)
    bodies = b"\n".join(exchange.request.raw for exchange in work)
    driver.run([sys.executable, str(Path(__file__).with_name("floor.py")), driver.place.url], bodies)
    return _seconds_per_step(driver.model.work())


def _history(driver: Driver, name: str, script: list[steps.Step]) -> Figures:
    driver.one_turn(script)
    work = driver.model.work()
    found = {
        f"{name}_step": _seconds_per_step(work),
        f"{name}_request": len(work[-1].request.raw),
        f"{name}_memory": driver.model.peak_memory,
    }
    if work[0].request.purpose:
        found[f"{name}_step_floor"] = _floor(driver, work)
    return found


SCENARIOS: dict[str, Callable[[Driver], Figures]] = {
    "task": task,
    "start": start,
    "short history": lambda driver: _history(driver, "short", steps.short_history()),
    "long history": lambda driver: _history(driver, "long", steps.long_history()),
}


def main() -> int:
    isolation.enter()
    agent, scenario, scratch = sys.argv[1:]
    model = ScriptedModel()
    with serve(model.answer) as url:
        place = agents.Place(Path(scratch, "home"), Path(scratch, "work"), url)
        place.home.mkdir()
        place.workspace.mkdir()
        driver = Driver(place, agents.CONFIGURE[agent](place), model)
        driver.run(["sh", "-c", NEW_REPOSITORY])
        print(json.dumps(SCENARIOS[scenario](driver)))
    return 0


if __name__ == "__main__":
    installing.run_main(main)
