"""The port's connections, and how long each may keep us waiting."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.http import HttpProcessingError

from edgectl_agent.daemon.public.refusals import Refusals
from edgectl_agent.serving.errors import OverloadedError
from edgectl_agent.serving.process import Answer

MAX_CONNECTIONS = 1024
_SLOWEST_BYTES_PER_SECOND = 16 << 10
_NEVER_SECONDS = 1e9

log = logging.getLogger("http")
# A client that does not speak HTTP, or whose upload is dropped, is told so, and is not logged.
_TOLD = (HttpProcessingError, OverloadedError)
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], _TOLD)))


class Connections(web.Server):
    """A connection has a deadline whenever it is the client's turn: to ask, to send or to read."""

    def __init__(
        self, answer: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]], patience: float
    ) -> None:
        super().__init__(
            answer,
            handler_cancellation=True,
            auto_decompress=False,  # That is for a worker, where a bomb can cost only the worker.
            keepalive_timeout=_NEVER_SECONDS,  # aiohttp does not see repeats, so we keep the time.
            access_log=None,
            logger=log,
        )
        self.is_closing = False
        self.repeats: set[asyncio.Future[Answer]] = set()  # that aiohttp does not know of
        self.refusals = Refusals()
        self._patience = patience
        self._transports: dict[web.RequestHandler, asyncio.Transport] = {}
        self._deadlines: dict[web.RequestHandler, float] = {}
        self._sweeping = False

    def patience_for(self, size: int) -> float:
        return self._patience + size / _SLOWEST_BYTES_PER_SECOND

    def allow(self, client: web.RequestHandler, size: int = 0) -> None:
        """Start the client's turn, in which it has `size` bytes to move."""
        if client in self._transports:
            self._deadlines[client] = time.monotonic() + self.patience_for(size)

    def excuse(self, client: web.RequestHandler) -> None:
        """The client now waits for us."""
        self._deadlines.pop(client, None)

    async def close(self, seconds: float) -> None:
        """Requests that are under way have that long to finish."""
        self.is_closing = True
        if self.repeats:
            await asyncio.wait(self.repeats, timeout=seconds)
        self.pre_shutdown()
        await self.shutdown(seconds)

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._transports[handler] = transport
        self.allow(handler)
        if len(self._transports) > MAX_CONNECTIONS:
            # The one that has kept us waiting longest, so that idlers cannot lock others out.
            self._drop(min(self._deadlines, key=self._deadlines.__getitem__))
        if not self._sweeping:
            self._sweep()

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        self._transports.pop(handler, None)
        self.excuse(handler)

    def _sweep(self) -> None:
        now = time.monotonic()
        for client in [client for client, deadline in self._deadlines.items() if deadline < now]:
            self._drop(client)
        self._sweeping = bool(self._transports)
        if self._sweeping:
            asyncio.get_running_loop().call_later(self._patience / 8, self._sweep)

    def _drop(self, client: web.RequestHandler) -> None:
        self.excuse(client)
        self._transports.pop(client).abort()
