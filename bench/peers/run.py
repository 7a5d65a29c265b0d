#!/usr/bin/env python3
"""Measure untilmet and other coding agents side by side, against one scripted server. Needs Linux, git and tmux.

Installs the peers under the cache. Every run has a fresh home, and no network but loopback.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parents[2] / folder) for folder in (".", "scripts")]


import installing
from bench.peers import install, isolation, measure
from bench.peers.agents import WITH_GOAL_LOOP
from bench.peers.measure import Figures
from installing import SetupError, progress
from program import untilmet_path
from tables import table

USUAL_PEERS = ["codex", "claude", "pi"]
UNITS = {"KB": 1000, "MiB": 2**20, "ms": 0.001}
ENVIRONMENT = {"TERM": "xterm-256color", "LANG": "C.UTF-8", "SHELL": "/bin/bash"}
LEGEND = """\
untilmet runs with its sandbox and store; the peers run with no sandbox. Times are medians, to a request's last byte.
Input is JSON of tools and messages, under an ideal prefix cache. The audit runs `ls` and says done.
\\* Has no goal loop: it is told "Continue." after each round, with no review, and is left out of this ratio.
Yardstick: Codex for input, and pi for steps and memory. Claude Code runs `claude -p "/goal ..."`.
Floor: a minimal Python client that sends untilmet's requests, prepared beforehand, and runs `bash -c true`.
Memory: the high-water marks (VmHWM) of all the agent's processes, summed at each request."""


@dataclass(frozen=True)
class Row:
    key: str
    label: str
    unit: str
    needs_goal_loop: bool = False
    # The peer with which the project's targets compare this figure.
    yardstick: str = ""


ROWS = [
    Row(
        "uncached",
        "uncached input over three rounds, reviews and audit included",
        "KB",
        needs_goal_loop=True,
        yardstick="codex",
    ),
    Row("uncached_without_audit", "the same without untilmet's audit", "KB", needs_goal_loop=True, yardstick="codex"),
    Row("preamble", "system prompt + tools", "KB"),
    Row("warm_start", "start to first request", "ms"),
    Row("fresh_start", "the same with a fresh home (one run)", "ms"),
    Row("short_step", "reply to next request, running `true`", "ms", yardstick="pi"),
    Row("long_step", "the same after 600 KB of history", "ms", yardstick="pi"),
    Row("long_memory", "peak memory in that run", "MiB", yardstick="pi"),
    Row("long_request", "the last request of that run", "KB"),
]


def run_scenario(agent: str, scenario: str, search_path: list[Path]) -> Figures:
    progress(f"{agent}: {scenario}")
    path = os.pathsep.join(map(str, [*search_path, os.environ["PATH"]]))
    # Not in the temp folder, where Codex refuses to set up its home.
    with tempfile.TemporaryDirectory(prefix="peers-", dir=installing.cache_dir()) as scratch:
        printed = isolation.run(Path(measure.__file__), [agent, scenario, scratch], {**ENVIRONMENT, "PATH": path})
    return dict(json.loads(printed))


def cells(row: Row, ours: Figures, peers: dict[str, Figures]) -> list[str]:
    def shown(value: float) -> str:
        return f"{value / UNITS[row.unit]:,.1f} {row.unit}"

    def ratio(peer: str) -> str:
        return f"{peers[peer][row.key] / ours[row.key]:.1f}x ({peer})" if peer in peers else ""

    rivals = [peer for peer in peers if peer in WITH_GOAL_LOOP or not row.needs_goal_loop]
    best = min(rivals, key=lambda peer: peers[peer][row.key], default="")
    floor = ours.get(f"{row.key}_floor")
    return [
        row.label,
        shown(ours[row.key]),
        *(shown(found[row.key]) + ("" if peer in rivals else "\\*") for peer, found in peers.items()),
        ratio(best),
        ratio(row.yardstick),
        shown(floor) if floor else "",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peers", nargs="+", choices=list(install.VERSIONS), default=USUAL_PEERS, help="default: %(default)s"
    )
    peers = parser.parse_args().peers
    if missing := [program for program in ("unshare", "git", "tmux") if shutil.which(program) is None]:
        raise SetupError(f"this benchmark needs Linux with {', '.join(missing)} on PATH.")
    program = untilmet_path()
    with tempfile.TemporaryDirectory() as links:
        # The program may have any name.
        Path(links, "untilmet").symlink_to(program)
        search_paths = {"untilmet": [Path(links)], **{peer: install.search_path(peer) for peer in peers}}
        found: dict[str, Figures] = {agent: {} for agent in search_paths}
        # The runs that are compared follow one another, so that they meet the same load on the machine.
        for scenario in measure.SCENARIOS:
            for agent, search_path in search_paths.items():
                found[agent].update(run_scenario(agent, scenario, search_path))
    ours = found.pop("untilmet")
    header = ["", "untilmet", *(f"{peer} {install.VERSIONS[peer]}" for peer in found)]
    header += ["best peer / untilmet", "yardstick / untilmet", "floor"]
    print(table(header, (cells(row, ours, found) for row in ROWS)), LEGEND, sep="\n\n")
    return 0


if __name__ == "__main__":
    installing.run_main(main)
