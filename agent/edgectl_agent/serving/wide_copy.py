"""When the leader keeps its copy for lone requests, which under a crowd only takes memory."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence

from edgectl_agent.serving.worker import Worker

_REVIEWS_OF_A_CROWD = 5  # Two cameras' frames often coincide, and are none.


class WideCopy:
    def __init__(self, idle_seconds: float, spare_memory: Callable[[], int]) -> None:
        self._idle_seconds = idle_seconds
        self._spare_memory = spare_memory
        self._crowded_reviews = self._answers = 0
        self._crowded_at = -math.inf
        self._answered_at = 0.0

    def awaits_calm(self, workers: Sequence[Worker]) -> bool:
        """Whether a later review may open it, even with no further request."""
        return any(worker.is_narrowed for worker in workers) and not self._is_calm()

    def note(self, requests: int, answers: int) -> None:
        """How many are outstanding at this review, and how many were ever answered."""
        self._crowded_reviews = self._crowded_reviews + 1 if requests > 1 else 0
        if requests > 1:
            self._crowded_at = time.monotonic()
        if answers != self._answers:
            self._answers, self._answered_at = answers, time.monotonic()

    def review(self, leader: Worker, has_company: bool) -> None:
        if has_company and self._crowded_reviews >= _REVIEWS_OF_A_CROWD:
            leader.narrow()
        elif leader.is_narrowed:
            # Opening it takes about as long as the load did, so a shorter lull does not pay for it.
            come_singly = self._answered_at - self._crowded_at > leader.process.load_seconds
            is_wanted = not has_company or come_singly or self._is_calm()
            if is_wanted and self._spare_memory() > (leader.process.memory_bytes() or 0):
                leader.widen()

    def _is_calm(self) -> bool:
        return time.monotonic() - self._crowded_at > self._idle_seconds
