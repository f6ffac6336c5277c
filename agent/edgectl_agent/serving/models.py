"""Which version of each model answers requests."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

import psutil

from edgectl_agent.serving.cores import Cores
from edgectl_agent.serving.process import WorkerProcess
from edgectl_agent.serving.service import Service
from edgectl_agent.serving.statistics import OUTCOMES
from edgectl_agent.store.blobs import Blobs
from edgectl_agent.store.catalog import Catalog
from edgectl_agent.supervision.children import OutputLog
from edgectl_agent.telemetry.exposition import Family
from edgectl_agent.wire.config import Limits
from edgectl_agent.wire.deployments import Release
from edgectl_agent.wire.errors import EdgectlError, NotFoundError
from edgectl_agent.wire.models import ModelSpec, Signature
from edgectl_agent.wire.status import ModelStatus
from edgectl_agent.wire.worker import Load

log = logging.getLogger("serving")

_COPY_SHARE = 1 / 16  # of the free memory: a larger file gets no second copy for lone requests


class Models:
    def __init__(self, state: Path, catalog: Catalog, blobs: Blobs, limits: Limits) -> None:
        self._state = state
        self._catalog = catalog
        self._blobs = blobs
        self._limits = limits
        self.cores = Cores()
        self.serving: dict[str, Service] = {}
        # Each refuses a new version if something on the board could not use it.
        self.guards: list[Callable[[Service], Awaitable[None]]] = []

    def start(self) -> None:
        releases = self._catalog.serving(ModelSpec)
        self.serving = {release.name: self.launch(release) for release in releases}

    async def stop(self) -> None:
        await asyncio.gather(*(service.stop() for service in self.serving.values()))

    def launch(self, release: Release) -> Service:
        """Start loading a version. It gets no client's request until it is put in `serving`."""
        old = self.serving.get(release.name)
        size = len(old.pool.workers) if old else 1  # so that it can take over the same load
        return Service(
            release, self._limits, self.cores, self._start_worker, self._on_first_client, size
        )

    def called(self, name: str) -> dict[str, Signature]:
        """The signatures that clients rely on, which is none until one has been answered."""
        service = self.serving.get(name)
        if service and service.had_clients and service.loaded:
            return service.loaded.offered
        return self._catalog.record(name).called

    def note_clients(self, service: Service) -> None:
        """Write down that it has had clients, if so. A full disk is no reason to fail them."""
        if service.had_clients and service.loaded:
            try:
                self._catalog.note_clients(service.release, service.loaded.offered)
            except (EdgectlError, OSError) as error:
                log.warning("%s: cannot record that it has clients: %s", service.label, error)

    def service(self, name: str, version: str | None = None) -> Service:
        """What serves under `name`, provided that it is the version asked for."""
        service = self.serving.get(name)
        if service is None:
            import difflib  # Only now, as the agent's memory counts on a small board.

            similar = difflib.get_close_matches(name[:200], self.serving, n=1)
            raise NotFoundError(
                "no_such_model",
                f"No model named {name[:200]!r} is deployed.",
                f"Did you mean {similar[0]!r}?"
                if similar
                else "See `edgectl status`, or deploy it.",
            )
        if version is None or service.release.answers_to(version):
            return service
        raise NotFoundError(
            "no_such_version",
            f"Version {version[:100]!r} of {name} is not serving; {service.release.version} is.",
            "Leave the version out of the request, or `edgectl rollback --to` it.",
        )

    def status(self) -> dict[str, ModelStatus]:
        return {name: self._status_of(service) for name, service in sorted(self.serving.items())}

    def _on_first_client(self, service: Service) -> None:
        asyncio.get_running_loop().run_in_executor(None, self.note_clients, service)

    def _status_of(self, service: Service) -> ModelStatus:
        release, pool, statistics = service.release, service.pool, service.statistics
        record = self._catalog.record(release.name)
        median = statistics.traffic().median_seconds
        return ModelStatus(
            version=release.version,
            state=service.state,
            committed=record.serving == release.version,
            versions=tuple(kept.version for kept in record.releases),
            sha256=release.spec.blob,
            ran_on=service.loaded.ran_on if service.loaded else None,
            pid=pool.workers[0].process.pid if pool.workers else None,
            workers=len(pool.workers),
            lone_threads=service.loaded.lone_threads if service.loaded else 1,
            batch_sizes=service.batching.sizes,
            memory_bytes=pool.memory_bytes(),
            requests=statistics.outcomes.total(),
            errors=statistics.outcomes.total() - statistics.outcomes["ok"],
            restarts=statistics.crashes + statistics.replacements,
            median_ms=None if median is None else median * 1000,
            fault=service.fault.message if service.fault else None,
        )

    async def _start_worker(
        self, release: Release, output: OutputLog, leads: bool
    ) -> WorkerProcess:
        spec = release.spec
        # Flash rots quietly, and a model with a spoiled weight would load and answer wrongly.
        if await asyncio.to_thread(self._blobs.discard_if_damaged, spec.blob):
            raise EdgectlError(
                "model_damaged",
                "The model's file on the board is damaged or missing.",
                "Deploy it again, and check the board's disk.",
            )
        path = self._blobs.path(spec.blob)
        inputs = str(self._blobs.path(release.probe.inputs)) if release.probe.inputs else None
        try:
            load = Load(
                name=release.name,
                version=release.version,
                spec=spec,
                path=str(path),
                max_body_bytes=self._limits.max_body_bytes,
                inputs=inputs,
                lone_threads=self.cores.total() if leads and _may_widen(spec, path) else 1,
            )
            return await WorkerProcess.start(self._state, load, output)
        except OSError as error:
            raise EdgectlError(
                "worker_crashed",
                f"The model's worker could not be started: {error.strerror}.",
                "Check the board's free memory with `edgectl status`.",
            ) from None


def _may_widen(spec: ModelSpec, path: Path) -> bool:
    """Whether the threads are ours to choose, and the memory can spare a second copy."""
    is_ours = not (spec.threads or spec.python or spec.delegates or spec.gpu)
    return is_ours and path.stat().st_size <= psutil.virtual_memory().available * _COPY_SHARE


def model_families(services: Iterable[Service]) -> list[Family]:
    families = [
        ready := Family("edgectl_model_ready", "gauge", "Whether the model has a loaded worker."),
        requests := Family("edgectl_inference_requests_total", "counter", "Requests, by outcome."),
        durations := Family(
            "edgectl_inference_duration_seconds",
            "histogram",
            "Time in the worker for a good request, with decoding and encoding.",
        ),
        queued := Family("edgectl_inference_queue_length", "gauge", "Requests that are waiting."),
        batched := Family(
            "edgectl_inference_batched_total", "counter", "Requests sent in batches."
        ),
        workers := Family("edgectl_workers", "gauge", "Workers that have loaded the model."),
        memory := Family("edgectl_worker_resident_memory_bytes", "gauge", "The workers' memory."),
        restarts := Family("edgectl_worker_restarts_total", "counter", "Workers lost, by cause."),
        repeats := Family(
            "edgectl_worker_repeated_messages_total",
            "counter",
            "Lines of a worker's output that were counted instead of logged.",
        ),
    ]
    for service in services:
        labels = {"model": service.release.name, "version": str(service.release.version)}
        statistics = service.statistics
        ready.add(int(service.state == "serving"), **labels)
        for outcome in OUTCOMES:
            requests.add(statistics.outcomes[outcome], **labels, outcome=outcome)
        durations.add(statistics.durations, **labels)
        queued.add(service.queued, **labels)
        batched.add(statistics.batched, **labels)
        workers.add(len(service.pool.workers), **labels)
        memory.add(service.pool.memory_bytes(), **labels)
        restarts.add(statistics.crashes, **labels, cause="fault")
        restarts.add(statistics.replacements, **labels, cause="memory")
        repeats.add(service.output.repeats, **labels)
    return families
