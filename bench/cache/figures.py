"""Count what a prefix cache saves."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Sequence


def shared_prefix(one: Sequence[object], other: Sequence[object]) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other)) if a != b), min(len(one), len(other)))


class Cache:
    """An ideal prefix cache, which keeps every earlier prompt."""

    def __init__(self) -> None:
        self._sorted: list[tuple[int, ...]] = []

    def read(self, prompt: Sequence[int]) -> int:
        """Return how many tokens or bytes of `prompt` were cached."""
        new = tuple(prompt)
        at = bisect(self._sorted, new)
        # The prompt that shares the most with it sorts next to it.
        neighbours = self._sorted[max(at - 1, 0) : at + 1]
        self._sorted.insert(at, new)
        return max((shared_prefix(new, earlier) for earlier in neighbours), default=0)


def uncached(prompts: Sequence[Sequence[int]]) -> int:
    """Return the tokens or bytes that an ideal cache leaves to compute."""
    cache = Cache()
    return sum(len(prompt) - cache.read(prompt) for prompt in prompts)
