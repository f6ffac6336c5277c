"""Servers on loopback, and wrk to load them."""

import os
import signal
import socket
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import psutil

from scripts.serving_peers.memory import resident_bytes

CORES = len(os.sched_getaffinity(0))

_WRK_SCRIPT = """
wrk.method = "POST"
wrk.body = io.open(os.getenv("BODY"), "rb"):read("*a")
function done(summary, latency)
  local e = summary.errors
  local lost = e.connect + e.read + e.write + e.timeout
  print(summary.duration / 1e6, summary.requests, e.status, lost, latency:percentile(50) / 1000)
end
"""


class Spell(NamedTuple):
    """What a load generator counted."""

    seconds: float
    answers: float
    refusals: float
    lost: float
    p50_ms: float
    generator_seconds: float  # of its own CPU time


class Turn(NamedTuple):
    """What one spell of load showed."""

    rate: float  # answers a second, not counting refusals
    p50_ms: float
    cpu_ms: float  # of all the server's processes, for each answer
    generator_cores: float  # that the load generator took from the server
    refusal_rate: float = 0


def median_of(turns: Sequence[Turn]) -> Turn:
    return Turn(*map(statistics.median, zip(*turns, strict=True)))


@dataclass
class Server:
    url: str
    body: bytes
    pid: int
    headers: dict[str, str] = field(default_factory=lambda: {"Content-Type": "application/json"})

    def ask(self) -> bytes:
        request = urllib.request.Request(self.url, self.body, self.headers)
        with urllib.request.urlopen(request, timeout=30) as response:
            return response.read()

    def wait_until_it_answers(self) -> None:
        deadline = time.monotonic() + 120
        while True:
            try:
                self.ask()
                return
            except OSError:
                has_ended = psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
                if has_ended or time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    def load(self, clients: int, seconds: float, *, may_refuse: bool = False) -> Turn:
        """Each client keeps its connection, and asks again as soon as it hears anything."""
        before = self.cpu_seconds()
        took, answers, refusals, lost, p50_ms, generator = self.run_generator(clients, seconds)
        spent = self.cpu_seconds() - before
        if lost or not answers or (refusals and not may_refuse):
            raise SystemExit(f"{self.url} answered {answers:.0f} and failed {lost + refusals:.0f}.")
        self.wait_until_it_answers()  # Let it finish what the clients left behind.
        cpu_ms = spent / answers * 1000
        return Turn(answers / took, p50_ms, cpu_ms, generator / took, refusals / took)

    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:4]) for process in self._processes())

    def memory_mb(self) -> float:
        return resident_bytes([process.pid for process in self._processes()]) / 1e6

    def _processes(self) -> list[psutil.Process]:
        root = psutil.Process(self.pid)
        return [root, *root.children(recursive=True)]

    def run_generator(self, clients: int, seconds: float) -> Spell:
        with tempfile.TemporaryDirectory() as folder:
            script, body = Path(folder, "script.lua"), Path(folder, "body")
            script.write_text(_WRK_SCRIPT)
            body.write_bytes(self.body)
            command = ["wrk", "-t1", f"-c{clients}", "-d1h", "--timeout=30s", "-s", script]
            command += [f"--header={name}: {value}" for name, value in self.headers.items()]
            environment = {**os.environ, "BODY": str(body)}
            wrk = subprocess.Popen([*command, self.url], env=environment, stdout=subprocess.PIPE)
            time.sleep(seconds)
            spent = sum(psutil.Process(wrk.pid).cpu_times()[:2])
            wrk.send_signal(signal.SIGINT)  # Its own durations are whole seconds.
            printed = wrk.communicate()[0]
        took, replies, refusals, lost, p50_ms = map(float, printed.splitlines()[-1].split())
        return Spell(took, replies - refusals, refusals, lost, p50_ms, spent)


@contextmanager
def started(
    command: Sequence[object], path: str, body: bytes, **settings: object
) -> Iterator[Server]:
    """A program that serves on $PORT."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {name: str(value) for name, value in {**settings, "PORT": port}.items()}
    with tempfile.TemporaryDirectory() as folder, Path(folder, "output").open("wb") as output:
        process = subprocess.Popen(
            [str(word) for word in command],
            env={
                **os.environ,
                "OPENBLAS_NUM_THREADS": "1",
                "PYTHONDONTWRITEBYTECODE": "",
                **environment,
            },
            cwd=folder,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            server = Server(f"http://127.0.0.1:{port}{path}", body, process.pid)
            server.wait_until_it_answers()
            yield server
        except OSError:
            print(Path(output.name).read_text()[-3000:])
            raise
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
