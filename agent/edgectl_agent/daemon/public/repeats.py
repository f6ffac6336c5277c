"""Answers a connection's next inference without aiohttp, if only its body differs from the last.

Most clients send the same head again and again, and the same bytes mean the same. Not parsing them
cuts the agent's work for a request, and makes a refusal nearly free. Anything else goes back to
aiohttp untouched.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress
from functools import partial

from aiohttp import web

from edgectl_agent.daemon import access
from edgectl_agent.daemon.agent import Agent
from edgectl_agent.daemon.public.connections import Connections
from edgectl_agent.daemon.public.replies import error_reply, model_reply
from edgectl_agent.serving.errors import OverloadedError
from edgectl_agent.serving.gateway import Call
from edgectl_agent.serving.process import Answer
from edgectl_agent.serving.queue import Caller
from edgectl_agent.wire.errors import EdgectlError
from edgectl_agent.wire.worker import Infer

_MOST_DIGITS = 12


class Route:
    """Where a request goes, and so its repeats. It keeps no more of the request than they need."""

    __slots__ = ("_agent", "_credentials", "_path", "_target", "infer")

    def __init__(
        self, agent: Agent, request: web.BaseRequest, name: str, version: str | None, infer: Infer
    ) -> None:
        self.infer = infer
        self._agent = agent
        self._path = request.path
        self._credentials = access.credentials_in(request.headers)
        self._target = name, version, Caller(request.remote or "")

    def admit(self, size: int | None) -> Call:
        access.admit(self._agent, self._path, self._credentials)  # The token may be a new one.
        return self._agent.gateway.admit(*self._target, size)

    def refuses(self) -> bool:
        return self._agent.gateway.refuses(*self._target)


def can_follow(request: web.BaseRequest) -> bool:
    """Whether its connection stays open, and its length alone tells where the next one starts."""
    headers = request.headers
    is_plain = "Content-Length" in headers and "Expect" not in headers and "Upgrade" not in headers
    return is_plain and request.keep_alive


def take_over(request: web.BaseRequest, route: Route, connections: Connections) -> None:
    """For a request that aiohttp is about to answer."""
    is_whole = request.content.at_eof() and not request.content.exception()
    # Answers have to go out in order, so not while aiohttp holds a pipelined request.
    if request.transport and is_whole and can_follow(request) and not request.protocol._messages:
        repeats = _Repeats(request.transport, request, route, connections)
        request.transport.set_protocol(repeats)


class _Repeats(asyncio.Protocol):
    def __init__(
        self,
        transport: asyncio.Transport,
        request: web.BaseRequest,
        route: Route,
        connections: Connections,
    ) -> None:
        self._transport = transport
        self._handler: web.RequestHandler | None = request.protocol  # until a repeat has come
        self._is_congested = False
        self._route = route
        self._connections = connections
        self._before_length, self._after_length = _head_around_length(request)
        self._size = self._unread = 0  # of the present request's body
        self._call: Call | None = None  # None while a refused body is thrown away
        self._refusal = b""  # the reply to the last request, if that was refused
        self._owes_a_reply = False
        self._answering: asyncio.Future[Answer] | None = None
        self._following = b""  # what a client that pipelines has sent meanwhile

    def data_received(self, data: bytes) -> None:
        if self._owes_a_reply:
            self._following += data
            self._transport.pause_reading()
            return
        start = 0
        if not self._unread and not (start := self._begin(data)):
            self._hand_back(data)
            return
        end = start + self._unread
        block, self._following = memoryview(data)[start:end], data[end:]
        self._unread -= len(block)
        if self._call:
            with suppress(OverloadedError):  # It is raised again when the call is submitted.
                self._call.receive(block)
        if self._unread:
            if start:
                self._connections.allow(self._transport, self._size)
            return
        self._owes_a_reply = True
        self._connections.excuse(self._transport)
        if self._call:
            self._submit(self._call)
        else:
            self._hold_refusal()

    def pause_writing(self) -> None:
        self._is_congested = True
        if self._handler:
            self._handler.pause_writing()

    def resume_writing(self) -> None:
        self._is_congested = False
        if self._handler:
            self._handler.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._answering:
            self._answering.cancel()
        self._end_call()
        self._connections.closed(self._transport)
        if self._handler:
            self._handler.connection_lost(exc)

    def _begin(self, data: bytes) -> int:
        """Admit or refuse a repeat, and return where its body starts. For anything else, 0."""
        at = len(self._before_length)
        digits = data[at : at + _MOST_DIGITS].partition(b"\r")[0]
        is_repeat = (
            data.startswith(self._before_length)
            and digits.isdigit()
            and data.startswith(self._after_length, at + len(digits))
        )
        # aiohttp knows how to hold back a client that does not read its answers.
        if not is_repeat or self._connections.is_closing or self._transport.get_write_buffer_size():
            return 0
        size = int(digits)
        try:
            if not (self._refusal and size <= self._size and self._route.refuses()):
                self._call, self._refusal = self._route.admit(size), b""
        except OverloadedError as error:
            self._refusal = error_reply(error).encoded()
        except EdgectlError:
            return 0
        if self._handler:
            self._connections.dismiss(self._handler)
            self._handler = None
        self._size = self._unread = size
        return at + len(digits) + len(self._after_length)

    def _submit(self, call: Call) -> None:
        try:
            self._answering = call.submit(self._route.infer)
        except EdgectlError as error:
            self._fail(error)
        else:
            self._answering.add_done_callback(partial(self._answered, call))
            self._connections.repeats.add(self._answering)

    def _answered(self, call: Call, answer: asyncio.Future[Answer]) -> None:
        if answer.cancelled():
            return
        try:
            reply = model_reply(call, answer.result())
        except EdgectlError as error:
            self._fail(error)
        else:
            self._end_call()
            self._send(reply.encoded())

    def _fail(self, error: EdgectlError) -> None:
        self._end_call()
        if isinstance(error, OverloadedError):
            self._refusal = error_reply(error).encoded()
            self._hold_refusal()
        else:
            self._send(error_reply(error).encoded())

    def _hold_refusal(self) -> None:
        self._connections.refusals.on_the_beat(self._size, partial(self._send, self._refusal))

    def _end_call(self) -> None:
        if self._call:
            self._call.close()
        if self._answering:
            self._connections.repeats.discard(self._answering)
        self._call = self._answering = None

    def _send(self, reply: bytes) -> None:
        self._owes_a_reply = False
        if not self._transport.is_closing():
            self._transport.write(reply)
            self._connections.allow(self._transport, len(reply))
            if self._following:
                self._hand_back(self._following)

    def _hand_back(self, data: bytes) -> None:
        if not (handler := self._handler):
            handler = self._connections.new_handler(self._transport)
            if self._is_congested:
                handler.pause_writing()
        self._transport.set_protocol(handler)
        self._transport.resume_reading()
        handler.data_received(data)


def _head_around_length(request: web.BaseRequest) -> tuple[bytes, bytes]:
    """Its head as nearly every client spells it, before and after the Content-Length's digits."""
    line = f"{request.method} {request.raw_path} HTTP/1.1".encode(errors="surrogateescape")
    lines = [line, *map(b": ".join, request.raw_headers), b"", b""]
    at = [name.lower() for name, _ in request.raw_headers].index(b"content-length")
    before = b"\r\n".join([*lines[: at + 1], request.raw_headers[at][0] + b": "])
    return before, b"\r\n".join([b"", *lines[at + 2 :]])
