"""Added workers are forked from the first where that is safe, and are then like any other."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from edgectl_agent.serving.cores import usable_cores
from tests.support.local_agent import Http, eventually, steady_load
from tests.support.predicting import onnx_model
from tests.support.worker_hooks import (
    A_THREAD,
    BODY,
    PREDICT,
    children_of,
    status_of_m,
    wait_for_more,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux" or usable_cores() < 2, reason="only Linux forks"),
]

MIB = 1 << 20
WEIGHTS = f"kept or kept.append(os.urandom({64 * MIB}))"
# Each run takes longer with one thread than with all, so that the wide copy is worth having.
FASTER_WHEN_WIDE = "time.sleep(0.004 if self.spec.threads else 0.02)"


def was_forked(worker, leader):
    """A fork keeps its parent's addresses, which a new process draws at random."""
    return worker.memory_maps(grouped=False)[0].addr == leader.memory_maps(grouped=False)[0].addr


def workers_of(agent):
    leader = psutil.Process(status_of_m(agent).pid)
    return leader, *(child for child in children_of(agent) if child != leader)


def test_an_added_worker_shares_the_first_ones_memory_which_counts_once(serve):
    agent = serve(WEIGHTS, workers=2, threads=1)
    with steady_load(agent.url, PREDICT, BODY, clients=4) as responses:
        wait_for_more(responses, 200)
    leader, added = workers_of(agent)
    assert {response.data for response in responses} == {b'{"outputs":[[3.0,3.0,3.0,3.0]]}'}
    assert added.memory_full_info().uss < 16 * MIB < 64 * MIB < added.memory_info().rss
    assert status_of_m(agent).memory_bytes < leader.memory_info().rss + 16 * MIB


def test_onnx_runtime_is_forked_too(serve, tmp_path):
    graph = "g (float[1, 4] x) => (float[1, 4] y) { y = Add(x, x) }"
    model = onnx_model(tmp_path / "m.onnx", graph)
    agent = serve(FASTER_WHEN_WIDE, model, workers=2)
    with steady_load(agent.url, PREDICT, BODY, clients=4) as responses:
        wait_for_more(responses)
    leader, added = workers_of(agent)
    assert was_forked(added, leader)
    assert {response.data for response in responses} == {b'{"outputs":[[2.0,2.0,2.0,2.0]]}'}


@pytest.mark.parametrize("held", [A_THREAD, "subprocess.Popen(['sleep', '600'])"])
def test_a_worker_with_a_thread_or_a_helper_is_not_forked(serve, held):
    agent = serve(f"kept or kept.append({held})", workers=2, threads=1)
    leader, added = workers_of(agent)
    assert not was_forked(added, leader)
    assert agent.ask(PREDICT, BODY).status == 200


def test_a_forked_worker_outlives_the_first_and_its_own_death_is_told(serve):
    agent = serve("value == 7 and print('last words', os.getpid())", workers=2, threads=1)
    leader, added = workers_of(agent)
    leader.suspend()
    with Http(agent.url) as ask, Http(agent.url) as other, ThreadPoolExecutor() as threads:
        # The first of the two is held up by the leader, so the other goes to the added one.
        asked = [threads.submit(each, PREDICT, {"inputs": [[7] * 4]}) for each in (ask, other)]
        eventually(lambda: f"m v1: last words {added.pid}" in agent.log)
        leader.kill()
        assert [each.result().status for each in asked] == [200, 200]
    eventually(lambda: status_of_m(agent).workers == 2)
    assert added in children_of(agent)

    added.send_signal(signal.SIGSEGV)
    eventually(lambda: "died (Segmentation fault)" in agent.log)
    eventually(lambda: status_of_m(agent).workers == 2 and not added.is_running())


def test_a_forked_worker_does_not_outlive_the_agent_even_if_it_hangs(serve):
    agent = serve(workers=2, threads=1)
    _, added = workers_of(agent)
    added.suspend()
    os.kill(agent.status().agent.pid, signal.SIGKILL)
    eventually(lambda: not added.is_running() or added.status() == psutil.STATUS_ZOMBIE)


def test_a_first_worker_that_is_stuck_does_not_keep_the_pool_from_growing(serve):
    agent = serve("time.sleep(0.002)", threads=1, idle_worker_seconds=600)
    (leader,) = workers_of(agent)
    leader.suspend()
    with steady_load(agent.url, PREDICT, BODY, clients=2) as responses:
        wait_for_more(responses)
        _, added = workers_of(agent)
        leader.resume()
        wait_for_more(responses, 200)
    assert {response.status for response in responses} == {200}
    # The fork that comes too late is ended, and waited for.
    eventually(lambda: set(children_of(agent)) == {leader, added})


def test_the_orphans_of_other_programs_are_not_adopted(serve, tmp_path):
    orphan = tmp_path / "orphan"
    command = f"sleep 2 & echo $! > {orphan}"
    agent = serve(f"value == 7 and os.system({command!r})", workers=2, threads=1)
    assert agent.ask(PREDICT, {"inputs": [[7] * 4]}).status == 200
    process = psutil.Process(int(orphan.read_text()))
    assert process not in children_of(agent)
    process.kill()


@pytest.mark.parametrize("afterwards", ["lone requests", "silence"])
def test_the_wide_copy_is_closed_under_a_crowd_and_opened_again(serve, tmp_path, afterwards):
    runs = tmp_path / "runs"
    note = f"value == 7 and open({str(runs)!r}, 'w').write(str(self.spec.threads))"
    patience = 1 if afterwards == "silence" else 600
    agent = serve(f"{FASTER_WHEN_WIDE}; {note}", workers=2, idle_worker_seconds=patience)
    leader, _ = workers_of(agent)

    def is_wide():
        return leader.num_threads() > 1

    eventually(is_wide)
    with steady_load(agent.url, PREDICT, BODY, clients=4) as responses:
        eventually(lambda: not is_wide())
        wait_for_more(responses, 60)
        assert not is_wide()
    with steady_load(agent.url, PREDICT, BODY, clients=afterwards == "lone requests") as lone:
        eventually(is_wide)

    def runs_on_all_cores():
        agent.ask(PREDICT, {"inputs": [[7] * 4]})
        return runs.read_text() == str(usable_cores())

    eventually(runs_on_all_cores)
    assert {response.status for response in responses + lone} == {200}
    assert status_of_m(agent).restarts == 0
