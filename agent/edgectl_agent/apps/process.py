"""An app's command with every process that it starts, even those that leave its group."""

from __future__ import annotations

import asyncio
import signal
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from edgectl_agent import launch
from edgectl_agent.jobs.processes import family
from edgectl_agent.supervision.children import Child, Output, spawn

# Its processes inherit this, so they are found even after their parent, or the agent, has died.
MARK_VARIABLE = "EDGECTL_APP_FOLDER"

_GRACE_SECONDS = 8
_KILL_SECONDS = 5  # One that waits for a broken disk does not die.
_POLL_SECONDS = 0.05


class AppProcess(Child):
    def __init__(
        self, command: Sequence[str], folder: Path, variables: Mapping[str, str], output: Output
    ) -> None:
        program = launch.command("edgectl_agent.programs.app", str(folder), *command)
        super().__init__(spawn(program, variables), output)
        self._mark = variables[MARK_VARIABLE]

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def resident_bytes(self) -> int:
        """This and `stop` read all of /proc."""
        total = 0
        for member in self._members():
            with suppress(psutil.Error):
                total += member.memory_info().rss
        return total

    async def stop(self) -> None:
        """All are asked to end, so that a program under a shell can save its work too."""
        members = await asyncio.to_thread(self._members)
        _signal(members, signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_SECONDS
        while any(map(_is_alive, members)) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        _signal(members, signal.SIGKILL)
        await self.end()
        await asyncio.to_thread(kill_marked, self._mark)

    def _members(self) -> list[psutil.Process]:
        """Parents first, or a shell may see its child end, and exit before it hears the signal."""
        descendants = family(self.pid) if self._process.returncode is None else []
        return [*descendants, *_marked(self._mark).difference(descendants)]


def kill_marked(mark: str) -> None:
    """Until none is left, as one may be starting others."""
    deadline = time.monotonic() + _KILL_SECONDS
    while (left := _marked(mark)) and time.monotonic() < deadline:
        _signal(left, signal.SIGKILL)
        time.sleep(_POLL_SECONDS)


def _marked(mark: str) -> set[psutil.Process]:
    found = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if (process := psutil.Process(pid)).environ().get(MARK_VARIABLE) == mark:
                found.add(process)
    return found


def _signal(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
