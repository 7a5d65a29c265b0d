"""Replies in the Chat Completions format: a message at once, or a stream of small deltas."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace

from bench.scripted.server import Json, Reply, json_reply

Call = tuple[str, Mapping[str, object]]

PATH = "/v1/chat/completions"
MODELS_PATH = "/v1/models"
MODEL = "scripted"
OUTPUT_TOKENS = 20
DELTA_CHARACTERS = 16
END = b"data: [DONE]\n\n"

_call_numbers = itertools.count()


def models(name: str, **fields: object) -> Reply:
    return json_reply({"object": "list", "data": [{"id": name, "object": "model", **fields}]})


def said(text: str) -> Json:
    return {"role": "assistant", "content": text}


def tool_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _event(**fields: object) -> bytes:
    return f"data: {json.dumps({'object': 'chat.completion.chunk', 'model': MODEL, **fields})}\n\n".encode()


def _usage(input_tokens: int, output_tokens: int) -> Json:
    total = input_tokens + output_tokens
    return {"prompt_tokens": input_tokens, "completion_tokens": output_tokens, "total_tokens": total}


def at_once(
    request: Json, message: Json, input_tokens: int, output_tokens: int = OUTPUT_TOKENS, cached: int | None = None
) -> Reply:
    """The assistant's `message` in one write, as events if `request` asks for a stream."""
    calls = [{"index": index, **call} for index, call in enumerate(message.get("tool_calls", []))]
    finish = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    usage = _usage(input_tokens, output_tokens)
    if cached is not None:
        usage["prompt_tokens_details"] = {"cached_tokens": cached}
    head = {"id": "scripted", "created": 1, "model": request["model"]}
    if not request.get("stream"):
        choices = [{**finish, "message": message}]
        return json_reply({**head, "object": "chat.completion", "choices": choices, "usage": usage})
    whole = {**message, "tool_calls": calls} if calls else message
    opening = _event(**head, choices=[{"index": 0, "delta": whole, "finish_reason": None}])
    return Reply(opening + _event(**head, choices=[{**finish, "delta": {}}], usage=usage) + END)


def delta(finish: str | None = None, **fields: object) -> bytes:
    return _event(choices=[{"index": 0, "delta": fields, "finish_reason": finish}])


def call_opening(index: int, name: str, arguments: str = "") -> bytes:
    return delta(tool_calls=[{"index": index, **tool_call(f"call{next(_call_numbers):07}", name, arguments)}])


def call_arguments(index: int, text: str) -> bytes:
    return delta(tool_calls=[{"index": index, "function": {"arguments": text}}])


def _stream(deltas: Iterable[bytes], finish: str) -> Reply:
    return Reply([b"".join([delta(role="assistant"), *deltas]), delta(finish)], trailer=END)


def say(text: str) -> Reply:
    starts = range(0, len(text), DELTA_CHARACTERS)
    return _stream((delta(content=text[start : start + DELTA_CHARACTERS]) for start in starts), "stop")


def call(*calls: Call) -> Reply:
    deltas = (call_opening(i, name) + call_arguments(i, json.dumps(given)) for i, (name, given) in enumerate(calls))
    return _stream(deltas, "tool_calls")


def with_usage(stream: Reply, input_tokens: int) -> Reply:
    return replace(stream, trailer=_event(choices=[], usage=_usage(input_tokens, OUTPUT_TOKENS)) + END)
