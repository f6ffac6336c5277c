"""The requests that wait for one model. Callers take turns, however many each has sent."""

from __future__ import annotations

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from edgectl_agent.serving.process import Answer, Body
from edgectl_agent.wire.errors import EdgectlError
from edgectl_agent.wire.worker import Request


class Caller(NamedTuple):
    """Whoever gets a turn of their own: a client's address, a stream, or the operator."""

    name: str
    sticky: bool = False  # it keeps state in a worker, so all its requests go to the same one


OPERATOR = Caller("edgectl")


@dataclass(slots=True, eq=False)
class Ticket:
    caller: Caller
    request: Request
    body: Body
    answer: asyncio.Future[Answer]
    batched: bool = False
    went_unread: bool = False  # a worker has died without reading it

    def fail(self, error: EdgectlError) -> None:
        if not self.answer.done():
            self.answer.set_exception(error)


class FairQueue:
    def __init__(self) -> None:
        self._lanes: dict[Caller, deque[Ticket]] = {}  # whose turn is next comes first
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def add(self, ticket: Ticket) -> None:
        self._lanes.setdefault(ticket.caller, deque()).append(ticket)
        self._length += 1

    def put_back(self, ticket: Ticket) -> None:
        """At the very front, as it has had its turn already."""
        lane = self._lanes.pop(ticket.caller, deque())
        lane.appendleft(ticket)
        self._lanes = {ticket.caller: lane, **self._lanes}
        self._length += 1

    def take(self, sticky_too: bool = True) -> Ticket | None:
        for caller in self._lanes:
            if sticky_too or not caller.sticky:
                lane = self._lanes.pop(caller)
                ticket = lane.popleft()
                if lane:
                    self._lanes[caller] = lane
                self._length -= 1
                return ticket
        return None

    def discard(self, ticket: Ticket) -> None:
        with suppress(KeyError, ValueError):
            self._lanes[ticket.caller].remove(ticket)
            self._length -= 1
            if not self._lanes[ticket.caller]:
                del self._lanes[ticket.caller]

    def displaced_by(self, caller: Caller) -> Ticket | None:
        """Who gives way in a full queue: the newest of whoever has far more than this caller."""
        own = len(self._lanes.get(caller, ()))
        if 2 * own >= self._length:  # Nobody can have more, and a flood asks this very often.
            return None
        longest = max(self._lanes.values(), key=len)
        return longest[-1] if len(longest) > own + 1 else None

    def fail_all(self, error: EdgectlError) -> None:
        while ticket := self.take():
            ticket.fail(error)
