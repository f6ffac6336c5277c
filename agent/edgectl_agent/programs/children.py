"""What the agent's long-running children have in common."""

from __future__ import annotations

import io
import socket
import sys
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

from edgectl_agent.system import memory, processes
from edgectl_agent.wire.worker import LENGTHS


def prepare() -> None:
    _be_expendable()
    memory.keep_between_requests()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)


def frames_from(agent: socket.socket) -> Generator[tuple[bytes, bytes]]:
    """Each header with its body, until the agent hangs up."""
    with agent.makefile("rb") as stream:
        while len(lengths := stream.read(LENGTHS.size)) == LENGTHS.size:
            header_bytes, body_bytes = LENGTHS.unpack(lengths)
            yield stream.read(header_bytes), stream.read(body_bytes)


def _be_expendable() -> None:
    """Be the first to go when memory runs out, and never outlive the agent, even if hung."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("500")
    processes.die_with_parent()
