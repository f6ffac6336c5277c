"""A child process with all that it starts, and its output in the agent's log."""

from __future__ import annotations

import asyncio
import logging
import os
import re
import signal
import subprocess
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Protocol

import psutil

from edgectl_agent.supervision.adoption import Adopted

log = logging.getLogger("worker")

LOGS_HINT = "See `edgectl logs`."

_LONGEST_LINE = 2000
_REMEMBERED_MESSAGES = 256
# Times, addresses and sizes differ between repeats of what is one message.
_NUMBERS = re.compile(rb"0x[0-9a-fA-F]+|\d+")


class Output(Protocol):
    last_line: str

    def feed(self, data: bytes) -> None: ...


def spawn(
    command: Sequence[str], variables: Mapping[str, str], descriptors: Sequence[int] = ()
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        command,
        env=variables,
        pass_fds=descriptors,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )


class Child:
    def __init__(self, process: subprocess.Popen[bytes] | Adopted, output: Output) -> None:
        self._log = output
        self._process = process
        assert self._process.stdout
        self._output = self._process.stdout
        self.pid = self._process.pid
        self._observed = psutil.Process(self.pid)
        os.set_blocking(self._output.fileno(), False)
        asyncio.get_running_loop().add_reader(self._output, self._pass_output_on)

    def memory_bytes(self) -> int | None:
        try:
            return sum(each.memory_info().rss for each in (self._observed, *self._helpers()))
        except psutil.Error:
            return None

    async def how_it_ended(self) -> str:
        """The rest of a sentence about a child that has hung up."""
        await self._wait(1)
        await self.end()
        code = self._process.returncode or 0
        if code == -signal.SIGKILL:
            return "was killed, perhaps for want of memory."
        how = f"died ({signal.strsignal(-code)})." if code < 0 else f"exited with status {code}."
        return f"{how} Its last output was: {self._log.last_line}" if self._log.last_line else how

    def kill(self) -> None:
        if self._output.closed:
            return
        # The whole group, as it may have children of its own.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._pass_output_on()
        asyncio.get_running_loop().remove_reader(self._output)
        self._output.close()

    async def end(self, grace_seconds: float = 0) -> None:
        """With some grace, it is asked to end before it is killed."""
        try:
            if grace_seconds:
                self._process.terminate()
                await self._wait(grace_seconds)
        finally:
            self.kill()
            await self._wait(None)

    def _helpers(self) -> list[psutil.Process]:
        """Its children whose memory counts. None by default, as finding them reads all /proc."""
        return []

    async def _wait(self, seconds: float | None) -> None:
        if self._process.poll() is None:
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                await asyncio.to_thread(self._process.wait, seconds)

    def _pass_output_on(self) -> None:
        with suppress(BlockingIOError):
            if data := os.read(self._output.fileno(), 1 << 16):
                self._log.feed(data)
            else:
                asyncio.get_running_loop().remove_reader(self._output)


class OutputLog:
    """A message that repeats is counted, and not logged each time."""

    def __init__(self, label: str, without_secrets: Callable[[str], str] = str) -> None:
        self._label = label
        self._without_secrets = without_secrets
        self._counts: OrderedDict[bytes, int] = OrderedDict()
        self._unfinished = b""
        self.last_line = ""
        self.repeats = 0

    def feed(self, data: bytes) -> None:
        *lines, self._unfinished = (self._unfinished + data).replace(b"\r", b"\n").split(b"\n")
        if len(self._unfinished) > _LONGEST_LINE:
            lines.append(self._unfinished)
            self._unfinished = b""
        for line in lines:
            if line.strip():
                self._count(line[:_LONGEST_LINE])

    def _count(self, line: bytes) -> None:
        message = _NUMBERS.sub(b"0", line)
        count = self._counts[message] = self._counts.pop(message, 0) + 1
        if len(self._counts) > _REMEMBERED_MESSAGES:
            self._counts.popitem(last=False)
        self.last_line = self._without_secrets(line.decode(errors="replace"))
        if count == 1:
            log.info("%s: %s", self._label, self.last_line)
            return
        self.repeats += 1
        if str(count).rstrip("0") == "1":
            log.info("%s: %s times so far: %s", self._label, f"{count:,}", self.last_line)
