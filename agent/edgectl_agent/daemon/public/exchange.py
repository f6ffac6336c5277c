"""One request on the port, as a route sees it."""

from __future__ import annotations

from dataclasses import dataclass

from aiohttp import web
from aiohttp.http import HttpProcessingError

from edgectl_agent.daemon.agent import Agent
from edgectl_agent.daemon.public import repeats
from edgectl_agent.daemon.public.connections import Connections
from edgectl_agent.daemon.public.replies import HttpReply, error_reply, model_reply
from edgectl_agent.daemon.public.routes import Route, is_plain
from edgectl_agent.serving.errors import OverloadedError
from edgectl_agent.serving.gateway import Call
from edgectl_agent.serving.queue import Caller
from edgectl_agent.serving.service import Service
from edgectl_agent.wire.errors import InputError
from edgectl_agent.wire.worker import Infer


@dataclass(slots=True)
class Exchange:
    agent: Agent
    request: web.BaseRequest
    connections: Connections

    def service(self, name: str, version: str | None) -> Service:
        return self.agent.models.service(name, version)

    def header(self, name: str) -> str | None:
        value = self.request.headers.get(name)
        return value and in_ascii(value)

    async def infer(self, name: str, version: str | None, infer: Infer) -> web.Response:
        request = self.request
        route = Route.of(self.agent, request, name, version, infer)
        self.connections.routes.learn(request, route)
        try:
            reply = await self._answer(route)
        except OverloadedError as refusal:
            self.connections.excuse(request.transport)
            await self.connections.refusals.wait_in_turn(request.content_length or 0)
            reply = error_reply(refusal)
        repeats.take_over(request, self.connections)
        return reply.response()

    async def _answer(self, route: Route) -> HttpReply:
        try:
            call = route.admit(Caller(self.request.remote or ""), self.request.content_length)
        except OverloadedError:
            if is_plain(self.request):  # Or a client that is still sending may miss the reply.
                await self._read_body(None)
            raise
        with call:
            await self._read_body(call)
            self.connections.excuse(self.request.transport)
            return model_reply(call, await call.submit(route.infer))

    async def _read_body(self, call: Call | None) -> None:
        """With no call to take it, it is thrown away."""
        request, content = self.request, self.request.content
        try:
            if not content.is_eof():
                limit = self.agent.config.limits.max_body_bytes
                self.connections.allow(request.transport, request.content_length or limit)
                if call:
                    call.upload.on_dropped = content.set_exception
                await _invite(request)
            while not content.at_eof():
                block = await content.readany()
                if call:
                    call.receive(block)
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            raise InputError("bad_request", "The body was cut short.", "Send it again.") from None


def in_ascii(text: str) -> str:
    """For a worker, with `?` for all else, since a client's text need not be valid Unicode."""
    return text.encode("ascii", "replace").decode()


async def _invite(request: web.BaseRequest) -> None:
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # or aiohttp would take the reply for begun
