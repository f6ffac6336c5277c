"""A real agent on this machine, as the `local` device of a home of its own."""

import http.client
import json
import os
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

import psutil
import pytest

from edgectl.board.client import agent_of


def eventually(condition, seconds=30):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It did not come true in time."
        time.sleep(0.02)
    return value


def prepared(path, **options):
    from edgectl.common.interaction import Progress
    from edgectl.deployment.preparation import prepare
    from edgectl.models.options import ModelOptions

    return prepare(Path(path), ModelOptions(**options), Progress())


def succeeded(results):
    """The only device's result, or its error raised."""
    (result,) = results.values()
    if isinstance(result, Exception):
        raise result
    return result


def status_of(device):

    return agent_of(device).status()


class Http:
    """One keep-alive connection. `body` is bytes, or anything else as JSON."""

    def __init__(self, url):
        self.connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.connection.close()

    def __call__(self, path, body=None, headers=None, method=None):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        method = method or ("GET" if body is None else "POST")
        self.connection.request(method, path, data, headers or {})
        response = self.connection.getresponse()
        response.data = response.read()
        response.json = lambda: json.loads(response.data)
        return response


@contextmanager
def steady_load(url, path, body, clients=2):
    """Send one request over and over while the block lasts; yields the list of responses."""
    responses, done = [], threading.Event()

    def keep_asking():
        with Http(url) as ask:
            while not done.wait(0.002):
                try:
                    responses.append(ask(path, body))
                except (OSError, http.client.HTTPException) as failure:
                    responses.append(failure)
                    ask.connection.close()

    threads = [threading.Thread(target=keep_asking) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield responses
    finally:
        done.set()
        for thread in threads:
            thread.join()


class LocalAgent:
    """`config` is AgentConfig's fields. `worker_hook` is Python run as each worker starts."""

    def __init__(self, worker_hook=None, **config):
        from edgectl.runtime import shell

        self._folder = tempfile.TemporaryDirectory(prefix="edgectl-agent-")
        self.home = Path(self._folder.name)
        self.state = self.home / "local"
        shell.claim_state_folder(self.state)
        (self.state / "config.json").write_text(json.dumps({"port": 0, **config}))
        self._environment = {"EDGECTL_HOME": str(self.home)}
        if worker_hook:
            (self.home / "hook.py").write_text(worker_hook)
            starter = (
                "import sys\nif 'edgectl_agent.programs.worker' in sys.orig_argv: import hook\n"
            )
            (self.home / "sitecustomize.py").write_text(starter)
            self._environment["PYTHONPATH"] = str(self.home)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()
        if any(self.state.glob("jobs/*")):
            self._end_jobs()
        self._folder.cleanup()

    def _end_jobs(self):
        """They outlive the agent, and would write into the folder while it is being deleted."""
        for process in psutil.process_iter(["cmdline"]):
            if any(
                word.startswith(f"{self.state}/jobs/") for word in process.info["cmdline"] or ()
            ):
                with suppress(psutil.NoSuchProcess):
                    for member in (process, *process.children(recursive=True)):
                        member.kill()

    def stop(self):
        from edgectl.board.installation import LocalInstallation

        with self.device() as device:
            LocalInstallation(device).control("stop")

    @contextmanager
    def device(self):
        from edgectl.fleet import Fleet

        with patch.dict(os.environ, self._environment), Fleet() as fleet:
            yield fleet.select("local")[0]

    def deploy(self, path, *, workers=None, threads=None, **arguments):
        from edgectl.deployment import changes

        with self.device() as device:
            model = prepared(path, workers=workers, threads=threads)
            return succeeded(changes.deploy(device.fleet, [device], model, **arguments))

    def rollback(self, name, **arguments):
        from edgectl.deployment import rollbacks

        with self.device() as device:
            return succeeded(rollbacks.rollback(device.fleet, [device], name, **arguments))

    def status(self):
        with self.device() as device:
            return status_of(device)

    @property
    def url(self):
        return self.status().url

    @property
    def log(self):
        return (self.state / "logs/agent.log").read_text()

    def ask(self, *request, **arguments):
        with Http(self.url) as ask:
            return ask(*request, **arguments)


@pytest.fixture
def start_local_agent():
    """`start_local_agent(limits={"queue_length": 2})`"""
    with ExitStack() as agents:
        yield lambda **config: agents.enter_context(LocalAgent(**config))
