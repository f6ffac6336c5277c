"""The port's connections, and how long each may keep us waiting."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.http import HttpProcessingError

from edgectl_agent.daemon.public.refusals import Refusals
from edgectl_agent.daemon.public.routes import KnownRoutes
from edgectl_agent.serving.errors import OverloadedError
from edgectl_agent.serving.process import Answer

MAX_CONNECTIONS = 1024
_SLOWEST_BYTES_PER_SECOND = 16 << 10
_NEVER_SECONDS = 1e9

log = logging.getLogger("http")
# A client that does not speak HTTP, or whose upload is dropped, is told so, and is not logged.
_TOLD = (HttpProcessingError, OverloadedError)
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], _TOLD)))


def address_of(client: asyncio.Transport) -> str:
    """Empty for one that has already left."""
    return str((client.get_extra_info("peername") or [""])[0])


class Connections(web.Server):
    """A connection has a deadline whenever it is the client's turn: to ask, to send or to read.

    It has one of aiohttp's handlers only while it needs one, as those of a crowd take megabytes.
    """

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
        self.routes = KnownRoutes()
        self._patience = patience
        self._open: set[asyncio.Transport] = set()
        self._handled: dict[web.RequestHandler, asyncio.Transport] = {}
        self._deadlines: dict[asyncio.Transport, float] = {}
        self._sweeping = False

    def opened(self, client: asyncio.Transport) -> None:
        self._open.add(client)
        self.allow(client)
        if len(self._open) > MAX_CONNECTIONS:
            # The one that has kept us waiting longest, so that idlers cannot lock others out.
            self._drop(min(self._deadlines, key=self._deadlines.__getitem__))
        if not self._sweeping:
            self._sweep()

    def closed(self, client: asyncio.Transport) -> None:
        self._open.discard(client)
        self.excuse(client)

    def new_handler(self, client: asyncio.Transport) -> web.RequestHandler:
        self._handled[handler := self()] = client
        handler.connection_made(client)
        return handler

    def dismiss(self, handler: web.RequestHandler) -> None:
        """End one that has nothing more to do, and leave its connection open."""
        self._handled.pop(handler, None)
        handler.transport = None
        handler.connection_lost(None)

    def patience_for(self, size: int) -> float:
        return self._patience + size / _SLOWEST_BYTES_PER_SECOND

    def allow(self, client: asyncio.Transport | None, size: int = 0) -> None:
        """Start the client's turn, in which it has `size` bytes to move. None is one that left."""
        if client in self._open:
            self._deadlines[client] = time.monotonic() + self.patience_for(size)

    def excuse(self, client: asyncio.Transport | None) -> None:
        """The client now waits for us."""
        if client:
            self._deadlines.pop(client, None)

    async def close(self, seconds: float) -> None:
        """Requests that are under way have that long to finish."""
        self.is_closing = True
        if self.repeats:
            await asyncio.wait(self.repeats, timeout=seconds)
        self.pre_shutdown()
        await self.shutdown(seconds)
        for client in list(self._open):
            client.close()

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        if client := self._handled.pop(handler, None):
            self.closed(client)

    def _sweep(self) -> None:
        now = time.monotonic()
        for client in [client for client, deadline in self._deadlines.items() if deadline < now]:
            self._drop(client)
        self._sweeping = bool(self._open)
        if self._sweeping:
            asyncio.get_running_loop().call_later(self._patience / 8, self._sweep)

    def _drop(self, client: asyncio.Transport) -> None:
        self.closed(client)
        client.abort()
