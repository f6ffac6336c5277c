"""HTTP and gRPC share the port, and a connection's first bytes tell which it speaks."""

from __future__ import annotations

import asyncio
from collections import deque
from typing import TYPE_CHECKING, cast

from edgectl_agent.daemon.agent import Agent
from edgectl_agent.daemon.public.connections import Connections
from edgectl_agent.daemon.public.repeats import Repeats

if TYPE_CHECKING:
    from edgectl_agent.daemon.public.grpc.server import GrpcServer

_HTTP2 = b"PRI * HTTP/2.0"
_AT_A_TIME = 16


class Door:
    def __init__(self, agent: Agent, connections: Connections) -> None:
        self._agent = agent
        self._connections = connections
        self._grpc: GrpcServer | None = None
        self._waiting: deque[_Arrival] = deque()

    def arrival(self) -> asyncio.Protocol:
        return _Arrival(self, self._connections)

    def let_in(self, arrival: _Arrival) -> None:
        """A crowd enters a few at a time, so that the rest find their route known by then."""
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._let_some_in)
        self._waiting.append(arrival)

    def grpc(self) -> GrpcServer:
        if self._grpc is None:
            # Only now, so that an agent with no gRPC clients is spared the memory.
            from edgectl_agent.daemon.public.grpc.server import GrpcServer

            self._grpc = GrpcServer(self._agent, self._connections)
        return self._grpc

    async def close(self, seconds: float) -> None:
        """Requests that are under way have that long to finish."""
        if self._grpc:
            await self._grpc.close(seconds)
        await self._connections.close(seconds)

    def _let_some_in(self) -> None:
        entering = [self._waiting.popleft() for _ in range(min(len(self._waiting), _AT_A_TIME))]
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._let_some_in)
        for arrival in entering:
            arrival.enter()


class _Arrival(asyncio.Protocol):
    def __init__(self, door: Door, connections: Connections) -> None:
        self._door = door
        self._connections = connections
        self._received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._connections.opened(self._transport)

    def data_received(self, data: bytes) -> None:
        if not _HTTP2.startswith(self._received):  # So it is waiting to be let in.
            self._transport.pause_reading()
        elif not _HTTP2.startswith(self._received + data):
            self._door.let_in(self)
        self._received += data

    def enter(self) -> None:
        if self._transport.is_closing():
            return
        protocol: asyncio.Protocol
        if self._received.startswith(_HTTP2):
            protocol = self._door.grpc().connection(self._transport)
        else:
            protocol = Repeats(self._transport, self._connections)
        self._transport.set_protocol(protocol)
        self._transport.resume_reading()
        protocol.data_received(self._received)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.closed(self._transport)
