"""One process of a stream, which is killed if it falls silent."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NoReturn

import msgspec

from edgectl_agent.supervision.children import LOGS_HINT, Child, OutputLog, spawn
from edgectl_agent.system.processes import command_in, process_environment
from edgectl_agent.wire.errors import EdgectlError
from edgectl_agent.wire.stream_messages import Message, Reply, Start
from edgectl_agent.wire.urls import encode_with_secrets
from edgectl_agent.wire.worker import LENGTHS, frame_head

_PROGRAM = "edgectl_agent.programs.stream"
_START_SECONDS = 180  # for its imports, from a cold SD card
_SILENCE_SECONDS = 15
_GRACE_SECONDS = 3  # to let go of its camera

_decode = msgspec.json.Decoder(Message).decode

Answering = Callable[[Message, bytes], Awaitable[tuple[Reply, bytes]]]


class StreamProcess(Child):
    def __init__(self, state: Path, start: Start, output: OutputLog) -> None:
        """The settings hold passwords, so they go through the socket and are no arguments."""
        self._start = start
        self._has_hung = False
        self._socket, theirs = socket.socketpair()
        environment = start.spec.environment
        with theirs:
            command = command_in(state, environment, _PROGRAM, str(theirs.fileno()), start.name)
            variables = process_environment(state, None, environment)
            super().__init__(spawn(command, variables, [theirs.fileno()]), output)

    async def serve(self, answer: Answering) -> NoReturn:
        """Answer its messages, and raise why they have stopped. It has ended by then."""
        writer = None
        try:
            reader, writer = await asyncio.open_unix_connection(sock=self._socket)
            start = encode_with_secrets(self._start)
            writer.write(LENGTHS.pack(len(start), 0) + start)
            patience = _START_SECONDS
            while True:
                reply, body = await answer(*await self._next(reader, patience))
                writer.write(frame_head(reply, body) + body)
                patience = _SILENCE_SECONDS
        except (asyncio.IncompleteReadError, ConnectionError):
            how = "hung, and was ended." if self._has_hung else await self.how_it_ended()
            raise EdgectlError("stream_crashed", f"The stream's process {how}", LOGS_HINT) from None
        finally:
            (writer or self._socket).close()
            await self.end(_GRACE_SECONDS)

    async def _next(self, reader: asyncio.StreamReader, patience: float) -> tuple[Message, bytes]:
        watch = asyncio.get_running_loop().call_later(patience, self._give_up)
        try:
            header_bytes, body_bytes = LENGTHS.unpack(await reader.readexactly(LENGTHS.size))
            frame = await reader.readexactly(header_bytes + body_bytes)
            return _decode(frame[:header_bytes]), frame[header_bytes:]
        finally:
            watch.cancel()

    def _give_up(self) -> None:
        self._has_hung = True
        self.kill()
