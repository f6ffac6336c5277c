"""Holds refusals back, or clients that retry at once would take the cores that the models need."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable

_BEAT_SECONDS = 0.045
_TIMERS_EARLY_BY = 0.001  # at most, which would let a quick client catch one beat twice
_BYTES_A_REFUSAL = 64 << 10  # Throwing away so much of a body costs as much as one more.
_MOST_BEATS = 22
# The length of a turn, which is several times what such a refusal costs.
NEW_CONNECTION_SECONDS, PARSED_SECONDS = 0.00075, 0.003
_CREDIT_SECONDS, _LONGEST_SECONDS = 3, 2


class Refusals:
    def __init__(self) -> None:
        self._held: dict[int, list[Callable[[], None]]] = {}  # by the length of their beat
        self._next_turn = -math.inf

    def on_the_beat(self, size: int, send: Callable[[], None]) -> None:
        """For a repeat on an open connection. Sending many together is the cheapest way."""
        beats = min(1 + size // _BYTES_A_REFUSAL, _MOST_BEATS)
        if beats not in self._held:
            self._held[beats] = []
            seconds = beats * _BEAT_SECONDS
            until_beat = seconds - time.monotonic() % seconds + _TIMERS_EARLY_BY
            asyncio.get_running_loop().call_later(until_beat, self._release, beats)
        self._held[beats].append(send)

    def in_turn(self, size: int, send: Callable[[], None], turn_seconds: float) -> None:
        """For any other. A crowd's first refusals go at once, and the rest at a steady rate."""
        seconds = self.take_turn(size, turn_seconds, time.monotonic())
        asyncio.get_running_loop().call_later(seconds, send)

    async def wait_in_turn(self, size: int) -> None:
        """For a request that was parsed."""
        if seconds := self.take_turn(size, PARSED_SECONDS, time.monotonic()):
            await asyncio.sleep(seconds)

    def take_turn(self, size: int, turn_seconds: float, now: float) -> float:
        """How many seconds away it is."""
        turn = max(self._next_turn, now - _CREDIT_SECONDS)
        length = turn_seconds * (1 + size // _BYTES_A_REFUSAL)
        self._next_turn = min(turn + length, now + _LONGEST_SECONDS)
        return max(0, turn - now)

    def _release(self, beats: int) -> None:
        for send in self._held.pop(beats):
            send()
