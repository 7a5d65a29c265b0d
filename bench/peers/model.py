"""The scripted model, which plays a list of steps and records what it is asked."""

from __future__ import annotations

import json
import threading
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from bench.peers import isolation, wire
from bench.peers.agents import MODEL
from bench.peers.steps import AUDIT, PROOF, ROUNDS, Step
from bench.scripted import chat, verdicts
from bench.scripted.audit import AuditError
from bench.scripted.server import Json, Reply, Request, error, json_reply


@dataclass(frozen=True)
class Exchange:
    request: Request
    purpose: str
    step: Step
    answered: float


class ScriptedModel:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.steps: deque[Step] = deque()
        self.exchanges: list[Exchange] = []
        self.overran = False
        self.peak_memory = 0

    def play(self, steps: Iterable[Step]) -> None:
        self.steps, self.exchanges = deque(steps), []

    def sent(self, purpose: str) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if exchange.purpose == purpose]

    def work(self) -> list[Exchange]:
        return self.sent("work")

    def _review(self, request: Request, body: Json) -> str:
        reason = f"{len(self.steps)} steps remain."
        if not request.purpose:  # A peer's judge.
            return wire.verdict(body, reason, None if self.steps else PROOF)
        proofs = dict(enumerate((proof for exchange in self.work() for proof in exchange.step.proofs), 1))
        requirements = []
        for part in range(1, ROUNDS + 1):
            text = {} if self.sent("review") else {"text": f"Part {part} of the scripted task is done"}
            requirements.append(verdicts.requirement(part, proofs.get(part), **text))
        return verdicts.listed(reason, requirements)

    def _reply(self, request: Request, purpose: str, body: Json) -> Step:
        if purpose == "review":
            return Step("say", self._review(request, body))
        if purpose == "audit":
            verdict = AUDIT.verdict(body)
            return Step("say", verdict) if verdict else Step("run", AUDIT.command)
        if purpose != "work":
            return Step("say", '{"title":"Scripted"}' if wire.is_responses(body) else "Scripted")
        if not self.steps:
            self.overran = True
            return Step("say", "Nothing is left to do.")
        step = self.steps.popleft()
        return self.steps.popleft() if step.action == "complete" and not wire.is_responses(body) else step

    def answer(self, request: Request) -> Reply:
        if request.path.endswith(chat.MODELS_PATH):
            return chat.models(MODEL)
        if not wire.asks_the_model(request):
            return json_reply({}, 404)
        with self._lock:
            # Not `request.body`, which would be kept, and slow each garbage collection.
            body = json.loads(request.raw)
            purpose = wire.purpose(request, body)
            try:
                step = self._reply(request, purpose, body)
            except AuditError as failure:
                return error(400, str(failure))
            response = wire.response(request, body, step, len(self.exchanges))
            # Freeing a long history takes time, which must not count as the agent's.
            del body
            # The agent is waiting for this reply, so even the shortest run is seen, and no timed step is disturbed.
            self.peak_memory = max(self.peak_memory, isolation.peak_bytes_of_others())
            self.exchanges.append(Exchange(request, purpose, step, time.perf_counter()))
        return response
