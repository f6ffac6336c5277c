"""The workers of one version: more while requests wait, one when idle, and new for any lost."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Protocol

import psutil

from edgectl_agent.serving.cores import Cores
from edgectl_agent.serving.errors import stopped
from edgectl_agent.serving.process import WorkerProcess, hung
from edgectl_agent.serving.statistics import Statistics
from edgectl_agent.serving.wide_copy import WideCopy
from edgectl_agent.serving.worker import Worker, may_fork
from edgectl_agent.supervision.restarts import Restarts, as_fault
from edgectl_agent.wire.config import Limits
from edgectl_agent.wire.errors import EdgectlError
from edgectl_agent.wire.models import ModelSpec
from edgectl_agent.wire.status import ModelState
from edgectl_agent.wire.worker import Loaded

log = logging.getLogger("serving")

_NO_GROWTH_SECONDS = 60  # after an added worker has failed to load, or memory has run short
_MEMORY_CHECK_SECONDS = 0.25
_MEMORY_HEADROOM = 256 << 20  # for a worker to grow by, and for the rest of the board
_LATE_HINT = "If the model needs longer, raise `request_seconds` in the device's limits."


class Owner(Protocol):
    """What a pool needs from the service in front of it."""

    label: str
    statistics: Statistics

    @property
    def outstanding(self) -> int: ...

    def worker_ready(self, worker: Worker) -> None: ...

    def worker_lost(self, worker: Worker, fault: EdgectlError) -> bool:
        """Settle the requests that it had. Returns whether a client's request was the cause."""

    def pool_down(self, fault: EdgectlError) -> None:
        """There is no worker, and none will come soon."""


class Pool:
    def __init__(
        self,
        owner: Owner,
        spec: ModelSpec,
        limits: Limits,
        cores: Cores,
        start_process: Callable[[bool], Awaitable[WorkerProcess]],
        first_size: int,
    ) -> None:
        """`start_process` is told whether the worker will lead."""
        self.workers: list[Worker] = []  # those that take requests, with the leader first
        self.loaded: Loaded | None = None
        self.fault: EdgectlError | None = None  # why there is no worker
        self.is_down = False
        self._owner = owner
        self._spec = spec
        self._limits = limits
        self._cores = cores
        self._start_process = start_process
        self._first_size = spec.workers or first_size
        self._size = 1
        self._starting: list[bool] = []  # whether each will lead
        self._leaving: list[Worker] = []  # they finish what they were sent
        self._lives: set[asyncio.Task[None]] = set()
        self._restarts = Restarts(owner.label)
        self._wide_copy = WideCopy(limits.idle_worker_seconds, _spare_memory)
        self._pause: asyncio.TimerHandle | None = None
        self._no_growth_until = self._memory_checked = 0.0
        cores.users.append(self)
        self._fill()

    @property
    def state(self) -> ModelState:
        return "restarting" if self.fault else "serving" if self.loaded else "loading"

    @property
    def is_growing(self) -> bool:
        return bool(self._starting)

    @property
    def in_flight(self) -> int:
        return sum(len(worker.sent) for worker in (*self.workers, *self._leaving))

    @property
    def is_at_rest(self) -> bool:
        """If so, `review` has nothing to do until the next request."""
        if self._wide_copy.awaits_calm(self.workers):
            return False
        return self._size <= (self._spec.workers or 1) and not (self._leaving or self.in_flight)

    @property
    def cores_wanted(self) -> int:
        return min(self._owner.outstanding, self._most()) * (self._spec.threads or 1)

    def usable(self) -> list[Worker]:
        """Those that fit in its share of the cores. All do if the user has fixed their number."""
        if len(self.workers) < 2 or self._spec.workers:
            return self.workers
        return self.workers[: self._allowed()]

    def memory_bytes(self) -> int | None:
        """What they share counts once."""
        if not self.workers:
            return None
        first, *others = (worker.process for worker in self.workers)
        return (first.memory_bytes() or 0) + sum(each.unshared_bytes() for each in others) or None

    def room(self) -> int:
        """How many more workers the memory holds, with room left over to deploy a new version."""
        size = self.workers[0].process.memory_bytes() if self.workers else None
        return max(0, _spare_memory() // size - 1 - len(self._starting)) if size else 0

    def grow(self) -> None:
        """Requests are waiting, so add what workers the cores and the memory allow."""
        if time.monotonic() >= self._no_growth_until:
            self._grow_to(self._spec.workers or self._allowed())

    async def another_process(self) -> WorkerProcess:
        """Forked where it can be, which takes milliseconds and little memory."""
        are_sound = self.workers and not any(worker.outgrown for worker in self.workers)
        if are_sound and may_fork(self._spec) and (forked := await self.workers[0].fork()):
            return forked
        return await self._start_process(False)

    def replace_workers(self) -> None:
        """Each serves on until its successor has loaded."""
        for worker in self.workers:
            worker.outgrown = True
        self._fill()

    def review(self) -> None:
        """End the workers that have hung, have outgrown their memory or are no longer needed."""
        now = time.monotonic()
        for worker in (*self.workers, *self._leaving):
            if worker.has_hung(self._limits.request_seconds):
                self._lose(worker, hung(self._limits.request_seconds, _LATE_HINT))
            elif worker in self._leaving:
                self._retire(worker)
        for worker in self.workers[1:]:
            if not worker.sent and now - worker.since > self._limits.idle_worker_seconds:
                self._shrink(worker)
        if now - self._memory_checked > _MEMORY_CHECK_SECONDS:
            self._memory_checked = now
            self._check_memory()
        requests = self._owner.outstanding - sum(worker.chores for worker in self.workers)
        self._wide_copy.note(requests, self._owner.statistics.outcomes["ok"])
        if self.workers and not self._starting:
            self._wide_copy.review(self.workers[0], has_company=len(self.workers) > 1)

    async def stop(self) -> None:
        self._size = 0
        if self in self._cores.users:
            self._cores.users.remove(self)
        if self._pause:
            self._pause.cancel()
        for life in self._lives:
            life.cancel()
        await asyncio.gather(*self._lives, return_exceptions=True)

    def _most(self) -> int:
        """A GPU or a delegate is one device, and a board's own runtime takes every core itself."""
        spec = self._spec
        if spec.workers:
            return spec.workers
        is_on_cpu = self.loaded and not (self.loaded.ran_on.startswith("gpu") or spec.delegates)
        if not is_on_cpu or spec.gpu or (spec.python and not spec.threads):
            return 1
        return max(1, self._cores.total() // (spec.threads or 1))

    def _allowed(self) -> int:
        return max(1, self._cores.share(self) // (self._spec.threads or 1))

    def _grow_to(self, size: int) -> None:
        if size > self._size:
            self._size += min(size - self._size, self.room())
            self._fill()

    def _shrink(self, worker: Worker) -> None:
        if self._size > (self._spec.workers or 1) and not worker.outgrown:
            self._size -= 1
            self._retire(worker)

    def _fill(self) -> None:
        sound = [worker.leads for worker in self.workers if not worker.outgrown]
        while not self._pause and len(sound) + len(self._starting) < self._size:
            if self._starting and not self.workers:  # The first shows whether the model loads.
                return
            leads = not any(sound + self._starting)
            self._starting.append(leads)
            self._lives.add(life := asyncio.create_task(self._live(leads)))
            life.add_done_callback(self._lives.discard)

    async def _live(self, leads: bool) -> None:
        try:
            try:
                starting = self._start_process(True) if leads else self.another_process()
                worker = Worker(await starting, leads)
            finally:
                self._starting.remove(leads)
        except Exception as failure:
            self._did_not_load(as_fault(failure))
            return
        try:
            self._adopt(worker)
            await asyncio.shield(worker.process.closed)
            if worker in (*self.workers, *self._leaving):  # So it was not we who ended it.
                self._forget(worker)
                self._leaving.append(worker)  # Its requests are in flight until they are settled.
                self._lose(worker, await worker.process.cause_of_death())
        finally:
            self._forget(worker)
            for ticket in worker.sent:
                ticket.fail(stopped())
            await worker.process.end()

    def _adopt(self, worker: Worker) -> None:
        pid, loaded, is_first = worker.process.pid, worker.process.loaded, self.loaded is None
        log.info("%s: loaded by process %d, on %s", self._owner.label, pid, loaded.ran_on)
        for old in self.workers:
            if old.outgrown and old.leads == worker.leads:
                self._retire(old)
                break
        self.workers.insert(0 if worker.leads else len(self.workers), worker)
        self.fault = None
        if worker.leads:
            self.loaded = loaded
        if is_first:
            self._grow_to(min(self._first_size, self._most()))
        self._fill()
        self._owner.worker_ready(worker)

    def _retire(self, worker: Worker) -> None:
        """End it once it has answered what it was sent."""
        self._forget(worker)
        if worker.sent:
            self._leaving.append(worker)
        else:
            worker.process.kill()

    def _forget(self, worker: Worker) -> None:
        self.workers = [each for each in self.workers if each is not worker]
        self._leaving = [each for each in self._leaving if each is not worker]

    def _lose(self, worker: Worker, fault: EdgectlError) -> None:
        self._forget(worker)
        worker.process.kill()
        # If a request was the cause, the model works for others, and a pause would punish those.
        is_to_blame = not self._owner.worker_lost(worker, fault)
        lived = time.monotonic() - worker.born
        self._restart(fault, self._restarts.pause_after(fault, lived, is_to_blame=is_to_blame))

    def _did_not_load(self, fault: EdgectlError) -> None:
        outgrown = [worker for worker in self.workers if worker.outgrown]
        if outgrown:  # Perhaps there was no room for two.
            self._retire(outgrown[0])
            self._fill()
        elif self.workers:
            log.warning("%s: a further worker did not load. %s", self._owner.label, fault.message)
            self._size -= 1
            self._no_growth_until = time.monotonic() + _NO_GROWTH_SECONDS
            self.workers[0].leads |= not any(self._starting)
            self._owner.worker_ready(self.workers[0])
        else:
            self._restart(fault, self._restarts.pause_after(fault, lived=0), never_loaded=True)

    def _restart(self, fault: EdgectlError, delay: float, never_loaded: bool = False) -> None:
        self._owner.statistics.crashes += 1
        if self._pause:
            self._pause.cancel()
        self._pause = asyncio.get_running_loop().call_later(delay, self._resume)
        if not self.workers:
            self.fault = fault
            # Requests wait out a short pause, but hear at once of a long one or of a failed load.
            self.is_down = never_loaded or delay > 1
            if self.is_down:
                self._owner.pool_down(fault)

    def _resume(self) -> None:
        self._pause, self.is_down = None, False
        self._fill()

    def _check_memory(self) -> None:
        for worker in self.workers:
            if worker.outgrown or not worker.has_answered:
                continue
            size = worker.process.memory_bytes() or 0
            worker.memory_limit = worker.memory_limit or 2 * size + _MEMORY_HEADROOM
            if size > (self._limits.worker_memory_bytes or worker.memory_limit):
                log.warning(
                    "%s: replacing a worker that holds %d MiB", self._owner.label, size >> 20
                )
                self._owner.statistics.replacements += 1
                worker.outgrown = True
                self._fill()
        if len(self.workers) > 1 and _spare_memory() < 0:
            self._no_growth_until = time.monotonic() + _NO_GROWTH_SECONDS
            self._shrink(self.workers[-1])


def _spare_memory() -> int:
    return psutil.virtual_memory().available - _MEMORY_HEADROOM
