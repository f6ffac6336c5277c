"""Several workers for one model: when they come and go, and what they share."""

import asyncio
import json
import platform
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from edgectl.common.errors import RefusedError
from edgectl_agent.client import Client, ServerError
from edgectl_agent.serving.cores import Cores, usable_cores
from edgectl_agent.serving.process import WorkerProcess
from edgectl_agent.serving.queue import Caller
from edgectl_agent.serving.service import Service
from edgectl_agent.wire.config import Limits
from edgectl_agent.wire.deployments import Release
from edgectl_agent.wire.models import ModelSpec
from edgectl_agent.wire.worker import Infer, Load
from tests.support import models
from tests.support.kserve_clients import grpc_inputs, steady_grpc_load
from tests.support.local_agent import Http, eventually, steady_load
from tests.support.predicting import onnx_model
from tests.support.worker_hooks import (
    A_THREAD,
    BODY,
    PREDICT,
    children_of,
    metric,
    status_of_m,
    wait_for_more,
)

pytestmark = pytest.mark.slow
several_cores = pytest.mark.skipif(usable_cores() < 2, reason="it needs two cores")

SLOW = "time.sleep(0.02)"
KSERVE = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 4], "data": [1] * 4}]}


@several_cores
def test_the_pool_grows_while_requests_wait_and_falls_back_to_its_first_worker(serve, tmp_path):
    agent = serve(SLOW, idle_worker_seconds=2)
    with steady_load(agent.url, PREDICT, BODY, clients=1) as responses:
        wait_for_more(responses)
    assert len(children_of(agent)) == 1

    with steady_load(agent.url, PREDICT, BODY, clients=2) as responses:
        eventually(lambda: status_of_m(agent).workers == 2)
        agent.deploy(models.affine_model(tmp_path / "m.tflite", offset=2, shape=(1, 4)))
        taken_over = status_of_m(agent)
    assert taken_over.workers == 2
    assert {response.status for response in responses} == {200}
    eventually(lambda: [child.pid for child in children_of(agent)] == [taken_over.pid])
    assert (status_of_m(agent).workers, status_of_m(agent).restarts) == (1, 0)


@pytest.mark.parametrize("fixed", [{"workers": 1}, {"threads": usable_cores()}])
def test_it_does_not_grow_past_the_users_number_or_the_cores(serve, fixed):
    agent = serve(SLOW, **fixed)
    with steady_load(agent.url, PREDICT, BODY, clients=3) as responses:
        wait_for_more(responses, 30)
        assert len(children_of(agent)) == 1


def test_a_deploy_is_refused_if_the_workers_that_it_asks_for_do_not_load(serve, tmp_path):
    # Like an accelerator that only one process can open, and whose driver has a thread.
    device = f"kept.append((open({str(tmp_path / 'device')!r}, 'x'), {A_THREAD}))"
    hook = f"kept or (os.path.exists({str(tmp_path / 'device')!r}) and os._exit(1)) or {device}"
    with pytest.raises(RefusedError, match=r"room for 1 of the 2 workers.*--workers"):
        serve(hook, workers=2, threads=1)


@several_cores
def test_a_lone_request_gets_every_core_unless_the_threads_are_fixed(serve, tmp_path):
    note = f"value == 1 and open({str(tmp_path / 'runs')!r}, 'a').write(f'{{self.spec.threads}} ')"
    agent = serve(f"time.sleep(0.005 if self.spec.threads else 0.05); {note}")
    assert status_of_m(agent).lone_threads == usable_cores()
    assert agent.ask(PREDICT, BODY).json() == {"outputs": [[3, 3, 3, 3]]}
    assert (tmp_path / "runs").read_text().split() == [str(usable_cores())]
    agent.deploy(tmp_path / "m.tflite", threads=1)
    assert status_of_m(agent).lone_threads == 1


@pytest.mark.parametrize("deploys", [3, pytest.param(50, marks=pytest.mark.full)])
@pytest.mark.timeout(900)
def test_deploys_under_load_on_several_workers_fail_no_request(serve, tmp_path, deploys):
    agent = serve("time.sleep(0.0005)", workers=2)
    with (
        steady_load(agent.url, PREDICT, BODY, clients=6) as plain,
        steady_load(agent.url, "/v2/models/m/infer", KSERVE) as kserve,
        steady_grpc_load(agent.status().grpc, "m", grpc_inputs(x=np.ones((1, 4), "f"))) as grpc,
    ):
        for version in range(2, 2 + deploys):
            wait_for_more(plain)
            wait_for_more(grpc)
            model = models.affine_model(tmp_path / "m.tflite", offset=version, shape=(1, 4))
            agent.deploy(model, workers=2)
            assert status_of_m(agent).workers == 2
        wait_for_more(plain)
        wait_for_more(grpc)
    assert {response.status for response in plain + kserve} == {200}
    assert [answer for answer in grpc if isinstance(answer, Exception)] == []

    def version_of(response):
        return int(response.getheader("Edgectl-Model-Version"))

    assert all(r.json()["outputs"] == [[2 + version_of(r)] * 4] for r in plain)
    assert all(r.json()["outputs"][0]["data"] == [2 + version_of(r)] * 4 for r in kserve)
    assert set(map(version_of, plain)) == set(range(1, 2 + deploys))
    answers = {(int(r.get_response().model_version), *r.as_numpy("y")[0]) for r in grpc}
    assert answers == {(version, *[2 + version] * 4) for version in range(1, 2 + deploys)}
    eventually(lambda: len(children_of(agent)) == 2)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 traps on this division")
def test_seven_requests_that_crash_the_runtime_are_all_that_fail(serve, tmp_path):
    graph = "g (int64[n] x) => (int64[n] y) <int64[1] d = {-1}> { y = Div(x, d) }"
    agent = serve(model=onnx_model(tmp_path / "crash.onnx", graph), workers=2)
    with steady_load(agent.url, PREDICT, {"inputs": [5]}, clients=12) as responses:
        for _ in range(7):
            wait_for_more(responses)
            assert agent.ask(PREDICT, {"inputs": [-(2**63)]}).status == 503
        wait_for_more(responses)
    assert {response.data for response in responses} == {b'{"outputs":[-5]}'}
    assert status_of_m(agent).restarts == 7  # so none of them ran twice
    assert agent.log.count("Starting again in 0 s") == 7


def test_a_request_that_hangs_holds_up_only_its_own_worker(serve):
    agent = serve("time.sleep(600 * (value == 7))", workers=2, request_seconds=3)
    with Http(agent.url) as ask, ThreadPoolExecutor() as pool:
        hanging = pool.submit(ask, PREDICT, {"inputs": [[7] * 4]})
        with steady_load(agent.url, PREDICT, BODY) as responses:
            wait_for_more(responses)
        assert not hanging.done()
        assert hanging.result().status == 504


@pytest.fixture
def batching_agent(serve, tmp_path):
    """Every run takes the same processor time, so batches are faster. A 7 in one is fatal."""
    work = "sum(range(100_000)); time.sleep(0.003); (values == 7).any() and os.abort()"
    agent = serve(work, models.affine_model(tmp_path / "m.tflite"), workers=1, threads=1)
    with steady_load(agent.url, PREDICT, BODY, clients=8):
        eventually(lambda: status_of_m(agent).batch_sizes == (2, 4, 8))
    return agent


def ask_all(agent, inputs):
    def ask(x):
        with Client(url) as client:
            try:
                return client.predict("m", x)["y"].tolist()
            except ServerError as error:
                return error.status

    url = agent.url
    with ThreadPoolExecutor(16) as threads:
        return list(threads.map(ask, inputs))


def test_each_request_in_a_batch_gets_its_own_answer_and_a_bad_one_fails_alone(batching_agent):
    good = [np.full((1, 4), 10 + number, np.float32) for number in range(96)]
    right = [(2 * x + 1).tolist() for x in good]
    before = metric(batching_agent, "edgectl_inference_batched")
    assert ask_all(batching_agent, good) == right
    assert metric(batching_agent, "edgectl_inference_batched") > before + 32

    good[40], right[40] = np.zeros((1, 5), np.float32), 400
    good[50], right[50] = np.zeros((2, 4), np.float32), [[1] * 4] * 2
    assert ask_all(batching_agent, good) == right

    good[60], right[60] = np.full((1, 4), 7, np.float32), 503
    assert ask_all(batching_agent, good) == right


def run_service(folder, work, *, workers=None, cores=4, first_size=1, sent=None):
    """Runs `work(service)` on real workers, with no agent. `sent` gets each worker's bodies."""
    path = models.affine_model(folder / "m.tflite")
    spec = ModelSpec(blob="", engine="tflite", workers=workers)

    async def start(release, log, leads):
        return await WorkerProcess.start(folder, Load("m", 1, spec, str(path), 1000), log)

    def overhear(worker):
        bodies, send = sent.setdefault(worker.leads, []), worker.process.send
        worker.process.send = lambda request, body: (bodies.append(body), send(request, body))

    async def run():
        release = Release(name="m", version=1, spec=spec)
        service = Service(
            release, Limits(), Cores(lambda: cores), start, lambda service: None, first_size
        )
        try:
            await service.description()
            await service.full_size()
            for worker in service.pool.workers if sent is not None else ():
                overhear(worker)
            return await work(service)
        finally:
            await service.stop()

    return asyncio.run(run())


def body_from(caller):
    return json.dumps({**BODY, "from": caller.name}).encode()


def ask_as(service, caller):
    return service.submit(Infer("tf-serving"), body_from(caller), caller)


def test_a_sticky_caller_stays_on_one_worker_and_a_camera_overtakes_a_flood(tmp_path):
    flood, stateful, camera = Caller("flood"), Caller("stateful", sticky=True), Caller("camera")
    callers, sent = [*[flood] * 60, *[stateful] * 20, camera], {}
    run_service(
        tmp_path,
        lambda service: asyncio.gather(*map(partial(ask_as, service), callers)),
        workers=2,
        sent=sent,
    )
    assert sent[True].count(body_from(stateful)) == 20
    assert body_from(flood) in sent[False]
    assert body_from(camera) in sent[True][:5] + sent[False][:5]


def test_a_worker_rests_while_a_job_has_its_core(tmp_path):
    async def beside_a_job(service):
        assert len(service.pool.workers) == 2
        service._cores.reserved["jobs"] = 1
        await asyncio.gather(*(ask_as(service, Caller("flood")) for _ in range(20)))

    sent = {}
    run_service(tmp_path, beside_a_job, cores=2, first_size=2, sent=sent)
    assert (len(sent[True]), len(sent[False])) == (20, 0)


def test_workers_are_added_only_while_memory_allows_and_go_when_it_runs_short(
    tmp_path, monkeypatch
):
    memory = SimpleNamespace(available=256 << 20)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)

    async def sizes(service):
        pool = service.pool
        found = [len(pool.workers)]
        memory.available += int(2.5 * pool.memory_bytes())  # for one more, and for a deploy
        waiting = asyncio.gather(*(ask_as(service, Caller("flood")) for _ in range(20)))
        pool.grow()
        await waiting
        found.append(await service.full_size())
        memory.available = 100 << 20
        await asyncio.sleep(0.6)
        return [*found, len(pool.workers)]

    assert run_service(tmp_path, sizes, first_size=4) == [1, 2, 1]
