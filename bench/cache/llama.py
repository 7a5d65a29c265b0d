"""A client for a running llama-server."""

from __future__ import annotations

import json
from dataclasses import dataclass

from bench.scripted.forward import UNREACHABLE, forward
from bench.scripted.server import JSON, Json, Request
from installing import SetupError


class RefusedError(SetupError):
    """The server answered with an error, as when a template cannot render a history."""


@dataclass(frozen=True)
class Llama:
    url: str

    def post(self, path: str, body: Json) -> Json:
        reply = forward(Request("POST", path, JSON, json.dumps(body).encode()), self.url)
        answer = b"".join(reply.pieces)
        if reply.status != 200:
            failure = SetupError if reply.status == UNREACHABLE else RefusedError
            raise failure(f"llama-server failed on {path}: {answer.decode(errors='replace')[-300:]}")
        return dict(json.loads(answer))

    def tokens(self, text: str) -> list[int]:
        return list(self.post("/tokenize", {"content": text})["tokens"])

    def render(self, request: Json) -> str:
        """Return the text that the model would read for `request`, without running it."""
        return str(self.post("/apply-template", request)["prompt"])

    def prompt(self, request: Json) -> list[int]:
        return self.tokens(self.render(request))
