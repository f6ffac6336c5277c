"""What the agent still gets done when 600 clients retry at once, and what it holds when idle.

scripts/bench overload [--rounds 5]        (needs wrk, h2load and Linux)
"""

import argparse
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from edgectl_agent.wire.config import Limits
from scripts.serving_peers.cases import Case, deployed, judged, real_case, tiny_case
from scripts.serving_peers.load import Server, Turn, median_of
from scripts.serving_peers.over_grpc import GrpcServer
from tests.support.local_agent import Http, LocalAgent

FLOOD, CALM = 600, (16, 64)  # clients; the peak is the better of the two that fit in the queue
CALM_SECONDS, FLOOD_SECONDS = 1, 6
CONNECTING_SECONDS = 1  # They count towards the rate, but no refusal is timed in them.
SETTLING_SECONDS = 3


def flood(server: Server) -> tuple[Turn, list[float]]:
    """And the milliseconds that one more client waited for each refusal, which wrk cannot tell."""
    waits, path = [], urlsplit(server.url).path
    with ThreadPoolExecutor() as threads, Http(server.url) as ask:
        ask(path, server.body)  # It connects ahead of the crowd.
        turn = threads.submit(server.load, FLOOD, FLOOD_SECONDS, may_refuse=True)
        ends = time.perf_counter() + FLOOD_SECONDS
        time.sleep(CONNECTING_SECONDS)
        while (started := time.perf_counter()) < ends:
            if ask(path, server.body).status == HTTPStatus.TOO_MANY_REQUESTS:
                waits.append((time.perf_counter() - started) * 1000)
    return turn.result(), waits


def shown(title: str, peaks: list[Turn], floods: list[Turn]) -> float:
    """Returns the share of the peak that the floods kept."""
    print(f"\n{title:28}{'answers/s':>12}{'refusals/s':>12}{'CPU ms':>10}{'load, cores':>13}")
    for name, turn in (("at its peak", median_of(peaks)), (f"{FLOOD} clients", median_of(floods))):
        rates = f"{turn.rate:12,.0f}{turn.refusal_rate:12,.0f}"
        print(f"{name:28}{rates}{turn.cpu_ms:10.2f}{turn.generator_cores:13.2f}")
    return statistics.median(f.rate / peak.rate for f, peak in zip(floods, peaks, strict=True))


def peak_of(server: Server) -> Turn:
    return max(server.load(clients, CALM_SECONDS) for clients in CALM)


def dear_overload(title: str, server: Server, rounds: int) -> bool:
    """Such clients are refused at a steady rate, so their refusals have no time to keep to."""
    server.load(CALM[0], 3)
    turns = [
        (peak_of(server), server.load(FLOOD, FLOOD_SECONDS, may_refuse=True)) for _ in range(rounds)
    ]
    peaks, floods = map(list, zip(*turns, strict=True))
    kept = shown(title, peaks, floods)
    print(f"  Half of all replies came within {median_of(floods).p50_ms:.0f} ms.")
    return judged("useful rate / the peak", kept, 0.7)


def overload(title: str, server: Server, rounds: int) -> list[bool]:
    server.load(CALM[0], 3)  # It adds its workers, and tries batches.
    peaks, floods, waits = [], [], []
    for _ in range(rounds):
        peaks.append(peak_of(server))
        turn, more_waits = flood(server)
        floods.append(turn)
        waits += more_waits
    kept = shown(title, peaks, floods)
    is_level = judged("useful rate / the peak", kept, 0.7)
    if not waits:
        print("  The client that times its refusals was answered every time.")
        return [is_level]
    p50, p90 = np.percentile(waits, (50, 90))
    return [
        is_level,
        judged(f"p50 of {len(waits)} refusals, in ms", p50, most=50),
        judged("their p90", p90, most=50),
    ]


def measure(title: str, case: Case, rounds: int) -> list[bool]:
    with LocalAgent() as agent:
        server = deployed(agent, case)
        time.sleep(SETTLING_SECONDS)
        before = agent.status()
        met = overload(title, server, rounds)
        reconnecting = replace(server, headers={"Connection": "close"})
        met.append(dear_overload(f"{title}, reconnecting", reconnecting, rounds))
        busy = agent.status().models["m"].workers
        time.sleep(Limits().idle_worker_seconds + SETTLING_SECONDS)
        after = agent.status()
        met += [
            judged("the idle agent's RSS before, in MB", before.agent.memory_bytes / 1e6, most=50),
            judged("and after", after.agent.memory_bytes / 1e6, most=50),
            judged(f"idle workers, of {busy} under load", after.models["m"].workers, most=1),
        ]
        over_grpc = GrpcServer.at(after.grpc, server.pid, case.tensor)
        met.append(dear_overload(f"{title}, gRPC", over_grpc, rounds))
        time.sleep(2 * SETTLING_SECONDS)
        print(f"  The agent is left with {agent.status().agent.memory_bytes / 1e6:.0f} MB.")
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        met = measure("tiny model", tiny_case(), rounds)
        met += measure("real model", real_case(Path(folder)), rounds)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
