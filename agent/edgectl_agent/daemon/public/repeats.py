"""Answers an inference without aiohttp, if only its body differs from an earlier one.

Most clients send the same head again and again. Not parsing it cuts the agent's work for a request,
and makes a refusal nearly free. Anything else goes to aiohttp untouched.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress
from functools import partial

from aiohttp import web

from edgectl_agent.daemon.public.connections import Connections, address_of
from edgectl_agent.daemon.public.refusals import NEW_CONNECTION_SECONDS, PARSED_SECONDS
from edgectl_agent.daemon.public.replies import HttpReply, error_reply, model_reply
from edgectl_agent.daemon.public.routes import Route, is_plain
from edgectl_agent.serving.errors import OverloadedError
from edgectl_agent.serving.gateway import Call
from edgectl_agent.serving.process import Answer
from edgectl_agent.serving.queue import Caller
from edgectl_agent.wire.errors import EdgectlError


def take_over(request: web.BaseRequest, connections: Connections) -> None:
    """For a request that aiohttp is about to answer."""
    is_whole = is_plain(request) and request.content.at_eof() and not request.content.exception()
    # Answers have to go out in order, so not while aiohttp holds a pipelined request.
    if request.transport and is_whole and request.keep_alive and not request.protocol._messages:
        request.transport.set_protocol(Repeats(request.transport, connections, request.protocol))


class Repeats(asyncio.Protocol):
    _route: Route  # of the present request

    def __init__(
        self,
        transport: asyncio.Transport,
        connections: Connections,
        handler: web.RequestHandler | None = None,
    ) -> None:
        """A `handler` that has just served the connection is kept until a repeat comes."""
        self._transport = transport
        self._connections = connections
        self._handler = handler
        self._caller = Caller(address_of(transport))
        self._is_new = handler is None  # so it has had no reply yet
        self._is_congested = False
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
            self._hand_over(data)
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
        known = self._connections.routes.find(data)
        # aiohttp knows how to hold back a client that does not read its answers.
        if not known or self._connections.is_closing or self._transport.get_write_buffer_size():
            return 0
        route, start, size = known
        is_retry = self._refusal and route is self._route and size <= self._size
        self._route = route
        try:
            if not (is_retry and route.refuses(self._caller)):
                self._call, self._refusal = route.admit(self._caller, size), b""
        except OverloadedError as error:
            self._refusal = self._encoded(error_reply(error))
        except EdgectlError:
            return 0
        if self._handler:
            self._connections.dismiss(self._handler)
            self._handler = None
        self._size = self._unread = size
        return start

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
            self._send(self._encoded(reply))

    def _fail(self, error: EdgectlError) -> None:
        self._end_call()
        reply = self._encoded(error_reply(error))
        if isinstance(error, OverloadedError):
            self._refusal = reply
            self._hold_refusal()
        else:
            self._send(reply)

    def _hold_refusal(self) -> None:
        refusals, send = self._connections.refusals, partial(self._send, self._refusal)
        if not self._is_new:
            refusals.on_the_beat(self._size, send)
        elif self._route.agent.config.tls:  # Its handshake was dearer than parsing.
            refusals.in_turn(self._size, send, PARSED_SECONDS)
        else:
            refusals.in_turn(self._size, send, NEW_CONNECTION_SECONDS)

    def _end_call(self) -> None:
        if self._call:
            self._call.close()
        if self._answering:
            self._connections.repeats.discard(self._answering)
        self._call = self._answering = None

    def _encoded(self, reply: HttpReply) -> bytes:
        return reply.encoded(closes=not self._route.keeps_alive)

    def _send(self, reply: bytes) -> None:
        self._owes_a_reply = self._is_new = False
        if self._transport.is_closing():
            return
        self._transport.write(reply)
        self._connections.allow(self._transport, len(reply))
        if not self._route.keeps_alive:
            self._transport.close()
        elif self._following:
            self._hand_over(self._following)

    def _hand_over(self, data: bytes) -> None:
        if not (handler := self._handler):
            handler = self._connections.new_handler(self._transport)
            if self._is_congested:
                handler.pause_writing()
        self._transport.set_protocol(handler)
        self._transport.resume_reading()
        handler.data_received(data)
