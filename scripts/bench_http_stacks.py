"""Why the agent uses aiohttp and orjson: the candidates that have aarch64 wheels, side by side.

scripts/bench http_stacks        (needs wrk, and Linux)
"""

import statistics
import subprocess
from contextlib import ExitStack
from pathlib import Path

from scripts.serving_peers.load import started
from tests.support.models import oracle_python

STACKS = Path(__file__).resolve().parent / "serving_peers/stacks.py"


def main() -> None:
    program = [oracle_python("http-stacks"), STACKS]
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(started([*program, name], "/", bytes(300)))
            for name in ("aiohttp", "uvicorn", "granian")
        }
        rounds = [
            {name: server.load(16, 1)[0] for name, server in servers.items()} for _ in range(5)
        ]
        print(f"{'300-byte echo':18}{'requests/s':>10}{'MB':>10}")
        for name, server in servers.items():
            rate = statistics.median(rates[name] for rates in rounds)
            print(f"{name:18}{rate:10,.0f}{server.memory_mb():10.0f}", flush=True)
    subprocess.run([*program, "json"], check=True)


if __name__ == "__main__":
    main()
