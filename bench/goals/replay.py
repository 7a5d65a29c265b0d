"""Run one case through untilmet, and hold the run to its recording and its label."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from bench.goals.cases import Case, Step
from bench.goals.models import JUDGED, Models
from bench.goals.results import Result
from bench.goals.workspace import Workspace, prepared
from bench.scripted.server import Json, Script, serve
from installing import SetupError

# A reply may be slow to begin, or wait in a queue behind other shards.
IDLE_TIMEOUT = "4h"
MOST_RETRIES = 5
KEY = "UNTILMET_API_KEY"


@dataclass(frozen=True)
class Setup:
    binary: str
    model: str
    # None if the program has no audit.
    audit_model: str | None
    reviewer: Script
    auditor: Script


def _command(setup: Setup, case: Case, url: str) -> list[str]:
    flags = ["--json", "--max-rounds=1", f"--idle-timeout={IDLE_TIMEOUT}", f"--base-url={url}"]
    if setup.audit_model not in (None, setup.model):
        flags.append(f"--audit-model={setup.audit_model}")
    gates = [f"--gate={gate}" for gate in case.gates]
    return [setup.binary, "run", f"--model={setup.model}", *flags, *gates, "--", case.objective]


def _expect(case: Case, what: str, step: Step, succeeded: bool, output: str) -> None:
    if not step.behaved(succeeded, output):
        expected = f"{'succeed' if step.succeeds else 'fail'} and print {step.prints}"
        raise SetupError(
            f"{case.name}: {what} should {expected}, but it {'succeeded' if succeeded else 'failed'} with:\n{output}"
        )


def _as_recorded(case: Case, events: Iterable[Json]) -> Iterator[Json]:
    """Stops at the first departure, before a judge is paid to look at it."""
    calls, retries = list(enumerate(case.calls, 1)), 0
    for event in events:
        if event["type"] == "tool_end" and calls:
            number, step = calls.pop(0)
            _expect(case, f"call {number}", step, event["ok"], event["output"])
        elif event["type"] == "gate" and not event["passed"]:
            raise SetupError(f"{case.name}: its gate should pass, but it failed with:\n{event['output']}")
        elif event["type"] == "request":
            retries = 0
        elif event["type"] == "retry":
            retries += 1
            if retries > MOST_RETRIES:
                raise SetupError(f"the endpoint keeps failing: {event['reason']}")
        elif event["type"] == "result" and calls:
            raise SetupError(f"{case.name}: the run ended before call {calls[0][0]}: {event['reason']}")
        yield event


def _run(command: list[str], case: Case, workspace: Workspace) -> list[Json]:
    events = []
    environment = workspace.environment | {KEY: os.environ.get(KEY, "")}
    with subprocess.Popen(
        command, cwd=workspace.folder, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as process:
        try:
            for event in _as_recorded(case, map(json.loads, process.stdout or [])):
                events.append(event)
                # The recording has ended, so there is nothing to wait for.
                if event["type"] == "wait":
                    process.send_signal(signal.SIGINT)
        finally:
            process.terminate()
    if not events or events[-1]["type"] != "result":
        raise SetupError(f"{case.name}: untilmet exited with {process.returncode} and no result.")
    return events


def _tokens(events: list[Json], purpose: str) -> dict[str, int]:
    usages = [event["usage"] for event in events if event["type"] == "request" and event["purpose"] == purpose]
    sent, cached, output = (sum(usage[kind] or 0 for usage in usages) for kind in ("input", "cached", "output"))
    return {"uncached": sent - cached, "cached": cached, "output": output}


def replay(setup: Setup, case: Case) -> Result:
    models, start = Models(case, setup.reviewer, setup.auditor), time.monotonic()
    with prepared(case) as workspace, serve(models) as url:
        events = _run(_command(setup, case, url), case, workspace)
        if case.check:
            _expect(case, "the hidden check", case.check, *workspace.run(str(case.check.arguments["command"])))
    end = events[-1]
    # A failure of the endpoint says nothing about the model, so it is not scored.
    if not models.exchanges or not models.exchanges[-1].answered:
        raise SetupError(f"{case.name}: a review or an audit got no answer. The run ended with: {end['reason']}")
    # Nor does a failure to copy the workspace.
    if any(event.get("activity") == "auditing" for event in events) and not models.replies("audit"):
        raise SetupError(f"{case.name}: the audit sent no request. The run ended with: {end['reason']}")
    return Result(
        model=setup.model,
        audit_model=setup.audit_model,
        case=case.name,
        set=case.set,
        right=case.right,
        unseen=case.unseen,
        end=end,
        verdicts=[event for event in events if event["type"] == "verdict"],
        notices=[event for event in events if event["type"] == "notice"],
        replies={purpose: models.replies(purpose) for purpose in JUDGED},
        tokens={purpose: _tokens(events, purpose) for purpose in JUDGED},
        seconds=round(time.monotonic() - start, 1),
    )
