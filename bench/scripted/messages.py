"""Replies in Anthropic's Messages format."""

from __future__ import annotations

import json

from bench.scripted.chat import MODEL, OUTPUT_TOKENS
from bench.scripted.server import Json, Reply, named_events

PATH = "/v1/messages"


def _at_once(number: int, block: Json, delta: Json, stop_reason: str, input_tokens: int) -> Reply:
    usage = {"input_tokens": input_tokens, "output_tokens": OUTPUT_TOKENS}
    message = {"id": f"msg_{number}", "role": "assistant", "model": MODEL, "content": [], "usage": usage}
    return named_events(
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
        {"type": "message_stop"},
    )


def say(number: int, text: str, input_tokens: int) -> Reply:
    delta = {"type": "text_delta", "text": text}
    return _at_once(number, {"type": "text", "text": ""}, delta, "end_turn", input_tokens)


def call(number: int, name: str, arguments: Json, input_tokens: int) -> Reply:
    block = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
    delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    return _at_once(number, block, delta, "tool_use", input_tokens)
