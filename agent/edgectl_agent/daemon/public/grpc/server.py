"""Takes each call from its connection to its method and back."""

from __future__ import annotations

import asyncio
import logging
import weakref
from collections.abc import Awaitable, Callable
from functools import partial

from edgectl_agent.daemon import access
from edgectl_agent.daemon.agent import Agent
from edgectl_agent.daemon.public import descriptions
from edgectl_agent.daemon.public.connections import MAX_CONNECTIONS, Connections
from edgectl_agent.daemon.public.grpc.calls import Call
from edgectl_agent.daemon.public.grpc.http2 import Connection, Stream
from edgectl_agent.daemon.public.grpc.inference import Inference
from edgectl_agent.serving.errors import OverloadedError, UnavailableError, UnimplementedError
from edgectl_agent.wire import grpc_messages as messages
from edgectl_agent.wire.errors import EdgectlError, NotFoundError

log = logging.getLogger("grpc")

# A connection with a call open is never closed to make room, so some are left for HTTP.
MAX_CALLS = MAX_CONNECTIONS * 3 // 4

_SERVICE = "/inference.GRPCInferenceService/"

_Method = Callable[[Call], Awaitable[None]]
_Question = Callable[[Agent, Call], Awaitable[bytes]]


class GrpcServer:
    def __init__(self, agent: Agent, connections: Connections) -> None:
        self._agent = agent
        self._connections = connections
        self._inference = Inference(agent, connections.refusals)
        self._open: weakref.WeakSet[Connection] = weakref.WeakSet()
        self._calls: set[Call] = set()
        self._is_closing = False
        methods: dict[str, _Method] = {
            "ModelInfer": self._inference.infer,
            "ModelStreamInfer": self._inference.stream,
            **{name: partial(self._reply_to, question) for name, question in _QUESTIONS.items()},
        }
        self._methods = {_SERVICE + name: method for name, method in methods.items()}

    def connection(self, transport: asyncio.Transport) -> Connection:
        self._open.add(connection := Connection(transport, self._connections, self._serve))
        return connection

    async def close(self, seconds: float) -> None:
        """Requests that have arrived have that long to be answered."""
        self._is_closing = True
        for call in self._calls:
            call.interrupt(_stopping())
        if self._calls:
            await asyncio.wait([call.stream.task for call in self._calls], timeout=seconds)
        for connection in self._open:
            connection.say_goodbye()

    async def _serve(self, stream: Stream) -> None:
        if not stream.headers.get("content-type", "").startswith("application/grpc"):
            cause = "Only gRPC is served over HTTP/2. Use HTTP/1.1."
            stream.finish([(":status", "415"), ("grpc-message", cause)])
            return
        call = Call(self._agent, stream, self._connections)
        try:
            access.admit(self._agent, call.path, stream.headers)
            await self._run(call)
        except EdgectlError as error:
            call.finish(error)
        except Exception:
            log.exception("%s failed.", call.path[:200])
            call.finish(EdgectlError("agent_failed", "The agent failed.", "See `edgectl logs`."))
        else:
            call.finish()

    async def _run(self, call: Call) -> None:
        if self._is_closing:
            raise _stopping()
        if call.path not in self._methods:
            names = ", ".join(path.removeprefix(_SERVICE) for path in self._methods)
            message = f"There is no method {call.path[:200]!r}."
            raise UnimplementedError("no_such_route", message, f"{_SERVICE} has: {names}.")
        if len(self._calls) >= MAX_CALLS and not self._end_the_idlest():
            await self._connections.refusals.wait_in_turn(0)
            raise OverloadedError("overloaded", f"{MAX_CALLS} calls are open.", "Send fewer.")
        self._calls.add(call)
        try:
            await self._methods[call.path](call)
        finally:
            self._calls.discard(call)

    def _end_the_idlest(self) -> bool:
        """So that idle streams cannot lock others out. Returns whether there was one."""
        idle = {call: call.waiting_since for call in self._calls if call.waiting_since}
        if idle:
            self._calls.remove(idlest := min(idle, key=idle.__getitem__))
            idlest.stream.abort()
        return bool(idle)

    async def _reply_to(self, question: _Question, call: Call) -> None:
        await call.send(await question(self._agent, call))


def _stopping() -> UnavailableError:
    return UnavailableError("model_stopped", "The agent is stopping.", "Try again.")


async def _model_in(call: Call) -> tuple[str, str | None]:
    request = await call.read_one(messages.MODEL_REQUEST)
    return request.get("name", ""), request.get("version") or None


async def _server_live(agent: Agent, call: Call) -> bytes:
    return messages.SERVER_LIVE.encode({"live": True})


async def _server_ready(agent: Agent, call: Call) -> bytes:
    is_ready = all(service.state == "serving" for service in agent.models.serving.values())
    return messages.READY.encode({"ready": is_ready})


async def _server_metadata(agent: Agent, call: Call) -> bytes:
    return messages.SERVER_METADATA.encode(descriptions.SERVER)


async def _model_ready(agent: Agent, call: Call) -> bytes:
    try:
        is_ready = agent.models.service(*await _model_in(call)).state == "serving"
    except NotFoundError:
        is_ready = False
    return messages.READY.encode({"ready": is_ready})


async def _model_metadata(agent: Agent, call: Call) -> bytes:
    service = agent.models.service(*await _model_in(call))
    return messages.MODEL_METADATA.encode(await descriptions.metadata(service))


async def _model_config(agent: Agent, call: Call) -> bytes:
    service = agent.models.service(*await _model_in(call))
    return messages.MODEL_CONFIG.encode({"config": await descriptions.config(service)})


async def _model_statistics(agent: Agent, call: Call) -> bytes:
    statistics = descriptions.statistics(agent.models, *await _model_in(call))
    return messages.MODEL_STATISTICS.encode(statistics)


async def _repository_index(agent: Agent, call: Call) -> bytes:
    only_ready = (await call.read_one(messages.INDEX_REQUEST)).get("ready")
    index = descriptions.index(agent.models)
    listed = [model for model in index if model["state"] == "READY" or not only_ready]
    return messages.INDEX.encode({"models": listed})


async def _change_repository(agent: Agent, call: Call) -> bytes:
    raise descriptions.read_only()


_QUESTIONS: dict[str, _Question] = {
    "ServerLive": _server_live,
    "ServerReady": _server_ready,
    "ServerMetadata": _server_metadata,
    "ModelReady": _model_ready,
    "ModelMetadata": _model_metadata,
    "ModelConfig": _model_config,
    "ModelStatistics": _model_statistics,
    "RepositoryIndex": _repository_index,
    "RepositoryModelLoad": _change_repository,
    "RepositoryModelUnload": _change_repository,
}
