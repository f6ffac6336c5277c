"""gRPC under the port's token, TLS and limits, and with clients that misbehave."""

import os
import queue
import random
import signal
import subprocess
from contextlib import ExitStack, closing, suppress

import numpy as np
import pytest
from h2.errors import ErrorCodes
from tritonclient.utils import InferenceServerException

from edgectl.board.client import agent_of, fetch_certificate
from edgectl_agent.daemon.public.grpc.server import MAX_CALLS
from tests.support import models
from tests.support.kserve_clients import (
    BareHttp2,
    framed,
    grpc_client,
    grpc_inputs,
    sample,
    streaming,
    typed_request,
)
from tests.support.local_agent import eventually
from tests.support.serving_models import DATA_TYPES
from tests.support.worker_hooks import BODY, PREDICT, connect, metric, status_of_m

MIB = 1 << 20
ONES = np.ones((1, 4), np.float32)
GOOD = typed_request("m", x=ONES).SerializeToString()
OK, INVALID_ARGUMENT, NOT_FOUND, RESOURCE_EXHAUSTED, UNIMPLEMENTED = 0, 3, 5, 8, 12


def status_of(call, *arguments, **options):
    with pytest.raises(InferenceServerException) as raised:
        call(*arguments, **options)
    return raised.value.status().removeprefix("StatusCode.")


def queued(agent):
    return metric(agent, "edgectl_inference_queue_length")


@pytest.mark.slow
def test_an_open_port_needs_tls_and_the_current_token(start_local_agent, tmp_path):
    agent = start_local_agent(address="127.0.0.2", tls=True, own_certificate=True)
    agent.deploy(models.affine_model(tmp_path / "m.tflite"))
    address, inputs, trusted = agent.status().grpc, grpc_inputs(x=ONES), tmp_path / "board.pem"
    with agent.device() as device:
        trusted.write_text(fetch_certificate(device))
        token = {"authorization": f"Bearer {agent_of(device).token()}"}
        with grpc_client(address) as plain:
            assert status_of(plain.is_server_live, token) == "UNAVAILABLE"
        with grpc_client(address, ssl=True, root_certificates=str(trusted)) as client:
            assert status_of(client.is_server_live) == "UNAUTHENTICATED"
            wrong = {"authorization": token["authorization"][:-1]}
            assert status_of(client.infer, "m", inputs, headers=wrong) == "UNAUTHENTICATED"
            large = np.ones((MIB // 4, 4), np.float32)
            assert client.infer("m", grpc_inputs(x=large), headers=token).as_numpy("y").min() == 3
            with streaming(client, headers=token) as next_answer:
                client.async_stream_infer("m", inputs)
                assert next_answer().as_numpy("y").min() == 3
                agent_of(device).token(renew=True)
                client.async_stream_infer("m", inputs)
                assert next_answer().status() == "StatusCode.UNAUTHENTICATED"

    # curl offers HTTP/2 as well, and has to be given the one that its routes are on.
    curl = ["curl", "-s", "--noproxy", "*", "--cacert", trusted, "-w", " %{http_version}"]
    assert subprocess.check_output([*curl, f"{agent.url}/healthz"]) == b'{"live":true} 1.1'
    assert "Traceback" not in agent.log


@pytest.mark.slow
def test_a_full_queue_refuses_calls_but_only_slows_a_stream(serve):
    agent = serve(workers=1, queue_length=2)
    worker, inputs, answers = status_of_m(agent).pid, grpc_inputs(x=ONES), queue.Queue()
    with grpc_client(agent.status().grpc) as client:
        os.kill(worker, signal.SIGSTOP)
        calls = [client.async_infer("m", inputs, lambda **got: answers.put(got)) for _ in range(3)]
        eventually(lambda: queued(agent) == 2)
        assert status_of(client.infer, "m", inputs) == "RESOURCE_EXHAUSTED"
        assert agent.ask(PREDICT, BODY).status == 429
        for call in calls:
            call.cancel()
        eventually(lambda: queued(agent) == 0)
        os.kill(worker, signal.SIGCONT)

        client.infer("m", inputs)
        with streaming(client) as next_answer:
            for _ in range(100):
                client.async_stream_infer("m", inputs)
            assert all(next_answer().as_numpy("y").min() == 3 for _ in range(100))
    assert metric(agent, "edgectl_inference_requests", "overloaded") == 2


@pytest.mark.slow
def test_a_request_that_crashes_or_hangs_its_worker_fails_alone(serve):
    hook = "value == 6 and os.abort(); value == 7 and time.sleep(60)"
    agent = serve(hook, workers=1, request_seconds=1)
    with grpc_client(agent.status().grpc) as client:
        assert status_of(client.infer, "m", grpc_inputs(x=7 * ONES)) == "DEADLINE_EXCEEDED"
        with streaming(client) as next_answer:
            for value in (1, 6, 2):
                client.async_stream_infer("m", grpc_inputs(x=value * ONES))
            first, crashed, last = (next_answer() for _ in range(3))
    assert (first.as_numpy("y").min(), last.as_numpy("y").min()) == (3, 5)
    assert "worker died" in crashed.message()


@pytest.mark.slow
def test_slow_clients_are_dropped_and_a_quiet_stream_is_kept(serve, tmp_path):
    agent = serve(model=models.affine_model(tmp_path / "m.tflite"), client_seconds=1)
    url, address, inputs = agent.url, agent.status().grpc, grpc_inputs(x=ONES)
    small_request = typed_request("m", x=np.ones((1, 4), np.int8)).SerializeToString()
    with (
        grpc_client(address) as resting,
        grpc_client(address) as streamer,
        streaming(streamer) as next_answer,
        BareHttp2(url) as idle,
        BareHttp2(url) as slow,
        closing(connect(url)) as undecided,
    ):
        resting.infer("m", inputs)
        undecided.sendall(b"PRI * HT")
        slow.state.update_settings({4: 0})  # It has no room for any reply.
        streams = {
            slow.call("ModelInfer"),
            slow.call("ModelStreamInfer", framed(GOOD)[:-1]),
            slow.call("ModelInfer", framed(small_request), end=True),
        }
        resets = [slow.next("StreamReset") for _ in streams]
        assert {(each.stream_id, each.error_code) for each in resets} == {
            (stream, ErrorCodes.ENHANCE_YOUR_CALM) for stream in streams
        }
        assert idle.next("ConnectionTerminated").error_code == ErrorCodes.NO_ERROR
        assert (idle.socket.recv(1), undecided.recv(1)) == (b"", b"")
        assert resting.infer("m", inputs).as_numpy("y").min() == 3  # on a new connection
        streamer.async_stream_infer("m", inputs)
        assert next_answer().as_numpy("y").min() == 3
    assert "Traceback" not in agent.log


@pytest.mark.slow
def test_stalled_uploads_share_the_budget_with_http_and_give_way(serve):
    agent = serve(max_body_bytes=16 * MIB)
    with BareHttp2(agent.url) as client:
        for _ in range(4):
            client.call("ModelInfer", framed(bytes(16 * MIB - 1), 16 * MIB))
        client.call("ServerLive", framed(b""), end=True)
        assert client.status()[0] == OK
        assert agent.ask(PREDICT, b'{"inputs": [[1, 1, 1, 1]]}'.ljust(MIB)).status == 200
        assert client.status()[0] == RESOURCE_EXHAUSTED
    with BareHttp2(agent.url) as client:  # Nothing is held for a client that has left.
        for _ in range(5):
            client.call("ModelInfer", framed(bytes(16 * MIB)), end=True)
            assert client.status()[0] == INVALID_ARGUMENT


@pytest.mark.slow
def test_idle_streams_cannot_lock_a_client_out(serving_agent):
    with ExitStack() as stack:
        clients = [stack.enter_context(BareHttp2(serving_agent.url)) for _ in range(7)]
        for client in clients:
            for _ in range(MAX_CALLS // 6 if client is not clients[-1] else 0):
                client.call("ModelStreamInfer")
            client.state.ping(bytes(8))
            client.flush()
            client.next("PingAckReceived")
        clients[-1].call("ServerLive", framed(b""), end=True)
        assert clients[-1].status()[0] == OK
        assert clients[0].next("StreamReset").stream_id == 1


@pytest.mark.slow
def test_an_agent_that_stops_first_answers_what_it_has_taken(serve):
    agent = serve("value == 6 and time.sleep(0.5)", workers=1)
    status = agent.status()
    with grpc_client(status.grpc) as client, streaming(client) as next_answer:
        for _ in range(2):
            client.async_stream_infer("m", grpc_inputs(x=6 * ONES))
        eventually(lambda: queued(agent) == 1)
        os.kill(status.agent.pid, signal.SIGTERM)
        assert [next_answer().as_numpy("y").min() for _ in range(2)] == [13, 13]
        assert next_answer().status() == "StatusCode.UNAVAILABLE"
    assert "Traceback" not in agent.log


@pytest.mark.parametrize(
    ("data", "headers", "status", "says"),
    [
        (b"", {}, INVALID_ARGUMENT, "without one"),
        (b"\0\0", {}, INVALID_ARGUMENT, "cut short"),
        (framed(b"a", 2), {}, INVALID_ARGUMENT, "cut short"),
        (framed(b"", 2**32 - 1), {}, RESOURCE_EXHAUSTED, "over the limit"),
        (b"\1\0\0\0\2ab", {"grpc-encoding": "gzip"}, INVALID_ARGUMENT, "not gzip"),
        (b"\1\0\0\0\2ab", {"grpc-encoding": "snappy"}, UNIMPLEMENTED, "Use gzip"),
        (framed(GOOD), {"origin": "http://a.example"}, 7, "web pages"),
    ],
)
def test_a_call_that_breaks_the_rules_is_told_which(serving_agent, data, headers, status, says):
    with BareHttp2(serving_agent.url) as client:
        client.call("ModelInfer", data, end=True, headers=headers)
        code, message = client.status()
    assert code == status
    assert says in message


def test_http2_that_is_not_grpc_is_told_so(serving_agent):
    with BareHttp2(serving_agent.url) as client:
        client.call("", end=True, headers={"content-type": "application/json"})
        headers = dict(client.next("ResponseReceived").headers)
    assert headers[b":status"] == b"415"
    assert b"HTTP/1.1" in headers[b"grpc-message"]


def test_a_frame_over_the_limit_is_not_waited_for(serving_agent):
    with BareHttp2(serving_agent.url) as client, pytest.raises(ConnectionError):
        client.socket.sendall(b"\xff\xff\xff\0\0\0\0\0\1" + bytes(15 * MIB))


@pytest.mark.slow
def test_spoiled_messages_and_frames_harm_nothing(serving_agent):
    arrays = {dtype: sample(dtype.replace("float16", "float32")) for dtype in DATA_TYPES}
    good, seeded = typed_request("types", **arrays).SerializeToString(), random.Random(1)
    before, url = serving_agent.status(), serving_agent.url

    def spoiled(data):
        data = bytearray(data)
        for _ in range(seeded.randint(1, 2)):
            data[seeded.randrange(len(data))] = seeded.choice([0, 1, 0x7F, 0x80, 0xFF, 10, 0x2A])
        return bytes(data)

    statuses = set()
    for _ in range(20):
        with BareHttp2(url) as client:
            for _ in range(20):
                client.call("ModelInfer", framed(spoiled(good)), end=True)
                statuses.add(client.status()[0])
    assert statuses >= {OK, INVALID_ARGUMENT}
    assert statuses <= {OK, INVALID_ARGUMENT, NOT_FOUND, RESOURCE_EXHAUSTED}

    for _ in range(150):
        with BareHttp2(url) as client, suppress(ConnectionError):
            frames = []
            client.flush = lambda into=frames, state=client.state: into.append(state.data_to_send())
            client.call("ModelStreamInfer", framed(GOOD) * 2)
            client.state.reset_stream(client.call("ModelInfer", framed(GOOD), end=True))
            client.call("ServerLive", framed(b""), end=True)
            client.socket.sendall(spoiled(b"".join(frames)))
    with grpc_client(before.grpc) as client:
        assert client.is_server_ready()
    after = serving_agent.status()
    assert (after.agent.pid, after.models["types"].pid) == (
        before.agent.pid,
        before.models["types"].pid,
    )
    assert "Traceback" not in serving_agent.log
