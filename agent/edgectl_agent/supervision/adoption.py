"""Makes a process that one of our children has forked a child of our own. Linux only."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import psutil

from edgectl_agent.system.processes import adopt_orphans

_awaited = 0


@contextmanager
def adopting() -> Iterator[None]:
    """Only for so long, as nothing here would wait for the orphans of users' programs."""
    global _awaited
    _awaited += 1
    adopt_orphans(True)
    try:
        yield
    finally:
        _awaited -= 1
        adopt_orphans(_awaited > 0)


class Adopted:
    """As much of `subprocess.Popen` as a `Child` needs."""

    def __init__(self, pid: int, stdout: IO[bytes]) -> None:
        self.pid = pid
        self.stdout = stdout
        self.returncode: int | None = None
        self._process = psutil.Process(pid)

    def poll(self) -> int | None:
        with suppress(psutil.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout: float | None) -> None:
        self.returncode = self._process.wait(timeout)

    def terminate(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.terminate()
