"""What a process tells systemd and the kernel, and how a child starts in a worker environment."""

from __future__ import annotations

import ctypes
import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from edgectl_agent import launch
from edgectl_agent.wire import builds, gpu, layout, models

_VARIABLES = ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36

_libc = ctypes.CDLL(None)


def variables_for_children() -> dict[str, str]:
    """Our environment, less what would let a child speak for the service."""
    return {name: value for name, value in os.environ.items() if name not in _VARIABLES}


def notify_ready() -> None:
    _notify(b"READY=1")


def feed_watchdog() -> None:
    _notify(b"WATCHDOG=1")


def _notify(message: bytes) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
            abstract = address.startswith("@")
            manager.sendto(
                message, socket.MSG_DONTWAIT, f"\0{address[1:]}" if abstract else address
            )


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans(is_willing: bool) -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, is_willing)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        _libc.prctl(option, ctypes.c_ulong(value))


def process_environment(
    state: Path, environment: str | None, video: str | None = None
) -> dict[str, str]:
    variables = variables_for_children()
    variables[gpu.FOLDER_VARIABLE] = str(state / gpu.FOLDER)
    variables[builds.OWN_PREFIX_VARIABLE] = str(state / layout.PREFIX)
    variables[models.CODE_VARIABLE] = str(state / layout.ENVIRONMENTS)
    # NumPy only shapes tensors here; its thread pool would spin beside the model's.
    variables["OPENBLAS_NUM_THREADS"] = "1"
    if environment:
        variables[launch.ENVIRONMENT_VARIABLE] = str(state / layout.ENVIRONMENTS / environment)
    if video:
        variables[launch.VIDEO_VARIABLE] = str(state / layout.ENVIRONMENTS / video)
    return variables


def command_in(state: Path, environment: str | None, module: str, *arguments: str) -> list[str]:
    """Like `launch.command`, with the environment's own interpreter if it brings one."""
    python, *rest = launch.command(module, *arguments)
    if environment and (own := state / layout.ENVIRONMENTS / environment / "bin/python").exists():
        python = str(own)
    return [python, *rest]
