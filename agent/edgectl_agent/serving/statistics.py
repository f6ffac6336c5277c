"""What one version of a model has answered, and how fast."""

from __future__ import annotations

import time
from collections import Counter, deque
from typing import Literal

from edgectl_agent.telemetry.exposition import Histogram
from edgectl_agent.wire.deployments import Traffic

Outcome = Literal["ok", "invalid", "overloaded", "failed"]

OUTCOMES: tuple[Outcome, ...] = ("ok", "invalid", "overloaded", "failed")
_BUCKET_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_RECENT_REQUESTS = 256
_WEIGHT_OF_LATEST = 1 / 8


class Statistics:
    def __init__(self) -> None:
        self.outcomes: Counter[Outcome] = Counter()
        self.durations = Histogram(_BUCKET_SECONDS)
        self.typical_seconds: float | None = None  # a moving average of good requests
        self.batched = 0
        self.crashes = 0
        self.replacements = 0
        self._last_asked = time.monotonic(), 0
        self._recent_errors: deque[bool] = deque(maxlen=_RECENT_REQUESTS)
        self._recent_seconds: deque[float] = deque(maxlen=_RECENT_REQUESTS)

    def succeeded(self, seconds: float, batched: bool) -> None:
        self.outcomes["ok"] += 1
        self.durations.observe(seconds)
        self._recent_errors.append(False)
        if not batched:  # Or a new version, which has yet to try batches, would seem slower.
            self._recent_seconds.append(seconds)
        typical = self.typical_seconds or seconds
        self.typical_seconds = typical + (seconds - typical) * _WEIGHT_OF_LATEST

    def failed(self, outcome: Outcome) -> None:
        self.outcomes[outcome] += 1
        self._recent_errors.append(True)

    def rate_since_last_asked(self) -> float:
        """Good answers a second."""
        (then, before), now, answers = self._last_asked, time.monotonic(), self.outcomes["ok"]
        self._last_asked = now, answers
        return (answers - before) / (now - then)

    def traffic(self) -> Traffic:
        durations = sorted(self._recent_seconds)
        return Traffic(
            requests=len(self._recent_errors),
            errors=sum(self._recent_errors),
            median_seconds=durations[len(durations) // 2] if durations else None,
        )
