"""An agent whose workers do something of a test's choosing before each run of a model."""

import http.client
import socket
from urllib.parse import urlsplit

import psutil
import pytest

from tests.support import models
from tests.support.local_agent import eventually

PREDICT = "/v1/models/m:predict"
BODY = {"inputs": [[1, 1, 1, 1]]}
A_THREAD = "threading.Thread(target=time.sleep, args=[600], daemon=True).start()"

_HOOK = """
import ctypes, os, subprocess, threading, time, warnings
from edgectl_agent.inference.model import Model
run, kept = Model.run, []
def hooked(self, inputs, *others):
    values = next(iter(inputs.values()))
    value = float(values.flat[0])
    {}
    return run(self, inputs, *others)
Model.run = hooked
"""


@pytest.fixture
def serve(start_local_agent, tmp_path):
    """Serves y = 2x + 1 as `m`. `on_each_call` is Python that sees `value`, `values` and `kept`."""

    def start(on_each_call=None, model=None, workers=None, threads=None, **limits):
        hook = on_each_call and _HOOK.format(on_each_call)
        agent = start_local_agent(worker_hook=hook, limits=limits)
        model = model or models.affine_model(tmp_path / "m.tflite", shape=(1, 4))
        agent.deploy(model, name="m", workers=workers, threads=threads)
        return agent

    return start


def status_of_m(agent):
    return agent.status().models["m"]


def children_of(agent):
    return psutil.Process(agent.status().agent.pid).children()


def wait_for_more(responses, count=20):
    wanted = len(responses) + count
    eventually(lambda: len(responses) >= wanted)


def metric(agent, name, label=""):
    lines = agent.ask("/metrics").data.decode().splitlines()
    return next(int(line.split()[-1]) for line in lines if line.startswith(name) and label in line)


def connect(url, source="127.0.0.1"):
    address = urlsplit(url)
    return socket.create_connection((address.hostname, address.port), 20, (source, 0))


def head(size, path=PREDICT):
    return f"POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: {size}\r\n\r\n".encode()


def replies_on(client, count=1):
    """The status and the body of each."""
    replies = []
    with client.makefile("rb") as stream:
        for _ in range(count):
            status = int(stream.readline().split()[1])
            size = int(http.client.parse_headers(stream)["Content-Length"])
            replies.append((status, stream.read(size)))
    return replies
