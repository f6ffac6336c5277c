"""What the port sends back."""

from __future__ import annotations

from http import HTTPStatus
from typing import NamedTuple

import msgspec
from aiohttp import web

from edgectl_agent.serving.gateway import Call
from edgectl_agent.serving.process import Answer
from edgectl_agent.wire import MODEL_VERSION_HEADER
from edgectl_agent.wire.errors import EdgectlError

_JSON = {"Content-Type": "application/json"}
_ERROR_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}
_STATUS_LINES = {status.value: f"HTTP/1.1 {status.value} {status.phrase}" for status in HTTPStatus}


class HttpReply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes

    def response(self) -> web.Response:
        return web.Response(body=self.body, status=self.status, headers=self.headers)

    def encoded(self, *, closes: bool) -> bytes:
        """As it goes on the wire. No header holds a client's text, so none needs checking."""
        lines = "".join([f"{name}: {value}\r\n" for name, value in self.headers.items()])
        if closes:
            lines += "Connection: close\r\n"
        head = f"{_STATUS_LINES[self.status]}\r\n{lines}Content-Length: {len(self.body)}\r\n\r\n"
        return head.encode() + self.body


def json_response(value: object) -> web.Response:
    return HttpReply(200, _JSON, msgspec.json.encode(value)).response()


def error_reply(error: EdgectlError, status: int | None = None) -> HttpReply:
    status = status or error.http_status
    body = msgspec.json.encode({"error": str(error).encode(errors="replace").decode()})
    return HttpReply(status, _JSON | _ERROR_HEADERS.get(status, {}), body)


def model_reply(call: Call, answer: Answer) -> HttpReply:
    reply, body = answer
    headers = reply.headers or _JSON
    if reply.error:
        _, headers, body = error_reply(EdgectlError(**reply.error), reply.status)
    version = str(call.service.release.version)
    return HttpReply(reply.status, {**headers, MODEL_VERSION_HEADER: version}, body)
