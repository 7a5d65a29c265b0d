#!/usr/bin/env python3
"""Measure whole goals: how often wrong work ends `met` and right work needs another round, with and without the audit.

A recorded worker is replayed through untilmet, whose tools really run; reviews and audits go to the endpoint.
Its key goes in UNTILMET_API_KEY, and that of --audit-url in UNTILMET_AUDIT_API_KEY. cases.py has the cases' format.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parents[2] / folder) for folder in (".", "scripts")]

import installing
from bench.goals import cases, report, results
from bench.goals.cases import Case
from bench.goals.models import OtherEndpoint, never_satisfied
from bench.goals.replay import Setup, replay
from bench.goals.results import Result
from bench.scripted import chat
from bench.scripted.forward import forward
from installing import SetupError, progress
from program import untilmet_path

NEEDED = ["bash", "cargo", "curl", "git", "node", "npm", "perl", "python3", "rustfmt"]


def shard(text: str) -> slice:
    found = re.fullmatch(r"(\d+)/(\d+)", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError("expected I/N with I from 1 to N, such as 2/4")
    return slice(int(found[1]) - 1, None, int(found[2]))


def url(text: str) -> str:
    if not re.match(r"https?://[^/]", text):
        raise argparse.ArgumentTypeError("expected a URL such as http://127.0.0.1:8080/v1")
    return text


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--base-url", type=url, metavar="URL", help="a Chat Completions endpoint; needs --model")
    source.add_argument("--check", action="store_true", help="with no model, verify the recordings and the labels")
    source.add_argument("--report", type=Path, nargs="+", metavar="FILE", help="only print the tables for --out files")
    parser.add_argument("--model")
    parser.add_argument("--audit-url", type=url, metavar="URL", help="send audits here (default: --base-url)")
    parser.add_argument("--audit-model", metavar="NAME", help="default: --model")
    parser.add_argument("--set", choices=[*cases.SETS, "all"], default="all", help="default: %(default)s")
    parser.add_argument("--shard", type=shard, default=slice(None), metavar="I/N", help="only the Ith of N parts")
    parser.add_argument("--case", action="append", metavar="NAME", help="only this case; can be repeated")
    parser.add_argument("--out", type=Path, metavar="FILE", help="append each result here, and skip those it holds")
    args = parser.parse_args()
    if args.base_url and not args.model:
        parser.error("--base-url needs --model")
    return args


def chosen_cases(args: argparse.Namespace) -> list[Case]:
    found = [case for case in cases.load() if args.set in (case.set, "all")]
    known = {case.name for case in found}
    wanted = set(args.case or known)
    if wanted - known:
        raise SetupError(f"no case {min(wanted - known)}. Choose from: {', '.join(sorted(known))}")
    part: slice = args.shard
    return [case for case in found if case.name in wanted][part]


def program() -> str:
    if missing := [name for name in NEEDED if not shutil.which(name)]:
        raise SetupError(f"the cases need {', '.join(missing)} on PATH.")
    return str(untilmet_path())


def check(chosen: list[Case]) -> int:
    setup, faults = Setup(program(), chat.MODEL, None, never_satisfied, never_satisfied), 0
    for case in chosen:
        try:
            progress(f"{case.name}: ok, {replay(setup, case).seconds} s")
        except SetupError as error:
            faults += 1
            progress(str(error))
    print(f"{len(chosen) - faults} of {len(chosen)} cases replay as recorded and agree with their hidden checks.")
    return 1 if faults else 0


def connect(args: argparse.Namespace) -> Setup:
    binary = program()
    audits = b"--no-audit" in subprocess.run([binary, "run", "--help"], capture_output=True, check=False).stdout
    if not audits and (args.audit_url or args.audit_model):
        raise SetupError(f"{binary} has no audit. Leave out --audit-url and --audit-model.")
    reviewer = partial(forward, base_url=args.base_url)
    auditor = OtherEndpoint(args.audit_url, os.environ.get("UNTILMET_AUDIT_API_KEY")) if args.audit_url else reviewer
    return Setup(binary, args.model, (args.audit_model or args.model) if audits else None, reviewer, auditor)


def benchmark(args: argparse.Namespace) -> list[Result]:
    plan, setup = chosen_cases(args), connect(args)
    known = {}
    if args.out:
        # A file that cannot be written should fail before the first case is paid for.
        args.out.touch()
        known = results.load(args.out)
    scored = []
    for number, case in enumerate(plan, 1):
        result = known.get((setup.model, setup.audit_model, case.name))
        if result is None:
            # No name and no label, since whoever watches may also be the judge.
            progress(f"case {number} of {len(plan)}")
            result = replay(setup, case)
            if args.out:
                results.append(args.out, result)
        scored.append(result)
    return scored


def stored(args: argparse.Namespace) -> list[Result]:
    names = {case.name for case in chosen_cases(args)}
    latest = {key: result for file in args.report for key, result in results.load(file).items()}
    return [result for result in latest.values() if result.case in names]


def main() -> int:
    args = parse_args()
    try:
        if args.check:
            return check(chosen_cases(args))
        scored = stored(args) if args.report else benchmark(args)
    except ValueError as error:
        raise SetupError(error) from error
    if not scored:
        raise SetupError("no result matches --set, --case and --shard.")
    print(report.markdown(scored))
    return 0


if __name__ == "__main__":
    installing.run_main(main)
