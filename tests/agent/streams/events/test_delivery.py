"""From `StreamEvents.add` to a real mosquitto and a real HTTP server."""

import asyncio
import base64
import gc
import json
import logging
import socket
import subprocess
import sys
import threading
import time
from contextlib import asynccontextmanager

import jinja2.sandbox
import psutil
import pytest
import uvloop

from edgectl_agent.streams.events import delivery
from edgectl_agent.streams.events import log as event_log
from edgectl_agent.streams.events.service import EventSettings, StreamEvents
from edgectl_agent.streams.events.store import EventStore
from edgectl_agent.wire.errors import InputError
from edgectl_agent.wire.events import Change, Destinations, EventQuery
from edgectl_agent.wire.regions import Regions
from edgectl_agent.wire.urls import Url, encode_with_secrets
from tests.support.local_agent import eventually
from tests.support.proxy import Proxy
from tests.support.stream_destinations import ESCAPED_PASSWORD, PASSWORD

EVENTS, STATUS = "edgectl/tx1/door/events", "edgectl/tx1/door/status"
LOST = Change(type="source_lost", track=None, label=None, box=None)
AWKWARD = 'a/+#$ "{{ 1 }}\\é'


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(delivery, "LONGEST_PAUSE_SECONDS", 0.05)
    monkeypatch.setattr(delivery, "TENDING_SECONDS", 0.05)


def settings(*urls, ca=None, stream="door", **others):
    destinations = Destinations(tuple(map(Url, urls)), ca)
    return EventSettings(board="tx1", stream=stream, destinations=destinations, **others)


@asynccontextmanager
async def opened(folder, *urls, **options):
    events = await StreamEvents.open(folder, settings(*urls, **options))
    try:
        yield events
    finally:
        await events.close()


async def add(events, *changes, **options):
    await events.add(changes, time=1700000000.25, model="people", version=3, **options)


async def until(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        await asyncio.sleep(0.01)
    return result


def first(events):
    return events.status().destinations[0]


async def delivered(events):
    await until(lambda: not any(one.waiting for one in events.status().destinations))


def numbers(received):
    """In the order of their first arrival."""
    events = [json.loads(one) if isinstance(one, bytes) else one for one in list(received)]
    return list({event["id"]: event["number"] for event in events}.values())


def seen(kind, **fields):
    return Change(type=kind, track=4, label="person", box=(1, 2, 3, 4), score=0.5, **fields)


def test_a_webhook_gets_the_documented_json(tmp_path, start_webhook):
    server = start_webhook()
    url = server.url.replace("//", f"//me:{ESCAPED_PASSWORD}@") + "/hook?sig=%2Fa%3D"

    async def scenario():
        async with opened(tmp_path, url) as events:
            await add(events, seen("crossed", line="gate", direction="up"), snapshot=b"jpeg")
            await add(events, LOST)
            await delivered(events)
            assert await events.snapshot(server.events[0].pop("snapshot")) == b"jpeg"

    uvloop.run(scenario())
    (path, headers), _ = server.requests
    assert (path, headers["Content-Type"]) == ("/hook?sig=%2Fa%3D", "application/json")
    assert base64.b64decode(headers["Authorization"].split()[1]).decode() == f"me:{PASSWORD}"
    crossed, lost = server.events
    assert headers["Idempotency-Key"] == crossed.pop("id") != lost.pop("id")
    shared = {
        "board": "tx1",
        "stream": "door",
        "time": 1700000000.25,
        "model": "people",
        "version": 3,
    }
    nothing = {"track": None, "label": None, "box": None}
    assert lost == {"type": "source_lost", "number": 2, **nothing, **shared}
    person = {"track": 4, "label": "person", "box": [1, 2, 3, 4], "score": 0.5}
    gate = {"line": "gate", "direction": "up", "count": 1}
    assert crossed == {"type": "crossed", "number": 1, **person, **gate, **shared}


@pytest.mark.parametrize("status", [302, 401, 404, 429, 503])
def test_a_failing_webhook_loses_nothing_and_holds_up_no_other(
    tmp_path, start_webhook, caplog, status
):
    failing, sound = start_webhook(), start_webhook()
    failing.answer = lambda event: status

    async def scenario():
        async with opened(tmp_path, failing.url, sound.url) as events:
            await add(events, *[LOST] * 5)
            await until(lambda: len(sound.events) == 5 and len(failing.requests) > 4)
            assert (first(events).waiting, first(events).missed) == (5, 0)
            assert f"answered {status}" in first(events).fault
        assert len(caplog.records) == 1
        failing.answer = lambda event: 200
        async with opened(tmp_path, failing.url, sound.url) as events:
            await delivered(events)

    uvloop.run(scenario())
    assert numbers(failing.events) == [event["number"] for event in sound.events] == [1, 2, 3, 4, 5]


def test_a_rejected_event_is_counted_and_passed(tmp_path, start_webhook):
    server = start_webhook()
    server.answer = lambda event: 204 if event["number"] % 2 else 422

    async def scenario():
        async with opened(tmp_path, server.url) as events:
            await add(events, *[LOST] * 4)
            await delivered(events)
            await asyncio.sleep(0.1)
            assert (first(events).missed, "422" in first(events).fault) == (2, True)

    uvloop.run(scenario())
    assert (numbers(server.events), len(server.requests)) == ([1, 3], 8)


def test_events_that_the_bound_took_are_counted(tmp_path, start_webhook, monkeypatch):
    monkeypatch.setattr(event_log.EventLog.__init__, "__defaults__", (8192,))
    monkeypatch.setattr(event_log, "EVENTS_IN_MEMORY", 1)
    server = start_webhook()
    server.answer = lambda event: 503

    async def scenario():
        async with opened(tmp_path, server.url) as events:
            for _ in range(10):
                await add(events, LOST)
            tried = len(server.requests)
            await until(lambda: len(server.requests) > tried + 1)
            assert (first(events).waiting, first(events).missed) == (2, 8)
            server.answer = lambda event: 204
            await delivered(events)
            assert first(events).missed == 8

    uvloop.run(scenario())
    assert numbers(server.events) == [9, 10]


def test_a_corrected_url_gets_what_waited_and_an_added_one_only_news(tmp_path, start_webhook):
    wrong, right, added = start_webhook(), start_webhook(), start_webhook()
    wrong.answer = lambda event: 404

    async def scenario():
        async with opened(tmp_path, wrong.url) as events:
            await add(events, LOST)
            await until(lambda: first(events).fault)
            await events.configure(settings(right.url))
            await events.confirm()
            with pytest.raises(InputError, match="no valid certificate"):
                await events.configure(settings("https://127.0.0.1", ca="nonsense"))
            await events.configure(settings(right.url, added.url))
            await add(events, LOST)
            await delivered(events)

    uvloop.run(scenario())
    assert (numbers(right.events), numbers(added.events)) == ([1, 2], [2])


@pytest.mark.parametrize(
    ("outcome", "received"), [("undone", [1, 2, 3]), ("cut off", [1, 2, 3]), ("confirmed", [3])]
)
def test_a_destination_that_is_taken_away_keeps_its_place_until_that_is_confirmed(
    tmp_path, start_webhook, outcome, received
):
    webhook = start_webhook()
    answer, webhook.answer = webhook.answer, lambda event: 503

    async def scenario():
        async with opened(tmp_path, webhook.url) as events:
            await add(events, LOST)
            await until(lambda: first(events).fault)
            await events.configure(settings())
            await add(events, LOST)
            webhook.answer = answer
            if outcome == "confirmed":
                await events.confirm()
            if outcome != "cut off":
                await events.configure(settings(webhook.url))
        async with opened(tmp_path, webhook.url) as events:
            await add(events, LOST)
            await delivered(events)

    uvloop.run(scenario())
    assert sorted(set(numbers(webhook.events))) == received


def test_a_follower_is_woken_by_an_event_and_by_the_end(tmp_path):
    async def scenario():
        async with opened(tmp_path) as events:
            following = asyncio.create_task(events.page(EventQuery(after=99, wait=60)))
            await asyncio.sleep(0)
            await add(events, LOST)
            page = await asyncio.wait_for(following, 30)
            assert ([event.type for event in page.events], page.next) == (["source_lost"], 1)
            following = asyncio.create_task(events.page(EventQuery(after=1, wait=60)))
        assert (await asyncio.wait_for(following, 30)).events == []

    uvloop.run(scenario())


def test_a_stuck_disk_does_not_stop_the_event_loop(tmp_path, monkeypatch):
    async def scenario():
        store, stuck, freed = await EventStore.open(tmp_path), threading.Event(), threading.Event()
        monkeypatch.setattr(event_log.durable, "sync", lambda _: stuck.set() or freed.wait(30))
        syncing = asyncio.create_task(store.sync({"broker": 0}))
        await until(stuck.is_set)
        assert not syncing.done()
        freed.set()
        await store.close()

    uvloop.run(scenario())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["broker", "webhook"])
def test_tls_needs_the_authority(tmp_path, mosquitto, start_webhook, loopback_certificate, kind):
    url = mosquitto.url.replace("mqtt:", "mqtts:").replace(
        f"{mosquitto.port}", f"{mosquitto.tls_port}"
    )
    url = url if kind == "broker" else start_webhook(loopback_certificate).url
    authority = loopback_certificate.path.read_text()

    async def scenario():
        for wrong_url, ca in ((url, None), (url.replace("127.0.0.1", "localhost"), authority)):
            async with opened(tmp_path, wrong_url, ca=ca) as events:
                await add(events, LOST)
                assert "does not trust" in await until(lambda: first(events).fault)
        async with opened(tmp_path, url, ca=authority) as events:
            assert first(events).waiting == 2
            await delivered(events)

    uvloop.run(scenario())


def test_failed_handshakes_leave_no_socket_open(tmp_path, mosquitto):
    async def scenario():
        held = psutil.Process().num_fds()
        with Proxy(mosquitto.tls_port) as link:
            async with opened(tmp_path, f"mqtts://127.0.0.1:{link.port}"):
                await until(lambda: link.connections > 4)
        await until(lambda: psutil.Process().num_fds() <= held)

    gc.disable()  # An idle agent may not collect for hours.
    try:
        uvloop.run(scenario())
    finally:
        gc.enable()


def test_no_fault_shows_a_secret(tmp_path, mosquitto, start_webhook, caplog):
    caplog.set_level(logging.DEBUG)
    login, web = f"board:{ESCAPED_PASSWORD}", start_webhook()
    web.answer = lambda event: 403
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        causes = {
            f"mqtt://{login}x@127.0.0.1:{mosquitto.port}": "refused the connection: Not authorized",
            f"mqtt://{login}@127.0.0.1:{closed.getsockname()[1]}": "Connection refused",
            f"mqtts://{login}@127.0.0.1:{mosquitto.port}": "cannot reach",
            f"http://{login}@127.0.0.1:{mosquitto.port}/hush?key=hush": "cannot reach",
            f"http://{login}@127.0.0.1:{web.server_port}/hush?key=hush": "answered 403",
        }

        async def scenario():
            async with opened(tmp_path, *causes) as events:
                await add(events, LOST)
                await until(lambda: all(one.fault for one in events.status().destinations))
                return events.status()

        status = uvloop.run(scenario())
    for destination, cause in zip(status.destinations, causes.values(), strict=True):
        assert cause in destination.fault
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}
    assert "hush" not in f"{status} {caplog.text} {[path.read_text() for path in files]}"


def test_an_event_that_the_broker_forbids_is_kept(tmp_path, mosquitto):
    guest, subscriber = f"mqtt://guest:guest@127.0.0.1:{mosquitto.port}", mosquitto.subscribe()

    async def scenario():
        async with opened(tmp_path, guest) as events:
            await add(events, LOST)
            assert f"publish to {EVENTS}" in await until(lambda: first(events).fault)
            await events.configure(settings(f"{guest}/allowed"))
            await until(lambda: numbers(subscriber.payloads("allowed")) == [1])

    uvloop.run(scenario())


@pytest.mark.parametrize("refusal", [b"\x20\x02\x00\x01", b""], ids=["refuses", "hangs up"])
def test_a_broker_without_mqtt_5_is_spoken_to_in_3(tmp_path, mosquitto, refusal):
    subscriber = mosquitto.subscribe()

    async def pipe(reader, writer):
        while data := await reader.read(4096):
            writer.write(data)
        writer.close()

    async def old_broker(reader, writer):
        if b"MQTT\x05" in (greeting := await reader.read(4096)):
            writer.write(refusal)
            return writer.close()
        answers, onwards = await asyncio.open_connection("127.0.0.1", mosquitto.port)
        onwards.write(greeting)
        return await asyncio.gather(pipe(reader, onwards), pipe(answers, writer))

    async def scenario():
        async with await asyncio.start_server(old_broker, "127.0.0.1") as front:
            port = front.sockets[0].getsockname()[1]
            async with opened(
                tmp_path, mosquitto.url.replace(f"{mosquitto.port}", f"{port}")
            ) as events:
                await add(events, LOST)
                await until(lambda: numbers(subscriber.payloads(EVENTS)) == [1])

    uvloop.run(scenario())


def entities(subscriber):
    """The states by name, as Home Assistant would work them out."""
    latest, states = subscriber.latest(), {}
    for topic, payload in latest.items():
        if topic.startswith("homeassistant/") and topic.endswith("/config"):
            entity = json.loads(payload)
            if latest.get(entity["availability_topic"]) == b"online":
                template = jinja2.sandbox.SandboxedEnvironment().from_string(
                    entity["value_template"]
                )
                state = latest.get(entity["state_topic"])
                states[entity["name"]] = state and template.render(value_json=json.loads(state))
    return states


@pytest.mark.slow
def test_home_assistant_is_told_of_each_count_whatever_the_names(tmp_path, mosquitto):
    regions = Regions.parse([f"{AWKWARD}=0,0,1,0,1,1"], [f"{AWKWARD}=0,0,1,0"])
    subscriber, base = mosquitto.subscribe(), "edgectl/tx1/a%2F%2B%23"

    async def scenario():
        events = await StreamEvents.open(
            tmp_path, settings(mosquitto.url, stream="a/+#", regions=regions)
        )
        crossed = seen("crossed", line=AWKWARD, direction="up")
        await add(events, seen("appeared"), seen("entered", zone=AWKWARD), crossed)
        await until(lambda: '"crossed"' in (entities(subscriber).get("Event") or ""))
        await until(lambda: entities(subscriber)[f"{AWKWARD} up"] == "1")  # Counts follow events.
        states = entities(subscriber)
        assert json.loads(states.pop("Event"))["event_type"] == "crossed"
        counts = {f"In {AWKWARD}": "1", f"{AWKWARD} up": "1", f"{AWKWARD} down": "0"}
        assert states == {"Source": "ON", "Class": "None", "Objects": "1", **counts}
        assert len(subscriber.payloads(f"{base}/events")) == 3

        subscriber.messages.clear()
        subscriber.client.publish("homeassistant/status", "online")
        await until(lambda: len(entities(subscriber)) == 7)

        await events.configure(settings(mosquitto.url, stream="a/+#"))
        await until(lambda: set(entities(subscriber)) == {"Event", "Source", "Class", "Objects"})
        await events.remove()
        await until(lambda: set(subscriber.latest()) == {"homeassistant/status", f"{base}/events"})
        assert json.loads(subscriber.latest()[f"{base}/events"])["type"] == "left"

    uvloop.run(scenario())
    assert not tmp_path.exists()


def test_discovery_can_be_turned_off(tmp_path, mosquitto):
    subscriber = mosquitto.subscribe()

    async def scenario():
        async with opened(tmp_path, f"{mosquitto.url}/home/door?discovery=off") as events:
            await add(events, LOST)
            await delivered(events)

    uvloop.run(scenario())
    eventually(lambda: subscriber.latest().get(STATUS) == b"offline")
    assert set(subscriber.latest()) == {"home/door", STATUS, "edgectl/tx1/door/counts"}


@pytest.mark.slow
def test_a_bad_link_loses_nothing_and_leaks_nothing(tmp_path, mosquitto, monkeypatch):
    monkeypatch.setattr(delivery, "ANSWER_SECONDS", 0.3)
    subscriber, me = mosquitto.subscribe(), psutil.Process()

    async def scenario():
        held = me.num_fds()
        with Proxy(mosquitto.port) as link:
            url = mosquitto.url.replace(f"{mosquitto.port}", f"{link.port}")
            async with opened(tmp_path, url) as events:
                for extra in range(20):
                    link.cut_after(300 + 97 * extra)
                    await add(events, *[LOST] * 10)
                    await delivered(events)
                link.frozen = True
                await add(events, LOST)
                await until(lambda: "no answer" in (first(events).fault or ""))
                link.frozen = False
                await until(lambda: numbers(subscriber.payloads(EVENTS)) == list(range(1, 202)))
                await until(lambda: subscriber.latest()[STATUS] == b"online")
            assert link.connections > 15
        await until(lambda: me.num_fds() <= held)

    uvloop.run(scenario())


# It adds an event for each line that it reads, and says when that is done.
AGENT = """
import asyncio, pathlib, sys, uvloop
from edgectl_agent.streams.events.service import EventSettings, StreamEvents
from edgectl_agent.wire.events import Change
from edgectl_agent.wire.urls import decode_with_secrets

async def main():
    assert not {"paho", "numpy"} & set(sys.modules)
    settings = decode_with_secrets(input(), EventSettings)
    events = await StreamEvents.open(pathlib.Path(sys.argv[1]), settings)
    change = Change(type="source_back", track=None, label=None, box=None)
    while await asyncio.to_thread(sys.stdin.readline):
        await events.add([change], time=0, model="people", version=1)
        print(flush=True)

uvloop.run(main())
"""


@pytest.mark.parametrize(
    "outage", [pytest.param(0, marks=pytest.mark.slow), pytest.param(60, marks=pytest.mark.full)]
)
def test_nothing_is_missing_after_an_outage_and_a_kill(tmp_path, mosquitto, start_webhook, outage):
    subscriber, server = mosquitto.subscribe(), start_webhook()

    def live(*steps):
        """One run of the agent, with 20 events before each step, which ends in `kill -9`."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with subprocess.Popen([sys.executable, "-c", AGENT, tmp_path], **pipes) as agent:
            try:
                agent.stdin.write(encode_with_secrets(settings(mosquitto.url, server.url)) + b"\n")
                for step in steps:
                    for _ in range(20):
                        agent.stdin.write(b"\n")
                        assert agent.stdout.readline()
                    step()
            finally:
                agent.kill()

    def begin_outage():
        eventually(lambda: len(numbers(subscriber.payloads(EVENTS))) == 20)
        mosquitto.stop()
        server.answer = lambda event: 503

    def end_outage():
        mosquitto.start()
        server.answer = lambda event: 204

    def await_all():
        everything = list(range(1, 101))
        eventually(lambda: numbers(subscriber.payloads(EVENTS)) == everything, 90)
        eventually(lambda: numbers(server.events) == everything)
        assert subscriber.latest()[STATUS] == b"online"

    live(begin_outage, lambda: None)
    live(lambda: time.sleep(outage), end_outage, await_all)
    eventually(lambda: subscriber.latest()[STATUS] == b"offline")
