#!/usr/bin/env python3
"""Measure how often a model's reviews are wrong, for each carrier, with and without the evidence check.

The built-in sessions are model-labelled. A hosted model's key goes in UNTILMET_API_KEY.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parents[2] / folder) for folder in (".", "scripts")]

import installing
import local_model
import model_files
from bench.verdicts import cases, report, results
from bench.verdicts.cases import Case
from bench.verdicts.results import Result
from installing import SetupError, progress
from program import untilmet_path

CARRIERS = ["user", "tool"]
# The small model can repeat one token for minutes.
SHORT_REPLIES = ("-n", "200")
EXIT_NO_VERDICT = 1


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--base-url", metavar="URL", help="a Chat Completions endpoint; needs --model")
    source.add_argument("--local", action="store_true", help="serve SmolLM2-1.7B, or --model, with llama.cpp")
    source.add_argument("--report", type=Path, metavar="FILE", help="only print the tables for a file from --out")
    parser.add_argument("--model")
    parser.add_argument("--sessions", type=Path, metavar="DIR", help='add JSON files of {"goal", "passed", "request"}')
    parser.add_argument("--category", action="append", help="only this category; can be repeated")
    parser.add_argument("--carrier", choices=CARRIERS, help="default: both")
    parser.add_argument("--limit", type=int, metavar="N", help="only the first N sessions")
    parser.add_argument("--out", type=Path, metavar="FILE", help="append each review here, and skip those it holds")
    parser.add_argument("--retry-unusable", action="store_true", help="repeat the reviews in --out with no verdict")
    args = parser.parse_args()
    if args.base_url and not args.model:
        parser.error("--base-url needs --model")
    if args.limit is not None and args.limit < 1:
        parser.error("--limit must be at least 1")
    return args


def chosen_cases(args: argparse.Namespace) -> list[Case]:
    found = cases.built_in() + (cases.recorded(args.sessions) if args.sessions else [])
    known = {case.category for case in found}
    wanted = set(args.category or known)
    if wanted - known:
        raise SetupError(f"no category {min(wanted - known)}. Choose from: {', '.join(sorted(known))}")
    return cases.interleaved([case for case in found if case.category in wanted])[: args.limit]


def review(binary: str, url: str, model: str, case: Case, carrier: str) -> Result:
    flags = ["--base-url", url, "--carrier", carrier, f"--goal={case.goal}"]
    # A recorded session may have other tools, and naming one that it lacks is an error.
    if case.request.get("tools") == cases.TOOLS:
        flags += ["--editing-tool", cases.EDITING_TOOL]
    request = json.dumps({**case.request, "model": model, "temperature": 0})
    start = time.monotonic()
    ran = subprocess.run([binary, "review", *flags], input=request, capture_output=True, encoding="utf-8", check=False)
    try:
        reply = json.loads(ran.stdout)
    except ValueError:
        reply = {}
    # Bad input, a crash or an interruption says nothing about the model, so it is not scored.
    if not reply.get("verdict") and ran.returncode != EXIT_NO_VERDICT:
        raise SetupError(f"untilmet exited with {ran.returncode} on {case.name}: {ran.stderr.strip()}")
    return Result(
        model=model,
        category=case.category,
        session=case.name,
        carrier=carrier,
        expected=case.expected,
        verdict=None if ran.returncode == EXIT_NO_VERDICT else reply["verdict"],
        unchecked=reply.get("unchecked"),
        reason=reply.get("reason") or ran.stderr.strip(),
        evidence=reply.get("evidence") or [],
        usage=reply.get("usage") or {},
        seconds=round(time.monotonic() - start, 1),
    )


def review_all(args: argparse.Namespace, model: str, work: list[tuple[Case, str]]) -> Iterator[Result]:
    if not work:
        return
    binary = str(untilmet_path())
    server = local_model.serve(args.model or model_files.SMALL_MODEL, extra_args=() if args.model else SHORT_REPLIES)
    with server if args.local else nullcontext(args.base_url) as url:
        for number, (case, carrier) in enumerate(work, 1):
            result = review(binary, url, model, case, carrier)
            progress(
                f"[{number}/{len(work)}] {case.category}/{case.name}, {carrier}, {result.seconds} s: "
                f"expected {case.expected}, got {result.verdict or f'no verdict ({result.reason})'}"
            )
            yield result


def benchmark(args: argparse.Namespace) -> list[Result]:
    model = model_files.model_name(args.model or model_files.SMALL_MODEL) if args.local else args.model
    # A session's carriers run back to back, so that the second finds its history in the server's cache.
    plan = {
        (model, case.category, case.name, carrier): (case, carrier)
        for case in chosen_cases(args)
        for carrier in ([args.carrier] if args.carrier else CARRIERS)
    }
    known = results.load(args.out) if args.out else {}
    work = [job for key, job in plan.items() if key not in known or (args.retry_unusable and not known[key].verdict)]
    for result in review_all(args, model, work):
        known[result.key] = result
        if args.out:
            results.append(args.out, result)
    return [known[key] for key in plan]


def main() -> int:
    args = parse_args()
    try:
        scored = list(results.load(args.report).values()) if args.report else benchmark(args)
    except ValueError as error:
        raise SetupError(error) from error
    if not scored:
        raise SetupError(f"no results in {args.report}")
    print(report.markdown(scored))
    return 0


if __name__ == "__main__":
    installing.run_main(main)
