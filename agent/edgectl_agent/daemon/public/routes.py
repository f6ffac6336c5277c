"""Remembers where requests went by the bytes of their heads, as the same bytes mean the same."""

from __future__ import annotations

import re
from typing import NamedTuple

from aiohttp import web

from edgectl_agent.daemon import access
from edgectl_agent.daemon.agent import Agent
from edgectl_agent.serving.gateway import Call
from edgectl_agent.serving.queue import Caller
from edgectl_agent.wire.worker import Infer

_MOST_HEADS, _LONGEST_HEAD = 128, 2048
_LARGEST_BODY = 8 << 20  # A larger upload may have to make way, which only aiohttp tells at once.
_LENGTH = re.compile(rb"\r\n[Cc]ontent-[Ll]ength: (\d{1,12})\r")


class Route(NamedTuple):
    """It keeps no more of a request than it takes to answer another like it."""

    agent: Agent
    path: str
    credentials: dict[str, str]
    name: str
    version: str | None
    infer: Infer
    keeps_alive: bool

    @classmethod
    def of(
        cls, agent: Agent, request: web.BaseRequest, name: str, version: str | None, infer: Infer
    ) -> Route:
        credentials = access.credentials_in(request.headers)
        return cls(agent, request.path, credentials, name, version, infer, request.keep_alive)

    def admit(self, caller: Caller, size: int | None) -> Call:
        access.admit(self.agent, self.path, self.credentials)  # The token may be a new one.
        return self.agent.gateway.admit(self.name, self.version, caller, size)

    def refuses(self, caller: Caller) -> bool:
        return self.agent.gateway.refuses(self.name, self.version, caller)


def is_plain(request: web.BaseRequest) -> bool:
    """Whether its length alone tells where it ends."""
    headers = request.headers
    return "Content-Length" in headers and "Expect" not in headers and "Upgrade" not in headers


class KnownRoutes:
    """Heads are found by their hash, so the time that it takes tells nothing of a token in one."""

    def __init__(self) -> None:
        self._routes: dict[bytes, Route] = {}

    def learn(self, request: web.BaseRequest, route: Route) -> None:
        """Its head is taken to be spelt as nearly every client does. Any other is never found."""
        if not is_plain(request) or request.version != (1, 1):
            return
        line = f"{request.method} {request.raw_path} HTTP/1.1".encode(errors="surrogateescape")
        lines = [line, *map(b": ".join, request.raw_headers), b"", b""]
        if head := _head_of(b"\r\n".join(lines)):
            self._routes[head[0]] = route
            if len(self._routes) > _MOST_HEADS:
                del self._routes[next(iter(self._routes))]

    def find(self, data: bytes) -> tuple[Route, int, int] | None:
        """With where the body starts, and its size."""
        head = _head_of(data)
        if head and head[2] <= _LARGEST_BODY and (route := self._routes.get(head[0])):
            return route, head[1], head[2]
        return None


def _head_of(data: bytes) -> tuple[bytes, int, int] | None:
    """The head without its Content-Length's digits, where it ends, and what they say."""
    end = data.find(b"\r\n\r\n", 0, _LONGEST_HEAD) + 4
    if length := _LENGTH.search(data, 0, end):
        before, after = length.span(1)
        return data[:before] + data[after:end], end, int(length[1])
    return None
