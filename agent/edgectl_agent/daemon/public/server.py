"""Opens the port, and takes each request from the door to its route and back."""

from __future__ import annotations

import asyncio
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from aiohttp import web

from edgectl_agent.daemon import access
from edgectl_agent.daemon.agent import Agent
from edgectl_agent.daemon.public import events, kserve, tf_serving
from edgectl_agent.daemon.public.connections import Connections
from edgectl_agent.daemon.public.door import Door
from edgectl_agent.daemon.public.exchange import Exchange, in_ascii
from edgectl_agent.daemon.public.replies import error_reply, json_response
from edgectl_agent.serving.errors import WrongMethodError
from edgectl_agent.telemetry import exposition
from edgectl_agent.wire import layout
from edgectl_agent.wire.errors import EdgectlError, InputError, NotFoundError
from edgectl_agent.wire.worker import Infer

_BACKLOG = 1024
_SHUTDOWN_SECONDS = 5

Route = Callable[..., Awaitable[web.Response]]

_CLIENT = Path(__file__).parents[2] / "client.py"


@asynccontextmanager
async def public_server(agent: Agent) -> AsyncIterator[str]:
    """Serve while the block lasts, which is given the URL as it is seen on the board."""
    limits = agent.config.limits

    async def answer(request: web.BaseRequest) -> web.StreamResponse:
        exchange = Exchange(agent, request, connections)
        try:
            access.admit(agent, request.path, request.headers)
            response = await dispatch(exchange)
        except EdgectlError as error:
            response = error_reply(error).response()
        connections.allow(request.transport, response.content_length or 0)
        return response

    connections = Connections(answer, limits.client_seconds)
    door = Door(agent, connections)
    tls = agent.identity.context
    listener = _listen(agent)
    server = await asyncio.get_running_loop().create_server(
        door.arrival,
        sock=listener,
        backlog=_BACKLOG,
        ssl=tls,
        ssl_handshake_timeout=limits.client_seconds if tls else None,
    )
    try:
        yield _url(listener, secure=tls is not None)
    finally:
        server.close()
        await door.close(_SHUTDOWN_SECONDS)


def _listen(agent: Agent) -> socket.socket:
    """Any free port means the last one if it is still free, so that URLs outlast a restart."""
    address, port = agent.config.address, agent.config.port
    last_port = agent.state / layout.LAST_PORT
    if port == 0:
        with suppress(OSError, ValueError):
            return _bound(address, int(last_port.read_text()))
    try:
        listener = _bound(address, port)
    except OSError as error:
        raise EdgectlError(
            "port_unavailable",
            f"The agent cannot listen on {address}:{port}: {str(error.strerror).split(' (')[0]}.",
            "Choose another with `edgectl deploy agent --listen ADDRESS:PORT`.",
        ) from None
    if port == 0:
        with suppress(OSError):
            last_port.write_text(str(listener.getsockname()[1]))
    return listener


def _bound(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return socket.create_server((address, port), family=family, dualstack_ipv6=address == "::")


def _url(listener: socket.socket, secure: bool) -> str:
    address, port = listener.getsockname()[:2]
    if address in ("0.0.0.0", "::"):
        address = "127.0.0.1"
    host = f"[{address}]" if ":" in address else address
    return f"{'https' if secure else 'http'}://{host}:{port}"


async def _predict(exchange: Exchange, name: str) -> web.Response:
    options = {key: in_ascii(value) for key, value in exchange.request.query.items()}
    request = Infer(
        "picture",
        content_encoding=exchange.header("Content-Encoding"),
        frame_shape=options.pop("shape", None),
        channel_order=options.pop("channel_order", None),
    )
    if options:
        message = f"There is no option {next(iter(options))[:40]!r}."
        raise InputError("bad_request", message, "Only raw pixels take any: shape, channel_order.")
    return await exchange.infer(name, None, request)


async def _alive(exchange: Exchange) -> web.Response:
    return json_response({"live": True})


async def _metrics(exchange: Exchange) -> web.Response:
    body = exposition.render(exchange.agent.families())
    return web.Response(body=body, headers={"Content-Type": exposition.CONTENT_TYPE})


async def _client(exchange: Exchange) -> web.Response:
    return web.Response(text=_CLIENT.read_text(), content_type="text/x-python")


_MODEL = r"models/([^/:]+)(?:/(?:versions|labels)/([^/:]+))?"
_TABLE: list[tuple[str, str, Route]] = [
    ("POST", rf"/v1/{_MODEL}:predict", tf_serving.predict),
    ("POST", rf"/v2/{_MODEL}/infer", kserve.infer),
    ("POST", r"/predict/([^/]+)", _predict),
    ("POST", rf"/v1/projects/[^/]+/{_MODEL}:predict", tf_serving.predict_for_cloud_ml),
    ("GET", r"/healthz|/v2/health/live", _alive),
    ("GET", r"/metrics", _metrics),
    ("GET", r"/streams/([^/]+)/events", events.page),
    ("GET", r"/edgectl_client\.py", _client),
    ("GET", rf"/v1/{_MODEL}/?", tf_serving.status),
    ("GET", rf"/v1/{_MODEL}/metadata", tf_serving.metadata),
    ("POST", rf"/v1/{_MODEL}:(?:classify|regress)", tf_serving.needs_examples),
    ("GET", r"/v2/?", kserve.server_metadata),
    ("GET", r"/v2/health/ready", kserve.server_ready),
    ("GET", rf"/v2/{_MODEL}/?", kserve.model_metadata),
    ("GET", rf"/v2/{_MODEL}/ready", kserve.model_ready),
    ("GET", rf"/v2/{_MODEL}/config", kserve.model_config),
    ("GET", rf"/v2/{_MODEL}/stats", kserve.model_statistics),
    ("POST", r"/v2/repository/index", kserve.repository_index),
    ("POST", r"/v2/repository/models/.+", kserve.change_repository),
]
_ROUTES = [(method, re.compile(pattern).fullmatch, route) for method, pattern, route in _TABLE]


def dispatch(exchange: Exchange) -> Awaitable[web.Response]:
    path, asked = exchange.request.path, exchange.request.method
    for method, matches, route in _ROUTES:
        if match := matches(path):
            if asked == method or (asked, method) == ("HEAD", "GET"):
                return route(exchange, *match.groups())
            raise WrongMethodError("wrong_method", f"{asked} does not work here.", f"Use {method}.")
    raise NotFoundError(
        "no_such_route",
        f"There is nothing at {path[:200]!r}.",
        "Models answer at /predict/NAME, /v1/models/NAME:predict and /v2/models/NAME/infer.",
    )
