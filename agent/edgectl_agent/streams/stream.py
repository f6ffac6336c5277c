"""One stream: it gives its process turns at the models, and keeps the events that come of them."""

from __future__ import annotations

import asyncio
import logging
import time
from pathlib import Path
from typing import NoReturn

import msgspec
from msgspec.structs import asdict, replace

from edgectl_agent.serving.errors import UnavailableError
from edgectl_agent.serving.models import Models
from edgectl_agent.serving.process import body_of
from edgectl_agent.serving.queue import Caller
from edgectl_agent.streams.events.service import EventSettings, StreamEvents
from edgectl_agent.streams.process import StreamProcess
from edgectl_agent.streams.progress import Progress
from edgectl_agent.supervision.children import LOGS_HINT, OutputLog
from edgectl_agent.supervision.solos import Solo
from edgectl_agent.wire.errors import EdgectlError, InputError, RefusedError
from edgectl_agent.wire.events import Change
from edgectl_agent.wire.kinds import own_name
from edgectl_agent.wire.stream_messages import (
    Fault,
    Happened,
    Look,
    Message,
    Reply,
    Report,
    Serving,
    Start,
)
from edgectl_agent.wire.streams import Picture, StreamRelease, StreamSpec, StreamStatus, View
from edgectl_agent.wire.video import File, Network
from edgectl_agent.wire.worker import Infer

log = logging.getLogger("streams")

_POLL_SECONDS = 0.05
_SETTLE_SECONDS = 60  # A source that cannot be reached says so much sooner.
_VIEW_SECONDS = 30

_FRAME = Infer("frame")


class Stream(Solo[StreamSpec]):
    def __init__(self, release: StreamRelease, state: Path, folder: Path, models: Models) -> None:
        super().__init__(release)
        self.name = own_name(release.name)
        self.progress = Progress()
        self._state = state
        self._folder = folder
        self._models = models
        self._events: StreamEvents | None = None
        self._process: StreamProcess | None = None
        self._picture: asyncio.Future[bytes] | None = None  # that viewers are waiting for
        self._reconnections = 0

    @property
    def events(self) -> StreamEvents:
        if self._events is None:
            raise self.crash or UnavailableError("stream_starting", "It is starting.", "Try again.")
        return self._events

    async def settle(self) -> None:
        """A camera that is off may come back, but a file that holds no video will not do."""
        deadline = time.monotonic() + _SETTLE_SECONDS
        while self.progress.latest.state == "starting" and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        report, fault = self.progress.latest, self.progress.fault
        if crash := (fault if report.state == "restarting" else self.crash):
            raise RefusedError(*crash.args)
        if isinstance(fault, InputError) and not report.size:
            raise fault

    async def confirm(self) -> None:
        if self._events:
            await self._events.confirm()

    def trouble(self) -> EdgectlError | None:
        fault = self.progress.fault
        return None if fault and fault.code == "file_ended" else fault

    def status(self) -> StreamStatus:
        spec, progress, process = self.release.spec, self.progress, self._process
        report, fault = progress.latest, progress.fault if self._events else self.crash
        width, height = report.size or (None, None)
        return StreamStatus(
            state=report.state,
            fps=round(progress.fps, 2),
            frames=progress.frames,
            dropped=progress.dropped,
            delay_ms=report.delay_seconds and round(report.delay_seconds * 1000, 1),
            version=self.release.version,
            source=str(spec.source),
            model=spec.model,
            model_version=self._model_version(),
            then=spec.then,
            decoder=report.decoder,
            width=width,
            height=height,
            pid=process.pid if process else None,
            memory_bytes=process.memory_bytes() if process else None,
            restarts=self.restarts,
            reconnections=self._reconnections,
            fault=str(fault) if fault else None,
            events=self._events.status() if self._events else None,
        )

    async def view(self) -> View:
        """The process makes a JPEG only when asked, and one serves all who are waiting."""
        if self.progress.latest.size:
            picture = self._picture = self._picture or asyncio.get_running_loop().create_future()
            if (await asyncio.wait([picture], timeout=_VIEW_SECONDS))[0]:
                return View(
                    **asdict(msgspec.msgpack.decode(picture.result(), type=Picture)),
                    state=self.progress.latest.state,
                    regions=self.release.spec.regions,
                    counts=self.events.counts(),
                )
        fault = self.progress.fault
        message = f"{self.name} has no frame to show. {fault.message if fault else ''}"
        raise UnavailableError("no_frame", message.strip(), fault.hint if fault else "Try again.")

    async def _prepare(self) -> None:
        spec = self.release.spec
        self.progress.add(Report())
        settings = EventSettings(
            board=spec.board, stream=self.name, regions=spec.regions, destinations=spec.destinations
        )
        if self._events:
            await self._events.configure(settings)
        else:
            self._events = await StreamEvents.open(self._folder, settings)

    async def _live(self) -> NoReturn:
        spec = self.release.spec
        scrub = spec.source.url.scrub if isinstance(spec.source, Network) else str
        output = OutputLog(self.release.name, scrub)
        try:
            start = Start(self.name, spec, self.events.counts())
            self._process = StreamProcess(self._state, start, output)
            await self._process.serve(self._answer)
        except (EdgectlError, OSError) as failure:
            fault = failure if isinstance(failure, EdgectlError) else _not_started(failure)
            await self.events.end_tracks()
            await self._note(Report(state="restarting", fault=Fault.of(fault)))
            raise fault from None
        finally:
            self._process = None
            await self.events.end_tracks()

    async def _close(self, *, for_good: bool) -> None:
        if self._events:
            await (self._events.remove() if for_good else self._events.close())

    async def _answer(self, message: Message, body: bytes) -> tuple[Reply, bytes]:
        reply, answer = Reply(), b""
        if isinstance(message, Look):
            reply, answer = await self._look(message, body)
        elif isinstance(message, Happened):
            await self._add(message, snapshot=body)
        elif isinstance(message, Report):
            await self._note(message)
        elif picture := self._picture:
            self._picture = None
            picture.set_result(body)
        return replace(reply, wants_picture=True) if self._picture else reply, answer

    async def _look(self, look: Look, frame: bytes) -> tuple[Reply, bytes]:
        """The model is looked up for each frame, so a deploy takes over between two of them."""
        service = self._models.serving.get(look.model)
        if service is None or service.loaded is None:
            fault = service.fault if service else None
            return Reply(fault=Fault.of(fault or _absent(look.model)), is_absent=True), b""
        release, loaded = service.release, service.loaded
        if look.version != release.version:
            spec = release.spec
            serving = Serving(release.version, loaded.signature, spec.processing, spec.preprocesses)
            return Reply(serving=serving), b""
        try:
            caller = Caller(self.release.name, sticky=loaded.has_state)
            return Reply(), body_of(await service.submit(_FRAME, frame, caller))
        except EdgectlError as error:
            return Reply(fault=Fault.of(error)), b""

    async def _note(self, report: Report) -> None:
        self.progress.add(report)
        is_lost = report.state in ("reconnecting", "restarting")
        if report.state == "starting" or is_lost == self.events.counts().source_lost:
            return
        reason = report.fault.error.message if is_lost and report.fault else None
        self._reconnections += not is_lost
        if not isinstance(self.release.spec.source, File):
            log.info("%s: %s", self.release.name, reason or "Its source is back.")
        change = Change(
            type="source_lost" if is_lost else "source_back",
            track=None,
            label=None,
            box=None,
            reason=reason,
        )
        await self._add(Happened([change], time.time(), self._model_version()))

    async def _add(self, happened: Happened, snapshot: bytes = b"") -> None:
        await self.events.add(
            happened.changes,
            time=happened.time,
            model=self.release.spec.model,
            version=happened.version,
            snapshot=snapshot,
        )

    def _model_version(self) -> int | None:
        service = self._models.serving.get(self.release.spec.model)
        return service.release.version if service else None


def _absent(model: str) -> EdgectlError:
    hint = "Wait while it loads, or deploy it if `edgectl status` does not show it."
    return EdgectlError("no_such_model", f"No version of {model} is serving.", hint)


def _not_started(failure: OSError) -> EdgectlError:
    message = f"The stream's process could not be started: {failure.strerror}."
    return EdgectlError("stream_crashed", message, LOGS_HINT)
