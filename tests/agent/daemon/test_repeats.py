"""Requests with a head that is known skip aiohttp, and have to mean just what they would to it."""

import http.client
import json
import random
import socket
import ssl
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest

from edgectl.board.client import agent_of
from edgectl_agent.wire.status import CertificateRequest
from tests.support import models
from tests.support.local_agent import Http, eventually
from tests.support.worker_hooks import BODY, PREDICT, connect, head, metric, replies_on

AFFINE = "/v1/models/affine:predict"


def is_a_repeat(response):
    return response.getheader("Server") is None


def unheard_of():
    return {"X-Request-Id": uuid.uuid4().hex}


def test_repeats_of_any_length_and_their_errors_are_answered_like_the_first(serving_agent):
    with Http(serving_agent.url) as ask:
        for body in (BODY, {"inputs": [[0.5] * 4] * 30_000}, {"inputs": [[1]]}, b"", BODY):
            again, fresh = ask(AFFINE, body), serving_agent.ask(AFFINE, body, unheard_of())
            assert not is_a_repeat(fresh)
            assert (again.status, again.data) == (fresh.status, fresh.data)
            for name in ("Content-Type", "Edgectl-Model-Version"):
                assert again.getheader(name) == fresh.getheader(name)
        assert is_a_repeat(again)
        assert ask(AFFINE, BODY, {"Origin": "http://a.example"}).status == 403


def test_a_head_is_known_on_a_new_connection_which_is_closed_if_it_asks(serving_agent):
    headers = unheard_of() | {"Connection": "close"}
    first, second = (serving_agent.ask(AFFINE, BODY, headers) for _ in range(2))
    assert (is_a_repeat(first), is_a_repeat(second), second.data) == (False, True, first.data)
    assert second.getheader("Connection") == "close"

    body = json.dumps(BODY).encode()
    request = head(len(body), AFFINE).replace(b"Host", b"Connection: close\r\nHost") + body
    for copies in (1, 2):
        with closing(connect(serving_agent.url)) as client, client.makefile("rb") as stream:
            client.sendall(request * copies)
            assert stream.read().count(first.data) == 1


def test_old_heads_are_forgotten_and_long_ones_never_kept(serving_agent):
    old, long = unheard_of(), {"X-Padding": "a" * 3000}
    with Http(serving_agent.url) as ask:
        assert [is_a_repeat(ask(AFFINE, BODY, each)) for each in (old, old)] == [False, True]
        for _ in range(128):
            ask(AFFINE, BODY, unheard_of())
        answers = [ask(AFFINE, BODY, each) for each in (old, long, long)]
    assert [(each.status, is_a_repeat(each)) for each in answers] == [(200, False)] * 3


def test_a_crowd_that_arrives_at_once_is_all_answered_and_mostly_unparsed(serving_agent):
    body, url = json.dumps(BODY).encode(), serving_agent.url
    request = head(len(body), f"{AFFINE}?{uuid.uuid4().hex}") + body
    agent = psutil.Process(serving_agent.status().agent.pid)
    with ExitStack() as stack:
        clients = [stack.enter_context(connect(url)) for _ in range(120)]
        serving_agent.ask("/healthz")
        agent.suspend()
        stack.callback(agent.resume)
        for client in clients:
            client.sendall(request)
        agent.resume()
        replies = [client.recv(4096) for client in clients]
    assert all(reply.startswith(b"HTTP/1.1 200") for reply in replies)
    assert sum(b"Server:" in reply for reply in replies) <= 64


@pytest.mark.parametrize("spaces", range(9))
def test_a_large_binary_tensor_arrives_whole_after_json_of_any_length(serving_agent, spaces):
    x = np.arange(1 << 16, dtype=np.float32).reshape(-1, 4)
    given = {"name": "x", "datatype": "FP32", "shape": x.shape}
    given["parameters"] = {"binary_data_size": x.nbytes}
    text = json.dumps({"inputs": [given], "parameters": {"binary_data_output": True}})
    text = text.encode() + b" " * spaces
    for _ in range(2):
        headers = {"Inference-Header-Content-Length": str(len(text))}
        answer = serving_agent.ask("/v2/models/affine/infer", text + x.tobytes(), headers)
        assert answer.data.endswith((2 * x + 1).tobytes())


@pytest.mark.parametrize("seed", range(6))
def test_answers_keep_their_order_however_requests_are_pipelined_and_split(serving_agent, seed):
    chance, stream, wanted = random.Random(seed), [], []
    for number in range(40):
        body = json.dumps({"inputs": [[number] * 4]}).encode().ljust(chance.choice([0, 70_000]))
        chunked = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        plain = head(len(body), AFFINE) + body
        other = head(0, AFFINE).partition(b"Content-Length")[0] + chunked
        stream.append(chance.choice([plain, plain, plain, other]))
        wanted.append({"outputs": [[2 * number + 1] * 4]})
    found = []
    with closing(connect(serving_agent.url)) as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while stream:
            count = min(chance.choice([1, 1, 1, 2, 3]), len(stream))
            data, stream = b"".join(stream[:count]), stream[count:]
            cut = chance.choice([0, 30, 75, len(data) - 1, chance.randrange(len(data))])
            client.sendall(data[:cut])
            time.sleep(0.001)
            client.sendall(data[cut:])
            found += [json.loads(body) for _, body in replies_on(client, count)]
    assert found == wanted


@pytest.mark.slow
def test_a_replaced_token_stops_working_on_a_connection_that_is_open(start_local_agent, tmp_path):
    agent = start_local_agent(address="127.0.0.2", tls=True, own_certificate=True)
    agent.deploy(models.affine_model(tmp_path / "m.tflite"))
    with agent.device() as device, Http(agent.url) as ask:
        certificate = agent_of(device).certificate(CertificateRequest(names=("127.0.0.2",)))
        trust = ssl.create_default_context(cadata=certificate)
        ask.connection = http.client.HTTPSConnection(urlsplit(agent.url).netloc, context=trust)
        token = {"Authorization": f"Bearer {agent_of(device).token()}"}
        answers = [ask(PREDICT, BODY, token) for _ in range(2)]
        assert [(each.status, is_a_repeat(each)) for each in answers] == [(200, False), (200, True)]
        wrong = {"Authorization": token["Authorization"][:-1] + "x"}
        assert [ask(PREDICT, BODY, each).status for each in (wrong, {}, token)] == [401, 401, 200]
        agent_of(device).token(renew=True)
        assert ask(PREDICT, BODY, token).status == 401
        ask.connection.close()
        assert ask(PREDICT, BODY, token).status == 401


@pytest.mark.slow
def test_a_repeat_has_the_same_limits_and_is_answered_before_the_agent_stops(serve):
    agent = serve("time.sleep(value == 7)", workers=1, max_body_bytes=1000, client_seconds=1)
    url, good = agent.url, json.dumps(BODY).encode()
    with closing(connect(url)) as client:
        for size, status in ((1000, 200), (1000, 200), (1001, 413), (1000, 200)):
            client.sendall(head(size) + good.ljust(size))
            assert replies_on(client)[0][0] == status
        client.sendall(head(1000) + good)
        assert client.recv(1) == b""  # It stalled, and was dropped.
    with Http(url) as first, Http(url) as second, ThreadPoolExecutor() as threads:
        assert [ask(PREDICT, BODY).status for ask in (first, second)] == [200, 200]
        slow = [threads.submit(ask, PREDICT, {"inputs": [[7] * 4]}) for ask in (first, second)]
        eventually(lambda: metric(agent, "edgectl_inference_queue_length"))
        agent.stop()
        assert [(each.result().status, is_a_repeat(each.result())) for each in slow] == [
            (200, True)
        ] * 2
