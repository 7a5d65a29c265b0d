"""The agents' own formats: Responses for Codex, Messages for Claude Code, else Chat Completions."""

from __future__ import annotations

import json

from bench.peers.steps import Step
from bench.scripted import chat, messages, responses, verdicts
from bench.scripted.server import Json, Reply, Request

# From the system prompts of the reviews of Hermes and Claude Code.
JUDGES = ("You are a strict judge", "You are evaluating a stop-condition hook")
SHELL_TOOLS = ("bash", "terminal", "shell")
# Codex gives this model its tools only through a JavaScript cell.
COMPLETE_GOAL = (
    "const n=ALL_TOOLS.map(t=>t.name).filter(n=>/goal/.test(n));text(n);"
    'text(await tools[n.find(n=>/update/.test(n))]({status:"complete"}))'
)
IGNORED_BY_CACHES = ("id", "cache_control", "metadata", "internal_chat_message_metadata_passthrough")


def plain(value: object) -> object:
    """Return `value` without what a cache ignores."""
    if isinstance(value, list):
        return [plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "role" in value and isinstance(value.get("content"), str):
        value = {**value, "content": [{"type": "text", "text": value["content"]}]}
    return {name: plain(item) for name, item in sorted(value.items()) if name not in IGNORED_BY_CACHES}


def asks_the_model(request: Request) -> bool:
    return request.path.partition("?")[0] in (chat.PATH, responses.PATH, messages.PATH)


def _is_anthropic(body: Json) -> bool:
    return "system" in body


def is_responses(body: Json) -> bool:
    return "input" in body


def _history(body: Json) -> list[Json]:
    return list(body["input" if is_responses(body) else "messages"])


def purpose(request: Request, body: Json) -> str:
    """Return `work`, `review`, `audit`, or `side` for what an agent asks besides, such as a title."""
    if request.purpose:
        return request.purpose
    history = _history(body)
    if is_responses(body):
        return "side" if (body.get("text") or {}).get("format") else "work"
    if any(words in json.dumps(body.get("system", history[0])) for words in JUDGES):
        return "review"
    return "work" if body.get("tools") and "Review the conversation above" not in json.dumps(history[-1]) else "side"


def verdict(body: Json, reason: str, proof: str | None) -> str:
    """Return what a peer's reviewer says: that the goal is met, if there is a `proof`."""
    if not _is_anthropic(body):
        return verdicts.flat(reason, proof)
    parts = [{"part": "The task", "evidence": proof or "", "met": bool(proof)}]
    return json.dumps({"parts": parts, "failing": "" if proof else "The task", "ok": bool(proof), "reason": reason})


def _flatten(body: Json, history: list[Json]) -> bytes:
    parts = [*(body.get("tools") or []), *filter(None, [body.get("instructions"), body.get("system")]), *history]
    if _is_anthropic(body):
        # Its cache markers move on from request to request.
        parts = list(map(plain, parts))
    return "".join(json.dumps(part, separators=(",", ":"), ensure_ascii=False) for part in parts).encode()


def prompt(body: Json) -> bytes:
    """Return what a prefix cache sees: tools, instructions and messages, as compact JSON."""
    return _flatten(body, _history(body))


def preamble(body: Json) -> bytes:
    """Return the system prompt and tools of a first request."""
    return _flatten(body, [message for message in _history(body) if message.get("role") != "user"])


def _chat_message(body: Json, step: Step, number: int) -> Json:
    if step.action == "say":
        return chat.said(step.text)
    tool = next(tool["function"] for tool in body["tools"] if tool["function"]["name"] in SHELL_TOOLS)
    arguments = {"command": step.text}
    if "description" in tool["parameters"].get("required", []):
        arguments["description"] = "run"
    call = chat.tool_call(f"call_{number}", tool["name"], json.dumps(arguments))
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def _responses_item(step: Step, number: int) -> Json:
    if step.action == "say":
        return responses.said(number, step.text)
    run = f"text((await tools.exec_command({json.dumps({'cmd': step.text})})).output)"
    return responses.custom_tool_call(number, "exec", run if step.action == "run" else COMPLETE_GOAL)


def response(request: Request, body: Json, step: Step, number: int) -> Reply:
    # Peers are told a constant, so that they never compact. untilmet would take that for silent truncation.
    tokens = request.tokens if request.purpose else 1000
    if _is_anthropic(body):
        if step.action == "say":
            return messages.say(number, step.text, tokens)
        return messages.call(number, "Bash", {"command": step.text}, tokens)
    if not is_responses(body):
        return chat.at_once(body, _chat_message(body, step, number), tokens)
    return responses.at_once(number, _responses_item(step, number), tokens)
