"""One gRPC call: its messages in both directions, and the status that ends it."""

from __future__ import annotations

import asyncio
import struct
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from edgectl_agent.daemon.agent import Agent
from edgectl_agent.daemon.public.connections import Connections
from edgectl_agent.daemon.public.grpc.http2 import Stream
from edgectl_agent.serving.errors import UnimplementedError
from edgectl_agent.serving.gateway import Upload
from edgectl_agent.wire import protobuf
from edgectl_agent.wire.errors import EdgectlError
from edgectl_agent.wire.grpc_messages import START_BYTES

_PREFIX = struct.Struct(">?I")  # whether a message is compressed, and its length
_ENCODINGS = ("gzip", "deflate")
_EITHER_ENCODING = 32 + zlib.MAX_WBITS
_HEADERS = (
    (":status", "200"),
    ("content-type", "application/grpc"),
    ("grpc-accept-encoding", ",".join(("identity", *_ENCODINGS))),
)
_INTERNAL = 13
_CODES = {  # by HTTP's status
    400: 3,  # INVALID_ARGUMENT
    401: 16,  # UNAUTHENTICATED
    403: 7,  # PERMISSION_DENIED
    404: 5,  # NOT_FOUND
    413: 8,  # RESOURCE_EXHAUSTED
    429: 8,
    501: 12,  # UNIMPLEMENTED
    503: 14,  # UNAVAILABLE
    504: 4,  # DEADLINE_EXCEEDED
}
_LONGEST_ERROR = 2000  # bytes, which escaping may triple. Clients refuse trailers over 8 KiB.
_UNESCAPED = bytes(range(0x20, 0x7F)).replace(b"%", b"")
_WORTH_SCREENING_BYTES = 2 * START_BYTES

Screen = Callable[[bytes], None]  # It may refuse a large message by its start.


@dataclass(slots=True)
class Request:
    """One message. It counts against the budget for bodies until it is closed."""

    body: bytes
    encoding: str | None
    upload: Upload

    def read(self, schema: protobuf.Message) -> dict[str, Any]:
        """If it is compressed, only its start: the rest is for a worker, as it may be a bomb."""
        if not self.encoding:
            return schema.decode(self.body)
        inflater = zlib.decompressobj(_EITHER_ENCODING)
        try:
            start = inflater.decompress(self.body[: 2 * START_BYTES], START_BYTES)
        except zlib.error:
            raise protobuf.malformed(f"it is not {self.encoding} data") from None
        return schema.decode_start(start)

    def close(self) -> None:
        self.body = b""
        self.upload.release()


class Call:
    def __init__(self, agent: Agent, stream: Stream, connections: Connections) -> None:
        self.stream = stream
        self.path = stream.headers.get(":path", "")
        self.waiting_since: float | None = None  # for a message to begin
        self.announced = 0  # the size of the last message that it began
        self._agent = agent
        self._connections = connections
        self._has_sent = False

    async def receive(self) -> Request | None:
        """The next message, however long the client takes to begin it. None after the last."""
        prefix = await self._prefix()
        return await self._message(*prefix) if prefix else None

    async def receive_one(self, screen: Screen | None = None) -> Request:
        with self._clients_turn(0):
            prefix = await self._prefix()
        if not prefix:
            raise protobuf.malformed("the call ended without one")
        return await self._message(*prefix, screen)

    async def read_one(self, schema: protobuf.Message) -> dict[str, Any]:
        with closing(await self.receive_one()) as request:
            return request.read(schema)

    async def send(self, message: bytes) -> None:
        if not self._has_sent:
            self._has_sent = True
            self.stream.send_headers(_HEADERS)
        with self._clients_turn(len(message)):
            await self.stream.send(_PREFIX.pack(False, len(message)) + message)

    def finish(self, error: EdgectlError | None = None) -> None:
        trailers = [("grpc-status", "0")]
        if error:
            text = str(error).encode(errors="replace")[:_LONGEST_ERROR].decode(errors="ignore")
            code = _CODES.get(error.http_status, _INTERNAL)
            trailers = [("grpc-status", str(code)), ("grpc-message", quote(text, _UNESCAPED))]
        self.stream.finish(trailers if self._has_sent else [*_HEADERS, *trailers])

    def interrupt(self, error: EdgectlError) -> None:
        """Make this and every later wait for the client raise the error."""
        self.stream.incoming.set_exception(error)

    async def _prefix(self) -> tuple[bool, int] | None:
        self.waiting_since = time.monotonic()
        try:
            return _PREFIX.unpack(await self.stream.incoming.readexactly(_PREFIX.size))
        except asyncio.IncompleteReadError as end:
            if end.partial:
                raise protobuf.malformed("it is cut short") from None
            return None
        finally:
            self.waiting_since = None

    async def _message(
        self, is_compressed: bool, size: int, screen: Screen | None = None
    ) -> Request:
        self.announced = size
        encoding = self.stream.headers.get("grpc-encoding") if is_compressed else None
        if is_compressed and encoding not in _ENCODINGS:
            message = f"{str(encoding)[:40]!r} is no encoding that we know."
            raise UnimplementedError("bad_request", message, "Use gzip.")
        upload = self._agent.gateway.upload(size)
        upload.on_dropped = self.interrupt
        try:
            with self._clients_turn(size):
                if screen and size > _WORTH_SCREENING_BYTES and not encoding:
                    screen(start := await self.stream.incoming.read(START_BYTES))
                    upload.add(start)
                self.stream.make_room(_PREFIX.size + size)
                while upload.held < size:
                    if not (block := await self.stream.incoming.read(size - upload.held)):
                        raise protobuf.malformed("it is cut short")
                    upload.add(block)
            return Request(b"".join(upload.finish()), encoding, upload)
        except BaseException:
            upload.release()
            raise

    @contextmanager
    def _clients_turn(self, size: int) -> Iterator[None]:
        """The call is ended if the client is too slow to send or to read so many bytes."""
        patience = self._connections.patience_for(size)
        deadline = asyncio.get_running_loop().call_later(patience, self.stream.abort)
        try:
            yield
        finally:
            deadline.cancel()
