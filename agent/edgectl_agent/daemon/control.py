"""`serve`, `start`, `stop` and `check`. Each returns its exit status."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edgectl_agent import launch
from edgectl_agent.system import presence
from edgectl_agent.wire import MANAGEMENT, layout
from edgectl_agent.wire.errors import EdgectlError

RESTART_STATUS = 75
CANNOT_START_STATUS = 78
_STOP_SECONDS = 20
# Importing aiohttp loads the default authorities twice, and C++'s library for one small list. We
# use neither, and they take 3 MB.
_LEAN_IMPORT = {"SSL_CERT_FILE": os.devnull, "FROZENLIST_NO_EXTENSIONS": "1"}

# Stands in for systemd. It holds its pid file's lock as standard input.
_KEEPER = f"""
pid_file=$1
shift
while [ -e "$pid_file" ]; do
    "$@" </dev/null
    case $? in
    {RESTART_STATUS}) ;;
    {CANNOT_START_STATUS}) sleep 5 ;;
    *) sleep 1 ;;
    esac
done
"""


def serve(state: Path) -> int:
    _make_private(state)
    pid_file = presence.lock(state / layout.PID_FILE)
    if pid_file is None:
        raise EdgectlError("agent_running", f"An agent already runs in {state}.", "Stop it first.")
    with suppress(OSError):  # A full disk must not keep the models from serving.
        presence.record_pid(pid_file, os.getpid())
    (state / layout.START_FAILURE).unlink(missing_ok=True)

    with _variables(_LEAN_IMPORT):
        from edgectl_agent.daemon import main  # Only now, so that others can see us starting.

    try:
        return RESTART_STATUS if main.run(state) == "restart" else 0
    except EdgectlError as error:
        with suppress(OSError):
            (state / layout.START_FAILURE).write_text(str(error))
        return CANNOT_START_STATUS


def start(state: Path) -> int:
    _make_private(state)
    if not presence.is_locked(state / layout.PID_FILE):
        if presence.last_failure(state):
            stop(state)  # Its keeper is pausing, and the cause may have been put right.
        _start_keeper(state)
    return check(state)


def stop(state: Path) -> int:
    _end_holder(state / layout.KEEPER_PID_FILE, os.killpg)
    _end_holder(state / layout.PID_FILE, os.kill)
    (state / layout.START_FAILURE).unlink(missing_ok=True)
    return 0


def check(state: Path) -> int:
    if connection := presence.connect_when_ready(state):
        with connection, suppress(OSError):
            connection.settimeout(presence.START_SECONDS)
            connection.sendall(f"GET {MANAGEMENT}/ping HTTP/1.0\r\n\r\n".encode())
            if connection.recv(64).split()[1:2] == [b"200"]:
                return 0
    raise EdgectlError(
        "agent_stopped",
        "The agent does not answer.",
        presence.last_failure(state) or f"See {state / layout.LOG}.",
    )


@contextmanager
def _variables(settings: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)


def _make_private(state: Path) -> None:
    # Two folders deep, so that the socket stays private even if someone opens up the outer one.
    for folder in (state, (state / layout.SOCKET).parent, (state / layout.LOG).parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)


def _start_keeper(state: Path) -> None:
    import subprocess

    pid_file = presence.lock(state / layout.KEEPER_PID_FILE)
    if pid_file is None:
        return
    launcher = state / layout.LAUNCHER  # It follows upgrades, which this process's path does not.
    own = launch.command("edgectl_agent", "--state", str(state))
    agent = [str(launcher)] if launcher.exists() else own
    with (state / layout.CRASH_LOG).open("wb") as crashes:
        keeper = subprocess.Popen(
            [
                "sh",
                "-c",
                _KEEPER,
                "edgectl-keeper",
                state / layout.KEEPER_PID_FILE,
                *agent,
                "serve",
            ],
            stdin=pid_file,
            stdout=crashes,
            stderr=crashes,
            cwd="/",
            start_new_session=True,
        )
    with suppress(OSError):
        presence.record_pid(pid_file, keeper.pid)
    os.close(pid_file)


def _end_holder(pid_file: Path, send: Callable[[int, int], None]) -> None:
    for ending in (signal.SIGTERM, signal.SIGKILL):
        if (pid := presence.holder(pid_file)) is None:
            return
        with suppress(ProcessLookupError):
            send(pid, ending)
        deadline = time.monotonic() + _STOP_SECONDS
        while presence.is_locked(pid_file) and time.monotonic() < deadline:
            time.sleep(presence.POLL_SECONDS)
