"""More requests and more bytes than the agent takes."""

import asyncio
import json
import os
import select
import signal
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from edgectl_agent.daemon.public.refusals import PARSED_SECONDS, Refusals
from edgectl_agent.serving import gateway
from edgectl_agent.serving.cores import Cores
from edgectl_agent.serving.errors import OverloadedError
from edgectl_agent.serving.gateway import BodyBudget, Upload
from edgectl_agent.serving.queue import OPERATOR
from edgectl_agent.serving.service import Service
from edgectl_agent.wire.config import Limits
from edgectl_agent.wire.deployments import Release
from edgectl_agent.wire.models import ModelSpec
from edgectl_agent.wire.worker import Infer
from tests.support.kserve_clients import grpc_client, grpc_inputs
from tests.support.local_agent import Http, eventually, steady_load
from tests.support.worker_hooks import BODY, PREDICT, connect, head, metric, replies_on, status_of_m

MIB = 1 << 20
GOOD = json.dumps(BODY).encode()


def statuses(client, count=1):
    return [status for status, _ in replies_on(client, count)]


@pytest.fixture
def full(serve):
    """An agent whose only worker is frozen, with one request in it and two in a full queue."""
    agent = serve(workers=1, queue_length=2)
    worker, url = status_of_m(agent).pid, agent.url
    os.kill(worker, signal.SIGSTOP)
    with ExitStack() as stack:
        clients = [stack.enter_context(connect(url)) for _ in range(3)]
        for client in clients:
            client.sendall(head(2) + b"{}")
            agent.ask("/healthz")
        assert metric(agent, "edgectl_inference_queue_length") == 2
        yield SimpleNamespace(
            agent=agent, url=url, clients=clients, thaw=lambda: os.kill(worker, signal.SIGCONT)
        )
        os.kill(worker, signal.SIGCONT)


@pytest.mark.slow
def test_a_full_queue_refuses_at_once_and_clients_that_leave_give_up_their_place(full):
    refused = full.agent.ask(PREDICT, BODY)
    assert (refused.status, refused.getheader("Retry-After")) == (429, "1")
    for client in full.clients:
        client.close()
    eventually(lambda: metric(full.agent, "edgectl_inference_queue_length") == 0)
    full.thaw()
    assert full.agent.ask(PREDICT, BODY).status == 200
    assert metric(full.agent, "edgectl_inference_requests", "invalid") == 1


@pytest.mark.slow
def test_retries_are_paced_and_counted_and_served_once_there_is_room(full):
    with Http(full.url) as ask:
        started = time.monotonic()
        refusals = [ask(PREDICT, BODY) for _ in range(6)]
        assert time.monotonic() - started > 4 * 0.03  # The first two may come at once.
        assert {(r.status, r.getheader("Retry-After"), r.data) for r in refusals} == {
            (429, "1", refusals[0].data)
        }
        assert [r.getheader("Server") is None for r in refusals] == [False] + [True] * 5  # unparsed
        assert [ask("/healthz").status, ask(PREDICT, BODY).status] == [200, 429]
        full.thaw()
        assert [statuses(client) for client in full.clients] == [[400]] * 3
        assert ask(PREDICT, BODY).json() == {"outputs": [[3, 3, 3, 3]]}
    assert metric(full.agent, "edgectl_inference_requests", "overloaded") == 7


@pytest.mark.slow
def test_refusals_keep_their_place_among_pipelined_requests_and_large_bodies(full):
    refused, other = head(len(GOOD)) + GOOD, b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"
    large = head(MIB // 2) + bytes(MIB // 2)
    with closing(connect(full.url)) as client:
        for requests in ([refused], [refused, other, refused], [refused, other], [large], [large]):
            client.sendall(b"".join(requests))
            assert statuses(client, len(requests)) == [200 if r is other else 429 for r in requests]
        client.sendall(other)
        assert statuses(client) == [200]


@pytest.mark.slow
def test_a_crowd_that_retries_at_once_is_refused_no_faster_than_it_is_held(serve):
    agent = serve("time.sleep(0.005)", workers=1, threads=1, queue_length=2)
    started = time.monotonic()
    with steady_load(agent.url, PREDICT, BODY, clients=20) as responses:
        eventually(lambda: sum(response.status == 200 for response in responses) > 100)
    refusals = [response for response in responses if response.status == 429]
    assert 20 < len(refusals) < 20 * (2 + (time.monotonic() - started) / 0.035)
    assert {response.status for response in responses} == {200, 429}


def test_dear_refusals_go_at_once_for_one_crowd_and_then_at_a_steady_rate():
    refusals = Refusals()
    waits = [refusals.take_turn(100, PARSED_SECONDS, now=1) for _ in range(5000)]
    assert max(waits[:1000]) == 0
    assert waits[1000 + 500] == pytest.approx(1.5)
    assert max(waits) == 2
    assert refusals.take_turn(100, PARSED_SECONDS, now=3.01) == 0
    assert refusals.take_turn(16 * MIB, PARSED_SECONDS, now=3.02) == 0
    assert refusals.take_turn(100, PARSED_SECONDS, now=3.02) == pytest.approx(0.77, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_clients_that_cost_as_much_to_refuse_as_to_answer_wait_their_turn(full, protocol):
    """Each of these counts as 257 refusals, of which 1,000 go at once."""
    large = np.zeros((MIB, 4), np.float32)
    with grpc_client(full.agent.status().grpc) as client:
        started = time.monotonic()
        for _ in range(7):
            if protocol == "http":
                assert full.agent.ask(PREDICT, large.tobytes()).status == 429
            else:
                with pytest.raises(Exception, match="RESOURCE_EXHAUSTED"):
                    client.infer("m", grpc_inputs(x=large))
    assert time.monotonic() - started > (6 * 257 - 1000) * PARSED_SECONDS


@pytest.mark.slow
def test_refused_grpc_calls_leave_none_of_their_bodies_in_the_agent(full):
    status, inputs = full.agent.status(), grpc_inputs(x=np.zeros((MIB // 16, 4), np.float32))
    agent, errors = psutil.Process(status.agent.pid), []
    sizes = [agent.memory_info().rss]
    with ExitStack() as stack:
        clients = [stack.enter_context(grpc_client(status.grpc)) for _ in range(3)]
        for client in clients * 100:
            client.async_infer("m", inputs, lambda result, error: errors.append(error.status()))
        eventually(lambda: sizes.append(agent.memory_info().rss) or len(errors) == 300)
    assert set(errors) == {"StatusCode.RESOURCE_EXHAUSTED"}
    assert max(sizes) - sizes[0] < 100 * MIB  # of the 300 that were sent
    eventually(lambda: agent.memory_info().rss < sizes[0] + 12 * MIB)


@pytest.mark.parametrize(
    ("fixed", "rate", "room"), [(None, 100, 128), (None, 8000, 400), (2, 8000, 2)]
)
def test_a_queue_takes_what_would_be_answered_as_soon_as_refused_unless_it_is_fixed(
    fixed, rate, room
):
    async def never_loads(*arguments):
        await asyncio.Event().wait()

    async def places():
        release = Release(name="m", version=1, spec=ModelSpec(blob="", engine="tflite"))
        service = Service(release, Limits(queue_length=fixed), Cores(), never_loads, print)
        service.statistics.rate_since_last_asked = lambda: rate
        service.submit(Infer("kserve"))
        await asyncio.sleep(0.15)  # for a review
        while not service.refuses(OPERATOR):
            service.submit(Infer("kserve"))
        queued = service.queued
        await service.stop(drain=False)
        return queued

    assert asyncio.run(places()) == room


@pytest.mark.slow
def test_one_address_cannot_keep_another_out_of_the_queue(full):
    with closing(connect(full.url, source="127.0.0.3")) as newcomer:
        newcomer.sendall(head(len(GOOD)) + GOOD)
        assert statuses(full.clients[2]) == [429]
        full.thaw()
        assert statuses(newcomer) == [200]


@pytest.mark.slow
def test_four_stalled_uploads_do_not_block_a_picture(serve):
    agent = serve(max_body_bytes=16 * MIB)
    with ExitStack() as stack:
        stalled = [stack.enter_context(connect(agent.url)) for _ in range(4)]
        for client in stalled:
            client.sendall(head(16 * MIB) + bytes(16 * MIB - 1))
        time.sleep(0.3)  # for the agent to read what the sockets hold
        assert agent.ask(PREDICT, GOOD.ljust(MIB)).status == 200
        assert statuses(select.select(stalled, [], [], 20)[0][0]) == [429]
    assert "Traceback" not in agent.log


def uploading(budget, size, sent):
    upload = Upload(budget, size)
    upload.add(bytes(sent))
    return upload


def test_a_large_upload_gives_way_to_those_that_move_and_displaces_those_that_trickle(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(gateway, "time", clock)
    budget = BodyBudget(16 * MIB)
    others = [uploading(budget, 16 * MIB, 15 * MIB) for _ in range(4)]
    with pytest.raises(OverloadedError):
        uploading(budget, 16 * MIB, 5 * MIB)

    clock.now = 2
    others[0].add(bytes(MIB // 2))
    others[1].add(b"1")
    newcomer = uploading(budget, 16 * MIB, 5 * MIB)
    assert sum(other.was_dropped for other in others) == 1
    assert not others[0].was_dropped
    with pytest.raises(OverloadedError):
        next(other for other in others if other.was_dropped).finish()
    for upload in (*others, newcomer):
        upload.release()
    assert (budget.room, budget.unfinished) == (64 * MIB, set())


def test_a_body_that_trickles_in_is_not_kept_byte_by_byte():
    upload, body = Upload(BodyBudget(MIB), None), os.urandom(20_000)
    for at in range(len(body)):
        upload.add(memoryview(body)[at : at + 1])
    blocks = upload.finish()
    assert (b"".join(blocks), len(blocks)) == (body, 5)
