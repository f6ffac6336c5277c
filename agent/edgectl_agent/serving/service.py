"""One version of a model: it queues requests, hands them to its workers and counts the answers."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from edgectl_agent.serving.batching import Batching
from edgectl_agent.serving.cores import Cores
from edgectl_agent.serving.errors import OverloadedError, UnavailableError, stopped
from edgectl_agent.serving.pool import Pool
from edgectl_agent.serving.process import Answer, Body, WorkerProcess
from edgectl_agent.serving.queue import OPERATOR, Caller, FairQueue, Ticket
from edgectl_agent.serving.statistics import Statistics
from edgectl_agent.serving.worker import Worker
from edgectl_agent.supervision.children import OutputLog
from edgectl_agent.wire.config import Limits
from edgectl_agent.wire.deployments import Release
from edgectl_agent.wire.errors import EdgectlError
from edgectl_agent.wire.status import ModelState
from edgectl_agent.wire.worker import Batch, Infer, Loaded, Request

_POLL_SECONDS = 0.02
_REVIEW_SECONDS = 0.1
_REVIEWS_BEFORE_GROWING = 2  # One coincidence of two requests is no reason for a process.
_QUICKER_THAN_THE_AGENT = 0.00025  # A worker as quick as this waits for us, and not we for it.
# A worker is sent this much work ahead, so that it need not wait for a busy agent.
_AHEAD_SECONDS, _MOST_AHEAD = 0.02, 32
_OVERDUE_SECONDS = 0.1
# Unless the user fixes it, a queue also takes whoever would be answered as soon as refused.
_LEAST_QUEUE_LENGTH, _REFUSAL_SECONDS = 128, 0.05
_OWN_PROTOCOLS = ("edgectl", "frame")  # of `edgectl predict` and streams, which fit any signature

# Told whether the worker will lead its pool.
StartProcess = Callable[[Release, OutputLog, bool], Awaitable[WorkerProcess]]


class Service:
    def __init__(
        self,
        release: Release,
        limits: Limits,
        cores: Cores,
        start_process: StartProcess,
        on_first_client: Callable[[Service], None],
        first_size: int = 1,
    ) -> None:
        self.release = release
        self.label = f"{release.name} v{release.version}"
        self.statistics = Statistics()
        self.output = OutputLog(self.label)
        self.had_clients = False  # whether it has answered one over the network
        start = partial(start_process, release, self.output)
        self.pool = Pool(self, release.spec, limits, cores, start, first_size)
        self.batching = Batching(self.label, self.pool.another_process)
        self._on_first_client = on_first_client
        self._limits = limits
        self._cores = cores
        self._queue = FairQueue()
        self._queue_length = limits.queue_length or _LEAST_QUEUE_LENGTH
        self._stopped = False
        self._next_review: asyncio.TimerHandle | None = None
        self._reviews_with_backlog = 0

    @property
    def state(self) -> ModelState:
        return self.pool.state

    @property
    def fault(self) -> EdgectlError | None:
        return self.pool.fault

    @property
    def loaded(self) -> Loaded | None:
        return self.pool.loaded

    @property
    def queued(self) -> int:
        """The requests that are not running yet, wherever they wait."""
        queued = len(self._queue)
        for worker in self.pool.workers:
            if worker.sent:
                queued += len(worker.sent) - 1
        return queued

    @property
    def outstanding(self) -> int:
        return len(self._queue) + self.pool.in_flight

    def refuses(self, caller: Caller) -> bool:
        """Whether it has no room for this caller's request, which then counts as refused."""
        is_refused = self._is_full() and self._queue.displaced_by(caller) is None
        if is_refused:
            self.statistics.failed("overloaded")
        return is_refused

    def overloaded(self) -> OverloadedError:
        message = f"{self._queue_length} requests are already waiting for this model."
        return OverloadedError("overloaded", message, "Send fewer.")

    def submit(
        self, request: Request, body: Body = b"", caller: Caller = OPERATOR
    ) -> asyncio.Future[Answer]:
        """Join the queue. Cancelling the result, as a client does by leaving, frees the place."""
        ticket = Ticket(caller, request, body, asyncio.get_running_loop().create_future())
        try:
            self._enqueue(ticket)
        except EdgectlError as refusal:
            ticket.fail(refusal.with_traceback(None))  # Or this frame would keep the body.
        ticket.answer.add_done_callback(partial(self._settled, ticket))
        return ticket.answer

    async def description(self) -> Loaded:
        """The model's inputs and outputs, which are known once a worker has loaded it."""
        while self.loaded is None:
            if self.fault or self._stopped:
                raise UnavailableError(*(self.fault or stopped()).args)
            await asyncio.sleep(_POLL_SECONDS)
        return self.loaded

    async def full_size(self) -> int:
        """How many workers it has, once those that are loading have done so."""
        while self.pool.is_growing:
            await asyncio.sleep(_POLL_SECONDS)
        return len(self.pool.workers)

    async def stop(self, *, drain: bool = True) -> None:
        """End the workers. To `drain` is to answer what has been accepted first."""
        self._stopped = True
        deadline = time.monotonic() + self._limits.request_seconds
        while drain and self.outstanding and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        if self._next_review:
            self._next_review.cancel()
        self._queue.fail_all(stopped())
        await asyncio.gather(self.batching.stop(), self.pool.stop())

    def worker_ready(self, worker: Worker) -> None:
        worker.process.listen(partial(self._answered, worker))
        self._dispatch()
        self._review_soon()

    def worker_lost(self, worker: Worker, fault: EdgectlError) -> bool:
        """Only the first of its requests can have run, and that one is not run again."""
        tickets, is_a_clients_doing = worker.sent, False
        if tickets and tickets[0].batched:
            # Running them one by one is the only way to spare all but the culprit.
            self.batching.give_up()
            is_a_clients_doing = True
        elif len(tickets) == 1 and worker.process.left_unread and not tickets[0].went_unread:
            tickets[0].went_unread = True  # Once, in case reading it is what kills workers.
        elif tickets:
            culprit = tickets.popleft()
            culprit.fail(fault)
            is_a_clients_doing = isinstance(culprit.request, Infer)
        while tickets:
            if not (ticket := tickets.pop()).answer.done():
                self._queue.put_back(ticket)
        self._dispatch()
        return is_a_clients_doing

    def pool_down(self, fault: EdgectlError) -> None:
        self._queue.fail_all(UnavailableError(*fault.args))

    def _is_full(self) -> bool:
        return bool(self._queue) and self.queued >= self._queue_length

    def _enqueue(self, ticket: Ticket) -> None:
        if self._stopped:
            raise stopped()
        if self.pool.is_down and self.fault:
            raise UnavailableError(*self.fault.args)
        if self._is_full():
            if not (displaced := self._queue.displaced_by(ticket.caller)):
                raise self.overloaded()
            self._queue.discard(displaced)
            displaced.fail(self.overloaded())
        self._queue.add(ticket)
        self._dispatch()
        self._review_soon()

    def _settled(self, ticket: Ticket, answer: asyncio.Future[Answer]) -> None:
        if answer.cancelled():
            self._queue.discard(ticket)
        elif (error := answer.exception()) and isinstance(ticket.request, Infer):
            self.statistics.failed("overloaded" if isinstance(error, OverloadedError) else "failed")

    def _dispatch(self) -> None:
        if not (queue := self._queue):
            return
        workers = self.pool.usable()
        for worker in workers:
            if queue and not worker.sent:
                self._feed(worker, len(workers))
        if not queue:
            return
        ahead = min(_AHEAD_SECONDS / (self.statistics.typical_seconds or math.inf), _MOST_AHEAD)
        for worker in workers:
            # Most stay in the queue, as those behind a request that hangs have to wait it out.
            while (
                0 < len(worker.sent) <= ahead
                and len(queue) > len(workers) * len(worker.sent)
                and not _is_overdue(worker)
                and self._feed(worker, len(workers))
            ):
                pass

    def _feed(self, worker: Worker, sharing: int) -> bool:
        """Send it the next request or batch, unless all that waits is another worker's."""
        size = self.batching.size_for(len(self._queue) // sharing) if self.batching.sizes else 1
        tickets: list[Ticket] = []
        while len(tickets) < size and (ticket := self._queue.take(sticky_too=worker.leads)):
            tickets.append(ticket)
        is_batch = len(tickets) == size > 1
        if is_batch:
            worker.process.send(Batch(size))
            self.statistics.batched += size
        for ticket in tickets:
            request, ticket.batched = ticket.request, is_batch
            if isinstance(request, Infer) and self._has_the_cores_to_itself(worker):
                request = replace(request, alone=True)
            worker.send(ticket, request)
        return bool(tickets)

    def _has_the_cores_to_itself(self, worker: Worker) -> bool:
        if not worker.is_wide:
            return False
        others = [each for each in self.pool.workers if each is not worker]
        if others and (self._queue or any(each.sent for each in others)):
            return False
        return self._cores.are_all_free_for(self.pool)

    def _answered(self, worker: Worker, answer: Answer) -> None:
        ticket = worker.sent.popleft()
        worker.since = time.monotonic()
        if not ticket.answer.done():
            ticket.answer.set_result(answer)
        self._dispatch()
        request, reply = ticket.request, answer[0]
        if not isinstance(request, Infer):
            return
        if reply.error:
            self.statistics.failed("invalid" if reply.status < 500 else "failed")
            return
        worker.has_answered = True
        self.statistics.succeeded(reply.seconds, ticket.batched)
        if not self.had_clients and request.protocol not in _OWN_PROTOCOLS:
            self.had_clients = True
            self._on_first_client(self)

    def _review_soon(self) -> None:
        """One timer stands in for a deadline on each request, and an idle model has none."""
        if self._next_review is None:
            self._next_review = asyncio.get_running_loop().call_later(_REVIEW_SECONDS, self._review)

    def _review(self) -> None:
        self._next_review = None
        if self._queue or not self.pool.is_at_rest:
            self._review_soon()
        self.pool.review()
        soon_answered = int(self.statistics.rate_since_last_asked() * _REFUSAL_SECONDS)
        self._queue_length = self._limits.queue_length or max(_LEAST_QUEUE_LENGTH, soon_answered)
        self._dispatch()  # Another model may have left its cores free.
        self._reviews_with_backlog = self._reviews_with_backlog + 1 if self._has_backlog() else 0
        if self._reviews_with_backlog >= _REVIEWS_BEFORE_GROWING and not self._stopped:
            self._add_capacity()

    def _has_backlog(self) -> bool:
        """Whether requests wait for the workers, and not merely for the agent."""
        is_slow = (self.statistics.typical_seconds or 0) > _QUICKER_THAN_THE_AGENT
        return bool(self.queued) and (is_slow or any(map(_is_overdue, self.pool.workers)))

    def _add_capacity(self) -> None:
        pool = self.pool
        pool.grow()
        could_batch = not pool.is_growing and self.queued >= 2 * len(pool.workers)
        if (
            could_batch
            and self.loaded
            and self.batching.is_worth_trying(self.loaded)
            and pool.room()
        ):
            self.batching.start_trial()


def _is_overdue(worker: Worker) -> bool:
    return bool(worker.sent) and time.monotonic() - worker.since > _OVERDUE_SECONDS
