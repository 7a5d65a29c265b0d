"""Replies in the Responses format."""

from __future__ import annotations

from bench.scripted.chat import OUTPUT_TOKENS
from bench.scripted.server import Json, Reply, named_events

PATH = "/v1/responses"


def said(number: int, text: str) -> Json:
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content}


def custom_tool_call(number: int, name: str, text: str) -> Json:
    return {"type": "custom_tool_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": name, "input": text}


def at_once(number: int, item: Json, input_tokens: int) -> Reply:
    """The events of a response with one output `item`, in one write."""
    usage = {"input_tokens": input_tokens, "output_tokens": OUTPUT_TOKENS, "total_tokens": input_tokens + OUTPUT_TOKENS}
    return named_events(
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
    )
