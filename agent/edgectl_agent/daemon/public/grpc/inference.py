"""ModelInfer and ModelStreamInfer. The agent reads a request's address, and a worker the rest."""

from __future__ import annotations

import asyncio
import math
from contextlib import closing
from functools import partial
from typing import Any

from edgectl_agent.daemon import access
from edgectl_agent.daemon.agent import Agent
from edgectl_agent.daemon.public.grpc.calls import Call, Request
from edgectl_agent.daemon.public.refusals import Refusals
from edgectl_agent.serving.errors import OverloadedError, UnauthorizedError
from edgectl_agent.serving.process import body_of
from edgectl_agent.serving.queue import Caller
from edgectl_agent.serving.service import Service
from edgectl_agent.wire.errors import EdgectlError
from edgectl_agent.wire.grpc_messages import INFER_ADDRESS, INFER_RESPONSE, STREAM_RESPONSE
from edgectl_agent.wire.worker import Infer

_MOST_AHEAD = 16  # requests of one stream that run or queue; HTTP/2 holds the others back
# Triton marks a request's last response on a stream. Protocol buffers join by concatenation.
_IS_FINAL = INFER_RESPONSE.encode(
    {"parameters": [{"key": "triton_final_response", "value": {"bool_param": True}}]}
)

_Outcome = tuple[str | None, bytes | EdgectlError]  # a request's id, and its response or its error


class Inference:
    def __init__(self, agent: Agent, refusals: Refusals) -> None:
        self._agent = agent
        self._refusals = refusals

    async def infer(self, call: Call) -> None:
        try:
            response = await self.answer(call, await call.receive_one(partial(self._screen, call)))
        except OverloadedError as refusal:
            call.stream.ignore_the_rest()
            await self.hold(refusal, call.announced)
            raise
        await call.send(response)

    async def stream(self, call: Call) -> None:
        await _Pipeline(self._agent, self, call).run()

    async def answer(self, call: Call, request: Request) -> bytes:
        with closing(request):
            service = self._service_at(request.read(INFER_ADDRESS))
            infer = Infer("kserve-grpc", content_encoding=request.encoding)
            return body_of(await service.submit(infer, request.body, Caller(call.stream.peer)))

    async def hold(self, refusal: OverloadedError, size: int) -> None:
        refusal.with_traceback(None)  # Its frames hold parts of the message.
        await self._refusals.wait_in_turn(size)

    def _screen(self, call: Call, start: bytes) -> None:
        """Any other fault is left until the whole message can be read."""
        try:
            service = self._service_at(INFER_ADDRESS.decode_start(start))
        except EdgectlError:
            return
        if service.refuses(Caller(call.stream.peer)):
            raise service.overloaded()

    def _service_at(self, address: dict[str, Any]) -> Service:
        name, version = address.get("model_name", ""), address.get("model_version") or None
        return self._agent.models.service(name, version)


class _Pipeline:
    """A stream's requests run side by side, and are answered in the order in which they came."""

    def __init__(self, agent: Agent, inference: Inference, call: Call) -> None:
        self._agent = agent
        self._inference = inference
        self._call = call
        self._running: dict[asyncio.Task[_Outcome], Request] = {}
        # After the last answer comes what ended the requests: an error, or None.
        self._answers = asyncio.Queue[asyncio.Task[_Outcome] | Exception | None](_MOST_AHEAD)

    async def run(self) -> None:
        call, receiver = self._call, asyncio.create_task(self._receive_each())
        try:
            while isinstance(answer := await self._answers.get(), asyncio.Task):
                await call.send(self._response(*await answer))
                call.stream.flush()
        finally:
            for task in (receiver, *self._running):
                task.cancel()
        if answer:
            raise answer

    async def _receive_each(self) -> None:
        try:
            while request := await self._call.receive():
                task = asyncio.create_task(self._outcome(request))
                self._running[task] = request
                task.add_done_callback(lambda done: self._running.pop(done).close())
                await self._answers.put(task)
                while self._is_far_ahead():
                    await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
        except Exception as error:
            await self._answers.put(error)
        else:
            await self._answers.put(None)

    def _is_far_ahead(self) -> bool:
        """By itself, a stream fills neither a model's queue nor the budget for bodies."""
        limits, sizes = self._agent.config.limits, [len(r.body) for r in self._running.values()]
        return len(sizes) > (limits.queue_length or math.inf) or sum(sizes) > limits.max_body_bytes

    async def _outcome(self, request: Request) -> _Outcome:
        call, request_id = self._call, None
        try:
            access.admit(self._agent, call.path, call.stream.headers)  # The token may be a new one.
            request_id = request.read(INFER_ADDRESS).get("id")
            return request_id, await self._inference.answer(call, request)
        except OverloadedError as refusal:
            await self._inference.hold(refusal, request.upload.expected)
            return request_id, refusal
        except EdgectlError as error:
            return request_id, error

    def _response(self, request_id: str | None, result: bytes | EdgectlError) -> bytes:
        """A request that fails does so alone, unless the client has asked for a status instead."""
        if isinstance(result, bytes):
            return STREAM_RESPONSE.encode({"infer_response": result + _IS_FINAL})
        wants_status = self._call.stream.headers.get("triton_grpc_error") == "true"
        if wants_status or isinstance(result, UnauthorizedError):
            raise result
        named = INFER_RESPONSE.encode({"id": request_id})
        return STREAM_RESPONSE.encode({"error_message": str(result), "infer_response": named})
