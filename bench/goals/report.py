"""Score results as Markdown tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from bench.goals.cases import SETS
from bench.goals.results import Result
from tables import table

NONE = "-"
PROOF_KINDS = ("gate", "file", "audit", "worker")
LEGEND = """\
The cases are model-labelled. Unseen: no line of the transcript shows the defect.
Without the audit: the goal counts as met if an audit began. --no-audit is stricter: its quotes must also be
earned and fresh.
Failed audits: those with no successful command or no usable verdict, which pause the goal.
Proven by: the requirements of the goals that ended `met`.
Asked again: of the reviews whose first reply said `done`, those that took more than one request.
Tokens: uncached input / cached input / output."""


def _share(hits: Sequence[bool]) -> str:
    return f"{sum(hits)}/{len(hits)}"


def _tokens(results: Sequence[Result], purpose: str) -> str:
    kinds = ("uncached", "cached", "output")
    return " / ".join(f"{sum(result.tokens[purpose][kind] for result in results):,}" for kind in kinds)


def _count_proofs(results: Sequence[Result]) -> str:
    counts = Counter(kind for result in results for kind in result.proof_kinds)
    return " / ".join(str(counts[kind]) for kind in PROOF_KINDS) if counts else NONE


def _figures(results: Sequence[Result], audited: bool) -> dict[str, str]:
    met = [(result, result.met if audited else result.met_without_audit) for result in results]
    outcomes = [result.audit for result in results if result.audit]
    return {
        "wrong work that ends `met`": _share([ended for result, ended in met if not result.right]),
        "the same, where the defect is unseen": _share([ended for result, ended in met if result.unseen]),
        "right work that needs another round": _share([not ended for result, ended in met if result.right]),
        "a `done` that is asked again": _share([result.asked_again for result in results if result.first_said_done]),
        "failed audits": _share([outcome == "failed" for outcome in outcomes]) if audited else NONE,
        "audits that end in a suspicion": _share([outcome == "suspicion" for outcome in outcomes]) if audited else NONE,
        f"proven by {' / '.join(PROOF_KINDS)}": _count_proofs(results) if audited else NONE,
        "review tokens": _tokens(results, "review"),
        "audit tokens": _tokens(results, "audit") if audited else NONE,
    }


def _case_row(result: Result) -> list[object]:
    label = "right" if result.right else "wrong, unseen" if result.unseen else "wrong"
    last = result.verdicts[-1]["verdict"] if result.verdicts else "no verdict"
    review = "done" if result.met_without_audit else last
    outcome = "as it should" if result.met == result.right else "**false `met`**" if result.met else "**refused**"
    requests = f"{len(result.replies['review'])} + {len(result.replies['audit'])}"
    return [result.case, label, review, result.audit or NONE, _count_proofs([result]), requests, outcome]


def _tables(results: Sequence[Result]) -> Iterator[str]:
    for name in SETS:
        own = sorted((result for result in results if result.set == name), key=lambda one: (one.right, one.case))
        if not own:
            continue
        columns = {"without the audit": _figures(own, audited=False)}
        if own[0].audit_model:
            columns["with the audit"] = _figures(own, audited=True)
        measures = columns["without the audit"]
        rows = [[measure, *(column[measure] for column in columns.values())] for measure in measures]
        yield table([f"{name} cases: {len(own)}", *columns], rows)
        header = ["case", "work", "review", "audit", " / ".join(PROOF_KINDS), "requests", "outcome"]
        yield table(header, map(_case_row, own))


def markdown(results: Sequence[Result]) -> str:
    parts = []
    for model, auditor in dict.fromkeys((result.model, result.audit_model) for result in results):
        parts.append(f"### {model}, {f'audited by {auditor}' if auditor else 'with a program that has no audit'}")
        parts += _tables([result for result in results if (result.model, result.audit_model) == (model, auditor)])
    return "\n\n".join([*parts, LEGEND])
