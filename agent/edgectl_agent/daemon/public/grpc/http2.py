"""An HTTP/2 connection, each of whose streams is served by a task of its own."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import ProtocolError
from h2.settings import SettingCodes, Settings

from edgectl_agent.daemon.public.connections import Connections, address_of

Headers = Sequence[tuple[str, str]]

_MOST_STREAMS = 128  # A client makes its further calls wait.
_FRAME_BYTES = 64 << 10
_STREAM_WINDOW = 256 << 10  # what a client may send that nobody has made room for
_CONNECTION_WINDOW = 1 << 28  # so large that only the streams' windows hold a client back
_MOST_UNPARSED = 4 * _FRAME_BYTES  # h2 checks a frame's length only when it holds all of it.
_GOODBYE_AFTER = 0.9  # of the time after which an idle connection is cut off

_ALREADY_CLOSED = (ProtocolError, KeyError)  # which h2 raises once it has forgotten the stream
_SETTINGS = {
    SettingCodes.MAX_CONCURRENT_STREAMS: _MOST_STREAMS,
    SettingCodes.MAX_FRAME_SIZE: _FRAME_BYTES,
    SettingCodes.INITIAL_WINDOW_SIZE: _STREAM_WINDOW,
    SettingCodes.MAX_HEADER_LIST_SIZE: H2Connection.DEFAULT_MAX_HEADER_LIST_SIZE,
}
# No header is passed on, and none of ours holds a client's text unescaped.
_CONFIGURATION = H2Configuration(
    client_side=False,
    header_encoding="latin-1",
    validate_inbound_headers=False,
    normalize_inbound_headers=False,
    validate_outbound_headers=False,
    normalize_outbound_headers=False,
)


class _State(H2Connection):
    MAX_CLOSED_STREAMS = 2 * _MOST_STREAMS  # It would remember 65,536, in several megabytes.


class Connection(asyncio.Protocol):
    def __init__(
        self,
        transport: asyncio.Transport,
        connections: Connections,
        serve: Callable[[Stream], Coroutine[None, None, None]],
    ) -> None:
        self.peer = address_of(transport)
        self.state = _State(_CONFIGURATION)
        self.streams: dict[int, Stream] = {}
        self.is_congested = False
        self._transport = transport
        self._connections = connections
        self._serve = serve
        self._unparsed = 0
        self._has_ended = False
        self._goodbye: asyncio.TimerHandle | None = None
        # A stream may be quiet for days, so nothing else would show that its client has gone.
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self.state.local_settings = Settings(client=False, initial_values=_SETTINGS)
        self.state.max_inbound_frame_size = _FRAME_BYTES
        self.state.initiate_connection()
        self._fall_idle()

    def data_received(self, data: bytes) -> None:
        if self._has_ended:
            return
        try:
            happened = self.state.receive_data(data)
        except ProtocolError:
            self._hang_up()
            return
        for event in happened:
            self._handle(event)
        if not self._has_ended and self.state.inbound_flow_control_window < _CONNECTION_WINDOW:
            self.state.increment_flow_control_window(_CONNECTION_WINDOW)
        self._unparsed = 0 if self.flush() or happened else self._unparsed + len(data)
        if self._unparsed > _MOST_UNPARSED:
            self._hang_up()

    def pause_writing(self) -> None:
        self.is_congested = True
        self._transport.pause_reading()  # Even a ping has an answer, which would pile up.

    def resume_writing(self) -> None:
        self.is_congested = False
        self._transport.resume_reading()
        self._wake_senders()

    def connection_lost(self, exc: Exception | None) -> None:
        self._end()
        self._connections.closed(self._transport)

    def flush(self) -> bool:
        """Returns whether there was anything to send."""
        if (data := self.state.data_to_send()) and not self._transport.is_closing():
            self._transport.write(data)
        return bool(data)

    def say_goodbye(self) -> None:
        """The client then closes the connection, and makes a new one for its next call."""
        self._end()
        self.state.close_connection()
        self.flush()

    def _handle(self, event: events.Event) -> None:
        stream = self.streams.get(getattr(event, "stream_id", 0))
        if isinstance(event, events.RequestReceived):
            self._begin(Stream(self, event))
        elif isinstance(event, events.DataReceived) and stream:
            if stream.is_heard:
                stream.incoming.feed_data(event.data)
            stream.make_room(event.flow_controlled_length - len(event.data))  # for its padding
        elif isinstance(event, events.StreamEnded) and stream:
            stream.incoming.feed_eof()
        elif isinstance(event, events.StreamReset) and stream:
            stream.task.cancel()
        elif isinstance(event, (events.WindowUpdated, events.RemoteSettingsChanged)):
            self._wake_senders()
        elif isinstance(event, events.ConnectionTerminated):
            self._hang_up()

    def _begin(self, stream: Stream) -> None:
        self._cancel_goodbye()
        self._connections.excuse(self._transport)  # Its calls have deadlines of their own.
        self.streams[stream.id] = stream
        stream.task = asyncio.create_task(self._serve(stream))
        stream.task.add_done_callback(partial(self._forget, stream))

    def _forget(self, stream: Stream, task: asyncio.Task[None]) -> None:
        del self.streams[stream.id]
        if not self.streams:
            self._fall_idle()

    def _fall_idle(self) -> None:
        unsent = 0 if self._transport.is_closing() else self._transport.get_write_buffer_size()
        self._connections.allow(self._transport, unsent)
        if not self._has_ended:
            seconds = _GOODBYE_AFTER * self._connections.patience_for(unsent)
            self._goodbye = asyncio.get_running_loop().call_later(seconds, self.say_goodbye)

    def _cancel_goodbye(self) -> None:
        if self._goodbye:
            self._goodbye.cancel()

    def _wake_senders(self) -> None:
        for stream in self.streams.values():
            stream.may_send.set()

    def _hang_up(self) -> None:
        self._end()
        self.flush()
        self._transport.close()

    def _end(self) -> None:
        self._has_ended = True
        self._cancel_goodbye()
        for stream in self.streams.values():
            stream.task.cancel()


class Stream:
    """Its task is cancelled as soon as the client leaves, so all that it sends can be sent."""

    task: asyncio.Task[None]

    def __init__(self, connection: Connection, request: events.RequestReceived) -> None:
        self.id = request.stream_id
        self.peer = connection.peer
        self.headers = {str(name): str(value) for name, value in request.headers}
        self.incoming = asyncio.StreamReader()
        self.is_heard = True
        self.may_send = asyncio.Event()
        self._connection = connection
        self._state = connection.state
        self._room_owed = 0

    def make_room(self, size: int) -> None:
        """Let the client send so many more bytes. It is told once they add up to enough."""
        self._room_owed += size
        if self._room_owed > _STREAM_WINDOW // 2:
            with suppress(*_ALREADY_CLOSED):
                self._state.increment_flow_control_window(self._room_owed, self.id)
            self._room_owed = 0
            self._connection.flush()

    def ignore_the_rest(self) -> None:
        """Throw away what the client has sent, and all that it will."""
        self.incoming, self.is_heard = asyncio.StreamReader(), False

    def send_headers(self, headers: Headers) -> None:
        self._state.send_headers(self.id, headers)

    async def send(self, data: bytes) -> None:
        """The last of it goes out with the next `flush` or `finish`."""
        state, rest = self._state, memoryview(data)
        while rest:
            window = state.local_flow_control_window(self.id)
            room = min(window, state.max_outbound_frame_size, _FRAME_BYTES)
            if room > 0 and not self._connection.is_congested:
                state.send_data(self.id, rest[:room])
                if rest := rest[room:]:
                    self.flush()  # h2 copies its buffer again and again, so it is kept small.
            else:
                self.may_send.clear()
                self.flush()
                await self.may_send.wait()

    def flush(self) -> None:
        self._connection.flush()

    def finish(self, trailers: Headers) -> None:
        self._state.send_headers(self.id, trailers, end_stream=True)
        self._reset(ErrorCodes.NO_ERROR)  # A client that is still sending can stop.

    def abort(self) -> None:
        """For a client that holds on to more than its share. gRPC calls that RESOURCE_EXHAUSTED."""
        self.task.cancel()
        self._reset(ErrorCodes.ENHANCE_YOUR_CALM)

    def _reset(self, code: ErrorCodes) -> None:
        with suppress(*_ALREADY_CLOSED):
            self._state.reset_stream(self.id, code)
        self.flush()
