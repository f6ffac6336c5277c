"""One worker process, from its start to its end."""

from __future__ import annotations

import asyncio
import io
import os
import socket
import subprocess
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import psutil
from msgspec.structs import replace

from edgectl_agent.backends import BACKENDS
from edgectl_agent.serving.errors import TimedOutError, UnavailableError
from edgectl_agent.supervision.adoption import Adopted, adopting
from edgectl_agent.supervision.children import LOGS_HINT, Child, Output, OutputLog, spawn
from edgectl_agent.system.processes import command_in, process_environment
from edgectl_agent.wire.errors import error_from_json
from edgectl_agent.wire.worker import (
    LENGTHS,
    PID,
    Fork,
    Infer,
    Load,
    Loaded,
    Reply,
    Request,
    frame_head,
)

_PROGRAM = "edgectl_agent.programs.worker"
LOAD_SECONDS = 600  # TensorFlow takes minutes to load from a cold SD card.
_SOCKET_BYTES = 1 << 20  # so that a picture's tensor crosses in one go, if the kernel allows it
_ALIGNMENT, _WORTH_ALIGNING_BYTES = 8, 64 << 10
_decode_reply = msgspec.json.Decoder(Reply).decode

Answer = tuple[Reply, bytes]
Block = bytes | memoryview
Body = bytes | list[Block]


def body_of(answer: Answer) -> bytes:
    """The body of a good reply. A bad one is raised as the worker's own error."""
    reply, body = answer
    if reply.error:
        raise error_from_json(reply.status, reply.error)
    return body


def hung(seconds: float, hint: str = LOGS_HINT) -> TimedOutError:
    message = f"The model's worker gave no answer within {seconds:g} s and was ended."
    return TimedOutError("worker_hung", message, hint)


class _Requests(asyncio.Protocol):
    went_unread = False

    def connection_lost(self, exc: Exception | None) -> None:
        # A socket that is closed with bytes unread resets its peer; otherwise it just ends.
        self.went_unread |= isinstance(exc, ConnectionError)


class _Replies(asyncio.Protocol):
    listener: Callable[[Answer], object]

    def __init__(self) -> None:
        self._received = bytearray()
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def data_received(self, data: bytes) -> None:
        self._received += data
        while len(self._received) >= LENGTHS.size:
            header_bytes, body_bytes = LENGTHS.unpack_from(self._received)
            start = LENGTHS.size + header_bytes
            if len(self._received) < (end := start + body_bytes):
                return
            frame, self._received = memoryview(self._received), self._received[end:]
            self.listener((_decode_reply(frame[LENGTHS.size : start]), bytes(frame[start:end])))

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)


class WorkerProcess(Child):
    """It has a socket for each direction.

    On a single one, a write that failed would discard a dying worker's last replies, and the wrong
    request would be blamed for its death.
    """

    loaded: Loaded
    load_seconds: float

    def __init__(
        self,
        process: subprocess.Popen[bytes] | Adopted,
        sockets: Sequence[socket.socket],
        log: Output,
        has_helper: bool = False,
    ) -> None:
        super().__init__(process, log)
        self._has_helper = has_helper
        self._requests, self._replies = _Requests(), _Replies()
        self._sockets = sockets  # of requests, then of replies
        self._transports: list[asyncio.Transport] = []

    @classmethod
    async def start(cls, state: Path, load: Load, log: OutputLog) -> WorkerProcess:
        """A worker that has loaded its model."""
        spec, started = load.spec, time.monotonic()
        ours, theirs = _socket_pairs()
        # Before Linux 4.11, we can only adopt from a child that was started while we would.
        with theirs[0], theirs[1], adopting():
            descriptors = [end.fileno() for end in theirs]
            command = command_in(state, spec.environment, _PROGRAM, *map(str, descriptors))
            process = spawn(command, process_environment(state, spec.environment), descriptors)
        is_built = spec.engine in BACKENDS and BACKENDS[spec.engine].recipe
        worker = cls(process, ours, log, has_helper=bool(spec.python or spec.gpu or is_built))
        async with worker._connecting():
            worker.loaded = msgspec.json.decode(await worker.ask(load), type=Loaded)
        worker.load_seconds = time.monotonic() - started
        return worker

    async def fork(self, send: Callable[[Request], object]) -> WorkerProcess | None:
        """A second worker like this one, unless it declines or dies. `send` gives it a request."""
        ours, theirs = _socket_pairs()
        with ExitStack() as unused, adopting(), suppress(OSError):
            output, their_output = map(io.FileIO, os.pipe(), "rw")
            for close in (ours[0].close, ours[1].close, output.close):
                unused.callback(close)
            with theirs[0], theirs[1], their_output:
                descriptors = [theirs[0].fileno(), theirs[1].fileno(), their_output.fileno()]
                socket.send_fds(self._sockets[1], [b"\0"], descriptors)
            send(Fork())
            ours[1].setblocking(False)
            if pid := await asyncio.get_running_loop().sock_recv(ours[1], PID.size):
                worker = WorkerProcess(Adopted(PID.unpack(pid)[0], output), ours, self._log)
                unused.pop_all()
                async with worker._connecting():
                    worker.loaded = replace(self.loaded, lone_threads=1)
                    worker.load_seconds = self.load_seconds
                return worker
        return None

    @property
    def closed(self) -> asyncio.Future[None]:
        """Done once it has died and its last reply has been heard."""
        return self._replies.closed

    @property
    def left_unread(self) -> bool:
        """Whether it died before it had read all of the last request that it was sent."""
        return self._requests.went_unread

    def listen(self, listener: Callable[[Answer], object]) -> None:
        self._replies.listener = listener

    def send(self, request: Request, body: Body = b"") -> None:
        if self._transports[0].is_closing():
            self._requests.went_unread = True
        else:
            request, blocks = _aligned(request, body if isinstance(body, list) else [body])
            self._transports[0].writelines((frame_head(request, *blocks), *blocks))

    async def ask(self, request: Request) -> bytes:
        """The body of the reply, from a worker that serves nobody yet."""
        reply: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self.listen(reply.set_result)
        self.send(request)
        endings: list[asyncio.Future[Any]] = [reply, self.closed]
        await asyncio.wait(endings, timeout=LOAD_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if reply.done():
            return body_of(reply.result())
        raise await self.cause_of_death() if self.closed.done() else hung(LOAD_SECONDS)

    async def cause_of_death(self) -> UnavailableError:
        how = await self.how_it_ended()
        return UnavailableError("worker_crashed", f"The model's worker {how}", LOGS_HINT)

    def unshared_bytes(self) -> int:
        """What it adds to the memory of the worker that it was forked from."""
        try:
            return sum(each.memory_full_info().uss for each in (self._observed, *self._helpers()))
        except psutil.Error:
            return 0

    def kill(self) -> None:
        """No reply is heard after this."""
        if self._output.closed:
            return
        super().kill()
        for transport in self._transports:
            transport.abort()
        for unconnected in self._sockets[len(self._transports) :]:
            unconnected.close()

    def _helpers(self) -> list[psutil.Process]:
        return self._observed.children() if self._has_helper else []

    @asynccontextmanager
    async def _connecting(self) -> AsyncIterator[None]:
        """It is ended if this or the block fails."""
        try:
            await self._connect(self._sockets[0], self._requests)
            await self._connect(self._sockets[1], self._replies)
            yield
        except BaseException:
            await self.end()
            raise

    async def _connect(self, end: socket.socket, protocol: asyncio.Protocol) -> None:
        loop = asyncio.get_running_loop()
        self._transports.append((await loop.create_unix_connection(lambda: protocol, sock=end))[0])


def _aligned(request: Request, blocks: list[Block]) -> tuple[Request, list[Block]]:
    """Spaces before KServe's JSON move the tensors after it to where they need not be copied."""
    if not isinstance(request, Infer) or not request.json_bytes or request.content_encoding:
        return request, blocks
    if sum(map(len, blocks)) < _WORTH_ALIGNING_BYTES or blocks[0][:1] != b"{":
        return request, blocks
    spaces = b" " * (-request.json_bytes % _ALIGNMENT)
    return replace(request, json_bytes=request.json_bytes + len(spaces)), [spaces, *blocks]


def _socket_pairs() -> Iterator[tuple[socket.socket, ...]]:
    """Our ends, and then the worker's."""
    requests, replies = socket.socketpair(), socket.socketpair()
    for sender in (requests[0], replies[1]):
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
    return zip(requests, replies, strict=True)
