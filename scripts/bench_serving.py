"""The agent beside LitServe, MLServer, Triton, http.server and bare interpreters, on all cores.

scripts/bench serving [--rounds 5]        (needs wrk, h2load and Linux)
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np

from scripts.serving_peers.cases import Case, deployed, judged, real_case, tiny_case
from scripts.serving_peers.load import CORES, Server, Turn, median_of, started
from scripts.serving_peers.over_grpc import GrpcServer
from tests.support.local_agent import Http, LocalAgent
from tests.support.models import oracle_python
from tests.support.triton import running_triton

PEERS = Path(__file__).resolve().parent / "serving_peers"
CLIENTS = 8 * CORES
# A shared machine's speed drifts from second to second, so servers take short turns. A round also
# has to end before the agent retires its idle workers.
TURN_SECONDS = 0.6
SETTLING_SECONDS = 2.5
IN_JSON, IN_BINARY, TRITON, FLOOR = "edgectl", "edgectl, binary", "Triton, binary", "http.server"
IN_GRPC, TRITON_IN_GRPC = "edgectl, gRPC", "Triton, gRPC"
OURS = IN_JSON, IN_BINARY, IN_GRPC
# Which settings are best depends on the model and the load, so all run, and the best one counts.
LITSERVE = {
    "LitServe, 1 worker": {"WORKERS": 1, "FRONTS": 1, "THREADS": CORES},
    f"LitServe, {CORES} workers": {"WORKERS": CORES, "FRONTS": 1},
    f"LitServe, {CORES} with fronts": {"WORKERS": CORES, "FRONTS": CORES},
}
MLSERVER = {
    "MLServer, 1 process": {"WORKERS": 0, "THREADS": CORES},
    f"MLServer, {CORES} workers": {"WORKERS": CORES},
}


class Memory(NamedTuple):
    """In MB."""

    busy: float
    after: float  # with all its workers still there, but no client's body


def start_all(stack: ExitStack, case: Case) -> dict[str, Server]:
    def peer(environment: str, program: str, path: str, body: bytes, **settings: int) -> Server:
        command = [oracle_python(environment), PEERS / program]
        if not case.b64:  # More threads only slow the tiny model down.
            settings.pop("THREADS", None)
        return stack.enter_context(started(command, path, body, MODEL=case.model, **settings))

    # One for each kind of request, so that its memory is only what that kind needs.
    ours = {name: deployed(stack.enter_context(LocalAgent()), case) for name in OURS}
    triton, other = (
        stack.enter_context(running_triton({"m": case.model}, instances=CORES)) for _ in range(2)
    )
    servers = {
        IN_JSON: ours[IN_JSON],
        IN_BINARY: in_binary(ours[IN_BINARY].url, ours[IN_BINARY].pid, case.tensor),
        IN_GRPC: GrpcServer.at(urlsplit(ours[IN_GRPC].url).netloc, ours[IN_GRPC].pid, case.tensor),
        TRITON: in_binary(f"http://{triton.http}", triton.pid, case.tensor),
        TRITON_IN_GRPC: GrpcServer.at(other.grpc, other.pid, case.tensor),
    }
    for name, settings in LITSERVE.items():
        servers[name] = peer("litserve", "with_litserve.py", "/predict", case.in_json, **settings)
    for name, settings in MLSERVER.items():
        request = "/v2/models/m/infer", case.in_kserve_json
        servers[name] = peer("mlserver", "with_mlserver.py", *request, **settings)
    return servers | {FLOOR: peer("litserve", "with_http_server.py", "/", case.in_json)}


def in_binary(url: str, pid: int, tensor: np.ndarray) -> Server:
    """A KServe server, sent the tensor's bytes as tritonclient does, and answering in JSON."""
    with Http(url) as ask:
        (given,) = ask("/v2/models/m").json()["inputs"]
    given |= {"shape": tensor.shape, "parameters": {"binary_data_size": tensor.nbytes}}
    head = json.dumps({"inputs": [given]}).encode()
    headers = {"Inference-Header-Content-Length": str(len(head))}
    url = f"http://{urlsplit(url).netloc}/v2/models/m/infer"
    return Server(url, head + tensor.tobytes(), pid, headers)


def start_bare(stack: ExitStack, case: Case, folder: Path) -> Callable[[], float]:
    """A function that gives what one interpreter on each core runs in a second, together."""
    (tensor := folder / "tensor").write_bytes(case.tensor.tobytes())
    command = [oracle_python("litserve"), PEERS / "bare.py", tensor]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    environment = {"MODEL": str(case.model), "OPENBLAS_NUM_THREADS": "1"}
    processes = [
        stack.enter_context(subprocess.Popen(command, env=environment, **pipes))
        for _ in range(CORES)
    ]

    def rate() -> float:
        for process in processes:
            process.stdin.write(f"{TURN_SECONDS}\n".encode())
        return sum(float(process.stdout.readline()) for process in processes)

    return rate


def numbers_in(reply: bytes) -> np.ndarray:
    outputs = json.loads(reply)["outputs"]
    if isinstance(outputs, dict):
        outputs = list(outputs.values())
    tensors = [output["data"] if isinstance(output, dict) else output for output in outputs]
    return np.sort(np.concatenate([np.ravel(tensor) for tensor in tensors]))


def compare(title: str, case: Case, folder: Path, rounds: int) -> bool:
    with ExitStack() as stack:
        bare_rate, servers = start_bare(stack, case, folder), start_all(stack, case)
        ours = numbers_in(servers[IN_JSON].ask())
        for server in servers.values():
            np.testing.assert_allclose(numbers_in(server.ask()), ours, rtol=1e-3, atol=1e-3)
        crowded = {name: server for name, server in servers.items() if name != FLOOR}
        take_turns(crowded, CLIENTS)
        for name in OURS:
            servers[name].load(CLIENTS, 2)  # It adds its workers, and tries batches.
        busy, bare = zip(
            *[(take_turns(crowded, CLIENTS), bare_rate()) for _ in range(rounds)], strict=True
        )
        memory = {name: memory_of(server) for name, server in crowded.items()}
        for name in OURS:
            servers[name].load(1, 3)  # It finds out which copy of the model suits a lone request.
        lone = [take_turns(servers, 1) for _ in range(rounds)]
    figures = medians(busy), medians(lone), memory, statistics.median(bare)
    show(title, *figures)
    return all(targets(*figures, is_tiny=not case.b64))


def memory_of(server: Server) -> Memory:
    with ThreadPoolExecutor() as threads:
        turn = threads.submit(server.load, CLIENTS, 2)
        time.sleep(1.5)
        busy = server.memory_mb()
    turn.result()
    time.sleep(SETTLING_SECONDS)
    return Memory(busy, server.memory_mb())


def take_turns(servers: dict[str, Server], clients: int) -> dict[str, Turn]:
    return {name: server.load(clients, TURN_SECONDS) for name, server in servers.items()}


def medians(rounds: list[dict[str, Turn]]) -> dict[str, Turn]:
    return {name: median_of([turns[name] for turns in rounds]) for name in rounds[0]}


def show(
    title: str, busy: dict[str, Turn], lone: dict[str, Turn], memory: dict[str, Memory], bare: float
) -> None:
    print(f"\n{'':26}{f'{CLIENTS} clients':-^42}{'after':>7}{'1 client':>10}")
    rates = f"{'requests/s':>12}{'CPU ms':>12}{'load, cores':>12}"
    print(f"{title:26}{rates}{'MB':>6}{'MB':>7}{'p50 ms':>10}")
    for name in lone:
        row = ""
        if turn := busy.get(name):
            row = f"{turn.rate:12,.0f}{turn.cpu_ms:12.2f}{turn.generator_cores:12.2f}"
            row += f"{memory[name].busy:6.0f}{memory[name].after:7.0f}"
        print(f"{name:26}{row:49}{lone[name].p50_ms:10.3f}")
    print(f"{f'{CORES} bare interpreters':26}{bare:12,.0f}")
    for name in (TRITON, TRITON_IN_GRPC, *LITSERVE, *MLSERVER):
        ours = {TRITON: IN_BINARY, TRITON_IN_GRPC: IN_GRPC}.get(name, IN_JSON)
        lost = {
            "rate": busy[ours].rate < busy[name].rate,
            "p50": lone[ours].p50_ms > lone[name].p50_ms,
            "memory": memory[ours].after > memory[name].after,
        }
        if any(lost.values()):
            print(f"  edgectl LOSES to {name} in {' and '.join(filter(lost.get, lost))}.")


def targets(
    busy: dict[str, Turn],
    lone: dict[str, Turn],
    memory: dict[str, Memory],
    bare: float,
    *,
    is_tiny: bool,
) -> list[bool]:
    best = max(busy[name].rate for name in (*LITSERVE, *MLSERVER))
    over_floor = lone[IN_JSON].p50_ms / lone[FLOOR].p50_ms
    met = [
        judged("rate / the best Python peer's", busy[IN_JSON].rate / best, 3 if is_tiny else 1),
        judged("p50 / http.server's", over_floor, most=1.5),
    ]
    if is_tiny:
        return met
    tritons_best = max(busy[name].rate for name in (TRITON, TRITON_IN_GRPC))
    ours, tritons = memory[IN_BINARY], memory[TRITON]
    print(f"  While it is busy, edgectl holds {ours.busy / tritons.busy:.2f} of Triton's memory.")
    return [
        *met,
        judged("rate / Triton's best", busy[IN_BINARY].rate / tritons_best, 1),
        judged("rate / the bare interpreters'", busy[IN_BINARY].rate / bare, 0.8),
        judged("memory after load / Triton's", ours.after / tritons.after, most=2 / 3),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        cases = {"tiny model": tiny_case(), "real model": real_case(folder)}
        met = [compare(title, case, folder, rounds) for title, case in cases.items()]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
