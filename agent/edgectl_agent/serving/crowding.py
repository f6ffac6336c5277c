"""Tells a crowd of requests from lone ones, as the wide copy is of use only to the latter."""

from __future__ import annotations

import math
import time

_REVIEWS_OF_A_CROWD = 2  # One coincidence of two requests is none.


class Crowding:
    """It is told how things stand at each of a pool's reviews."""

    def __init__(self) -> None:
        self._reviews = 0
        self._crowded_at = self._answered_at = -math.inf
        self._answers = 0

    def note(self, outstanding: int, answers: int) -> None:
        now = time.monotonic()
        self._reviews = self._reviews + 1 if outstanding > 1 else 0
        if outstanding > 1:
            self._crowded_at = now
        if answers != self._answers:
            self._answers, self._answered_at = answers, now

    @property
    def is_crowded(self) -> bool:
        return self._reviews >= _REVIEWS_OF_A_CROWD

    @property
    def calm_seconds(self) -> float:
        """Since two requests were last seen at once."""
        return time.monotonic() - self._crowded_at

    @property
    def lone_seconds(self) -> float:
        """For how much of that time requests went on coming, one by one."""
        return self._answered_at - self._crowded_at if self._answers else 0
