"""Things that are one process each, such as streams.

The old version stops before the new one starts, as it may hold a camera or a port.
"""

from __future__ import annotations

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from typing import Any, Generic, NoReturn, TypeVar

from edgectl_agent.supervision.kinds import Kind, S, Takeover
from edgectl_agent.supervision.restarts import Restarts, as_fault
from edgectl_agent.wire.deployments import Begin, Health, Traffic, Verdict, Version
from edgectl_agent.wire.errors import EdgectlError, NotFoundError

log = logging.getLogger("serving")


class Solo(ABC, Generic[S]):
    """One name, through all its versions. It lives again whenever its process dies."""

    def __init__(self, release: Version[S]) -> None:
        self.release = release
        self.restarts = 0
        self.crash: EdgectlError | None = None  # the latest of this version's
        self._keeping: asyncio.Task[NoReturn] | None = None

    async def run(self, release: Version[S]) -> None:
        await self._halt()
        self.release, self.crash = release, None
        await self._prepare()
        self._keeping = asyncio.create_task(self._keep_running())

    async def stop(self, *, for_good: bool) -> None:
        await self._halt()
        await self._close(for_good=for_good)

    async def confirm(self) -> None:
        """This version stays, so forget what was kept for going back to another."""

    @abstractmethod
    async def settle(self) -> None:
        """Wait until a new version has started, and raise if it cannot work."""

    @abstractmethod
    def trouble(self) -> EdgectlError | None:
        """What keeps a process that has not crashed from doing its work, if anything does."""

    @abstractmethod
    async def _prepare(self) -> None:
        """Open or adjust whatever outlasts a process, for `self.release`."""

    @abstractmethod
    async def _live(self) -> NoReturn:
        """Start the process, and raise why it ended. Being cancelled ends it."""

    @abstractmethod
    async def _close(self, *, for_good: bool) -> None:
        """Undo `_prepare`. For good, also delete what it has stored."""

    async def _keep_running(self) -> NoReturn:
        restarts = Restarts(self.release.name)
        while True:
            born = time.monotonic()
            try:
                await self._live()
            except Exception as failure:
                self.crash = as_fault(failure)
                self.restarts += 1
                await asyncio.sleep(restarts.pause_after(self.crash, time.monotonic() - born))

    async def _halt(self) -> None:
        keeping, self._keeping = self._keeping, None
        if keeping:
            keeping.cancel()
            await asyncio.wait([keeping])


T = TypeVar("T", bound=Solo[Any])


class Solos(Kind[S], Generic[S, T]):
    """All of one kind, by their stored names."""

    def __init__(self) -> None:
        self.all: dict[str, T] = {}

    async def start(self, releases: list[Version[S]]) -> None:
        """One that cannot start must not keep the agent from serving the rest."""
        for release in releases:
            try:
                await self.become(release)
            except (EdgectlError, OSError) as failure:
                self.all[release.name].crash = fault = as_fault(failure)
                log.error("%s cannot start. %s", release.name, fault)

    async def stop(self) -> None:
        await asyncio.gather(*(solo.stop(for_good=False) for solo in self.all.values()))

    def get(self, name: str) -> T:
        if name not in self.all:
            raise self._not_found(name)
        return self.all[name]

    def running(self, name: str) -> Version[S]:
        return self.get(name).release

    def takeover(self, release: Version[S], request: Begin[S]) -> Takeover[S]:
        return _Replacement(self, release)

    async def become(self, release: Version[S]) -> None:
        if release.name not in self.all:
            self.all[release.name] = self._make(release)
        await self.all[release.name].run(release)

    async def remove(self, name: str) -> None:
        await self.all.pop(name).stop(for_good=True)

    @abstractmethod
    async def check(self, release: Version[S]) -> None:
        """Raise what can be told against a version while the old one still runs."""

    @abstractmethod
    def _make(self, release: Version[S]) -> T: ...

    @abstractmethod
    def _not_found(self, name: str) -> NotFoundError: ...


class _Replacement(Takeover[S]):
    def __init__(self, solos: Solos[S, Any], release: Version[S]) -> None:
        old: Solo[S] | None = solos.all.get(release.name)
        super().__init__(release, old.release if old else None)
        self._solos = solos
        self._has_switched = False

    async def verify(self) -> Verdict:
        await self._solos.check(self.release)
        return Verdict(verified="ran")

    async def switch(self) -> None:
        if self.changes:
            self._has_switched = True
            await self._solos.become(self.release)

    async def settle(self) -> None:
        if self.changes:
            await self._solos.get(self.release.name).settle()

    async def health(self) -> Health:
        solo: Solo[S] = self._solos.get(self.release.name)
        fault = solo.crash or solo.trouble()
        return Health(new=Traffic(), old=Traffic(), fault=fault.message if fault else None)

    async def finish(self, is_committed: bool) -> None:
        if not self._has_switched:
            return
        if not is_committed:
            if not self.old:
                await self._solos.remove(self.release.name)
                return
            await self._solos.become(self.old)
        await self._solos.get(self.release.name).confirm()
