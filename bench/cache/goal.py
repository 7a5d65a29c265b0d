"""Play a scripted goal through `untilmet run`, and count its tokens round by round under an ideal cache."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache

from bench.cache import figures, sessions
from bench.cache.llama import Llama
from bench.cache.proxy import EXIT_MET, Proxy
from bench.scripted import chat, verdicts
from bench.scripted.audit import Audit
from bench.scripted.server import Json, Reply, Request
from installing import SetupError

# Where each message begins. It is one token, so each message can be tokenized once, on its own.
MESSAGE = re.compile(r"(?=<\|im_start\|>)")
# These differ from run to run, and the template does not render them.
CALL_IDS = re.compile(r'("(?:id|tool_call_id)":)"\w+"')
AUDIT = Audit("seq -f 'audit_case_%g PASSED' 1", "audit_case_1 PASSED")


@dataclass(frozen=True)
class Shape:
    calls: int  # In a round.
    lines: int  # In a call's output.
    reasoning: int  # Characters in a reply.
    # With a seed, each of these is scaled by a third to three times, anew for each round.
    seed: int | None = None

    def rounds(self, count: int) -> Iterator[Shape]:
        chance = random.Random(self.seed)
        for _ in range(count):
            sizes = self.calls, self.lines, self.reasoning
            yield self if self.seed is None else Shape(*(round(size * 3 ** chance.uniform(-1, 1)) for size in sizes))


@dataclass(frozen=True)
class Spent:
    """By a goal that ends with this round's review."""

    cached: int = 0
    uncached: int = 0
    output: int = 0
    window: int = 0  # The worker's last request.


def _script(shape: Shape, rounds: int) -> Iterator[tuple[str, Json]]:
    """Yield the purpose of each request, and the reply to it."""
    step = 0
    for part, size in enumerate(shape.rounds(rounds), 1):
        replies = []
        for _ in range(size.calls):
            line, step = f"tests/test_module_{step}.py::test_case_%g PASSED", step + 1
            replies.append(("work", sessions.shell_step(step, f"seq -f '{line}' {size.lines}")[0]))
        verdict = verdicts.flat(f"{rounds - part} parts remain.", line % 1 if part == rounds else None)
        replies += [("work", chat.said(f"Finished part {part}.")), ("review", chat.said(verdict))]
        yield from ((purpose, sessions.with_reasoning(reply, size.reasoning)) for purpose, reply in replies)


def _build_audit_reply(request: Json) -> Json:
    verdict = AUDIT.verdict(request)
    return chat.said(verdict) if verdict else sessions.shell_step(0, AUDIT.command)[0]


@cache
def _tokens(llama: Llama, text: str) -> list[int]:
    return llama.tokens(text)


@lru_cache(maxsize=1024)
def _messages(llama: Llama, request: str) -> list[str]:
    """Rendering is slow, and `auto` sends many of the requests that a fixed carrier has sent."""
    return MESSAGE.split(llama.render(json.loads(request)))


def play(proxy: Proxy, carrier: str, shape: Shape, rounds: int) -> list[Spent]:
    """Return what has been spent after each review.

    untilmet is not told how many rounds there are, so a shorter goal sends the same requests up to its end.
    """
    replies, prefixes, spent = _script(shape, rounds), figures.Cache(), Spent()
    by_round: list[Spent] = []

    def model(request: Request) -> Reply:
        nonlocal spent
        if request.purpose == "audit":
            # Not counted: it has a history of its own, the same with every carrier.
            return chat.at_once(request.body, _build_audit_reply(request.body), request.tokens)
        purpose, reply = next(replies)
        if request.purpose != purpose:
            raise SetupError(f"the script expected a {purpose} request, and untilmet sent a {request.purpose} request")
        messages = _messages(proxy.llama, CALL_IDS.sub(r'\1"call"', request.raw.decode()))
        prompt = [token for message in messages for token in _tokens(proxy.llama, message)]
        arguments = [call["function"]["arguments"] for call in reply.get("tool_calls", [])]
        output = len(_tokens(proxy.llama, "".join([reply["reasoning_content"], reply["content"], *arguments])))
        cached = prefixes.read(prompt)
        spent = Spent(spent.cached + cached, spent.uncached + len(prompt) - cached, spent.output + output, spent.window)
        if purpose == "work":
            spent = replace(spent, window=len(prompt))
        else:
            by_round.append(spent)
        return chat.at_once(request.body, reply, len(prompt), output, cached)

    flags = ["--json", "--model", chat.MODEL, "--carrier", carrier, "--max-cost", "none"]
    events = map(json.loads, proxy.run(["run", *flags, sessions.GOAL], model, EXIT_MET).splitlines())
    if carrier == "auto" and (misses := [event["miss"] for event in events if event.get("miss")]):
        raise SetupError(f"untilmet reported misses of an ideal cache: {misses}")
    return by_round
