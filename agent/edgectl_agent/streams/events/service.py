"""One stream's events: stored first, and then delivered to each destination at its own pace."""

from __future__ import annotations

import asyncio
import shutil
import ssl
from collections.abc import Sequence
from pathlib import Path

import msgspec

from edgectl_agent.streams.events.broker import Broker
from edgectl_agent.streams.events.delivery import Delivery, Receiver
from edgectl_agent.streams.events.store import EventStore
from edgectl_agent.streams.events.topics import Topics
from edgectl_agent.streams.events.webhook import Webhook
from edgectl_agent.system.trust import client_context
from edgectl_agent.wire.events import (
    Change,
    Counts,
    Destinations,
    Event,
    EventPage,
    EventQuery,
    EventsStatus,
    bad_destination,
    destination_key,
    is_broker,
)
from edgectl_agent.wire.regions import Regions
from edgectl_agent.wire.urls import Url

SYNC_SECONDS = 5.0


class EventSettings(msgspec.Struct, frozen=True, kw_only=True):
    board: str  # its name in the inventory, as many boards share one host name
    stream: str
    regions: Regions = Regions()
    destinations: Destinations = Destinations()


class StreamEvents:
    """Make one with `open`. Only one of `configure`, `close` and `remove` may run at a time."""

    def __init__(self, folder: Path, store: EventStore, settings: EventSettings) -> None:
        self._folder = folder
        self._store = store
        self._settings = settings
        self._deliveries: dict[str, Delivery] = {}
        self._dropped: dict[str, int] = {}  # how far those were that `configure` took away
        self._syncing: asyncio.Task[None] | None = None

    @staticmethod
    async def open(folder: Path, settings: EventSettings) -> StreamEvents:
        """Go on from what the folder holds. It is this stream's alone, and gets no secret."""
        tls = await trust_for(settings.destinations)
        events = StreamEvents(folder, await EventStore.open(folder), settings)
        await events._start(tls)
        await events.end_tracks()
        return events

    async def configure(self, settings: EventSettings) -> None:
        """Until `confirm`, a destination that it takes away would go on where it was."""
        if settings == self._settings:
            return
        tls = await trust_for(settings.destinations)
        kept = {destination_key(url) for url in settings.destinations.urls}
        is_renamed = settings.board != self._settings.board
        await self._stop(for_good=set(self._deliveries) - (set() if is_renamed else kept))
        self._settings = settings
        self._dropped = {
            key: at for key, at in self._store.log.delivered.items() if key not in kept
        }
        await self._start(tls)

    async def confirm(self) -> None:
        self._dropped = {}
        await self._sync()

    async def add(
        self,
        changes: Sequence[Change],
        *,
        time: float,
        model: str,
        version: int | None,
        snapshot: bytes | None = None,
    ) -> None:
        """One frame's changes, with its Unix time and perhaps its JPEG. A bad disk is no error."""
        drafts = [
            Event(
                **msgspec.structs.asdict(change),
                id="",
                number=0,
                board=self._settings.board,
                stream=self._settings.stream,
                time=round(time, 3),
                model=model,
                version=version,
            )
            for change in changes
        ]
        if drafts:
            await self._store.add(drafts, snapshot)

    async def end_tracks(self) -> None:
        """Add `exited` and `left` for all in view, when the process that tracked them is gone."""
        await self._store.end_tracks()

    async def page(self, query: EventQuery) -> EventPage:
        return await self._store.page(query)

    async def snapshot(self, name: str) -> bytes:
        return await self._store.snapshot(name)

    def counts(self) -> Counts:
        """Of the zones and lines that the stream has now."""
        counts, regions = self._store.log.counts, self._settings.regions
        zones = {zone.name: counts.zones.get(zone.name, 0) for zone in regions.zones}
        lines = {
            line.name: {way: counts.lines.get(line.name, {}).get(way, 0) for way in line.directions}
            for line in regions.lines
        }
        return msgspec.structs.replace(counts, zones=zones, lines=lines)

    def status(self) -> EventsStatus:
        return EventsStatus(
            total=self._store.log.last,
            counts=self.counts(),
            destinations=[delivery.status() for delivery in self._deliveries.values()],
            fault=self._store.fault,
        )

    async def close(self) -> None:
        """What has not been delivered waits for the next `open`."""
        await self._stop(for_good=set())
        await self._store.close()

    async def remove(self) -> None:
        """Close, take the stream off the brokers that can be reached, and delete the folder."""
        await self.end_tracks()
        await self._stop(for_good=set(self._deliveries))
        await self._store.close()
        await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)

    async def _start(self, tls: ssl.SSLContext | None) -> None:
        urls = {destination_key(url): url for url in self._settings.destinations.urls}
        known = self._store.log.delivered
        # A new destination starts now, unless it replaces one for which events were waiting.
        replaced = [number for key, number in known.items() if key not in urls]
        start = min(replaced, default=self._store.log.last)
        self._deliveries = {
            key: Delivery(url, self._receiver(url, tls), self._store, known.get(key, start))
            for key, url in urls.items()
        }
        await self._sync()
        self._syncing = asyncio.create_task(self._sync_for_ever())

    async def _stop(self, for_good: set[str]) -> None:
        if self._syncing:
            self._syncing.cancel()
        await asyncio.gather(
            *(
                one.finish() if key in for_good else one.stop()
                for key, one in self._deliveries.items()
            )
        )
        await self._sync()

    def _receiver(self, url: Url, tls: ssl.SSLContext | None) -> Receiver:
        tls = tls if _is_encrypted(url) else None
        if not is_broker(url):
            return Webhook(url, tls)
        topics = Topics(url, self._settings.board, self._settings.stream)
        return Broker(url, tls, topics, self._settings.regions, self.counts)

    async def _sync(self) -> None:
        delivered = {key: one.delivered for key, one in self._deliveries.items()}
        await self._store.sync(self._dropped | delivered)

    async def _sync_for_ever(self) -> None:
        while True:
            await asyncio.sleep(SYNC_SECONDS)
            await self._sync()


def _is_encrypted(url: Url) -> bool:
    return url.scheme in ("https", "mqtts")


async def trust_for(destinations: Destinations) -> ssl.SSLContext | None:
    if not any(map(_is_encrypted, destinations.urls)):
        return None
    try:
        return await asyncio.to_thread(client_context, destinations.ca_certificates)
    except ValueError:
        message = "The --ca file holds no valid certificate."
        raise bad_destination(message, "Give a PEM file.") from None
