"""A worker as its pool sees it: what it has been sent, and the chores that only it can do."""

from __future__ import annotations

import asyncio
import sys
import time
from collections import deque
from dataclasses import dataclass, field

from edgectl_agent.serving.process import LOAD_SECONDS, WorkerProcess
from edgectl_agent.serving.queue import OPERATOR, Ticket
from edgectl_agent.wire.models import ModelSpec
from edgectl_agent.wire.worker import Fork, KeepWideCopy, Request

_clearing_up: set[asyncio.Task[None]] = set()


@dataclass(slots=True, eq=False)
class Worker:
    process: WorkerProcess
    leads: bool  # One does. It stays when the pool shrinks, and takes lone and sticky requests.
    sent: deque[Ticket] = field(default_factory=deque)  # it is running the first
    since: float = field(default_factory=time.monotonic)  # when it began that, or fell idle
    born: float = field(default_factory=time.monotonic)
    has_answered: bool = False
    memory_limit: int | None = None
    outgrown: bool = False  # it serves on until its successor has loaded
    is_narrowed: bool = False  # it has closed its copy for lone requests

    @property
    def is_wide(self) -> bool:
        return self.process.loaded.lone_threads > 1 and not self.is_narrowed

    @property
    def chores(self) -> int:
        return sum(isinstance(ticket.request, (Fork, KeepWideCopy)) for ticket in self.sent)

    def send(self, ticket: Ticket, request: Request) -> None:
        self.process.send(request, ticket.body)
        if not self.sent:
            self.since = time.monotonic()
        self.sent.append(ticket)

    def has_hung(self, request_seconds: float) -> bool:
        if not self.sent:
            return False
        is_loading = self.sent[0].request == KeepWideCopy(is_wanted=True)
        return time.monotonic() - self.since > (LOAD_SECONDS if is_loading else request_seconds)

    def narrow(self) -> None:
        if self.is_wide:
            self.is_narrowed = True
            self._assign(KeepWideCopy(is_wanted=False))

    def widen(self) -> None:
        self.is_narrowed = False
        self._assign(KeepWideCopy(is_wanted=True))

    async def fork(self) -> WorkerProcess | None:
        """None if it will not, or is so busy that a new process would have loaded by now."""
        forking = asyncio.create_task(self.process.fork(self._assign_narrowed))
        try:
            await asyncio.wait([forking], timeout=self.process.load_seconds)
        except asyncio.CancelledError:
            _abandon(forking)
            raise
        if forking.done():
            return forking.result()
        _abandon(forking)
        return None

    def _assign_narrowed(self, request: Request) -> None:
        self.narrow()  # The wide copy's threads would rule a fork out.
        self._assign(request)

    def _assign(self, request: Request) -> None:
        unheeded = asyncio.get_running_loop().create_future()
        unheeded.cancel()  # So no other worker is given it, should this one die.
        self.send(Ticket(OPERATOR, request, b"", unheeded), request)


def may_fork(spec: ModelSpec) -> bool:
    """A device, a helper process, or whatever a user's code holds open, cannot be shared."""
    is_self_contained = not (spec.gpu or spec.delegates or spec.python or spec.code)
    return is_self_contained and (spec.threads or 1) == 1 and sys.platform == "linux"


def _abandon(forking: asyncio.Task[WorkerProcess | None]) -> None:
    """The request cannot be taken back, and a process that it makes has to be waited for."""

    async def end_it() -> None:
        if process := await forking:
            await process.end()

    _clearing_up.add(task := asyncio.create_task(end_it()))
    task.add_done_callback(_clearing_up.discard)
