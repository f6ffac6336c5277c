"""Makes two workers of one. They share every page that neither changes, such as the weights."""

from __future__ import annotations

import gc
import os
import socket
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from edgectl_agent.system import memory, processes
from edgectl_agent.wire.worker import PID

_POLL_SECONDS = 0.001
_POLLS_FOR_THREADS = 20  # A thread is still listed for a moment after it was joined.


def fork(replies: socket.socket) -> Sequence[int]:
    """In the new worker, its descriptors for requests and replies. In the old one, nothing."""
    descriptors = socket.recv_fds(replies, 1, 3)[1]
    if _has_no_children() and _has_one_thread() and _fork_for_the_agent():
        *sockets, output = descriptors
        try:
            os.write(sockets[1], PID.pack(os.getpid()))
        except OSError:
            os._exit(1)
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output, stream.fileno())
        os.close(output)
        return sockets
    for descriptor in descriptors:
        os.close(descriptor)
    return ()


def _has_no_children() -> bool:
    """Two workers that spoke to one helper would get each other's answers."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return True
    return False


def _has_one_thread() -> bool:
    """No other thread comes along, and a runtime would wait for its own for ever."""
    for _ in range(_POLLS_FOR_THREADS):
        if len(list(Path("/proc/self/task").iterdir())) == 1:
            return True
        time.sleep(_POLL_SECONDS)
    return False


def _fork_for_the_agent() -> bool:
    """True in the new process. Its parent exits at once, and so the agent adopts it."""
    agent = os.getppid()
    sys.stdout.flush()
    gc.collect()
    gc.freeze()  # A collection writes to every object that it looks at.
    memory.give_back()
    try:
        go_between = os.fork()
    except OSError:
        return False
    if go_between:
        os.waitpid(go_between, 0)
        return False
    go_between = os.getpid()
    with suppress(OSError):
        if os.fork() == 0 and _is_adopted(go_between, by=agent):
            return True
    os._exit(0)


def _is_adopted(parent: int, by: int) -> bool:
    os.setsid()
    while os.getppid() == parent:
        time.sleep(_POLL_SECONDS)
    processes.die_with_parent()
    return os.getppid() == by
