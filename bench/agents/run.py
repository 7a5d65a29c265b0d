#!/usr/bin/env python3
"""Measure what untilmet adds to an agent that it drives, against a scripted server. Needs Linux and git.

Installs the agents under the cache. Every run has a fresh home, and no network but loopback.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parents[2] / folder) for folder in (".", "scripts")]

import installing
from bench.agents import measure
from bench.peers import install, isolation
from bench.peers.measure import Figures
from bench.peers.run import ENVIRONMENT
from program import untilmet_path
from tables import table

ROWS = [
    ("added", "time that untilmet adds to a round", "ms", 0.001),
    ("own", "the agent's own time in a round", "ms", 0.001),
    ("memory", "untilmet's peak memory", "MiB", 2**20),
    ("pause", "from a pause until the agent and its children are gone", "ms", 0.001),
    ("fork", "uncached input of a review through the fork", "tokens", 1),
    ("fresh", "the same in a fresh session that is handed the transcript", "tokens", 1),
]
LEGEND = f"""\
Times are medians of {measure.ROUNDS} rounds; the pause is one run. untilmet's time is that in which no agent runs.
The review follows a turn of {len(measure.FIRST_TURN)} commands that each print about 4 KB.
A token is 4 bytes of JSON, under an ideal prefix cache that holds the turn and every system prompt."""


def run(agent: str, program: Path) -> Figures:
    path = os.pathsep.join(map(str, [*install.search_path(agent), os.environ["PATH"]]))
    installing.progress(f"Measuring with {agent}")
    with tempfile.TemporaryDirectory(prefix="agents-", dir=installing.cache_dir()) as scratch:
        printed = isolation.run(Path(measure.__file__), [agent, str(program), scratch], {**ENVIRONMENT, "PATH": path})
    return dict(json.loads(printed))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="+", choices=list(install.AGENTS), default=list(install.AGENTS))
    agents, program = parser.parse_args().agents, untilmet_path()
    found = [run(agent, program) for agent in agents]
    rows = [[label, *(f"{it[key] / size:,.0f} {unit}" for it in found)] for key, label, unit, size in ROWS]
    print(table(["", *(f"{agent} {install.AGENTS[agent]}" for agent in agents)], rows), LEGEND, sep="\n\n")
    return 0


if __name__ == "__main__":
    installing.run_main(main)
