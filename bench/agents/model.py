"""The scripted model: it plays steps to the worker, and tells every review to continue."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

from bench.peers import wire
from bench.peers.steps import Step
from bench.scripted import verdicts
from bench.scripted.server import Json, Reply, Request, json_reply


def prompt(body: Json) -> bytes:
    """Return what a prefix cache sees, in any of the three formats."""
    history = body.get("input") or body["messages"]
    instructions = body.get("instructions") or body.get("system")
    return wire.prompt(
        {"tools": wire.plain(body.get("tools")), "instructions": wire.plain(instructions), "input": wire.plain(history)}
    )


class Model:
    def __init__(self, steps: Iterable[Step]) -> None:
        self._steps = deque(steps)
        self.work: list[Json] = []
        self.reviews: list[Json] = []

    def answer(self, request: Request) -> Reply:
        if not wire.asks_the_model(request):
            return json_reply({}, 404)
        body = request.body
        if wire.purpose(request, body) != "work":
            step = Step("say", "Scripted")
        elif b'\\"verdict\\"' in request.raw:
            self.reviews.append(body)
            step = Step("say", verdicts.flat(f"Part {len(self.reviews)} is done, and the next is not."))
        else:
            self.work.append(body)
            step = self._steps.popleft() if self._steps else Step("say", "Nothing is left to do.")
        number = len(self.work) + len(self.reviews)
        return wire.response(request, body, step, number)
