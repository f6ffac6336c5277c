"""Holds one version of one model, and answers the frames of `wire/worker.py` from the agent."""

from __future__ import annotations

import gc
import itertools
import socket
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from edgectl_agent.inference import batching, hooks, prediction, threads, verification
from edgectl_agent.inference.model import Model
from edgectl_agent.programs import children, forking
from edgectl_agent.protocols import (
    Arrays,
    Encoded,
    Parsed,
    compression,
    hooked,
    kserve,
    kserve_grpc,
    pictures,
    tf_serving,
)
from edgectl_agent.protocols.frames import StreamFrames
from edgectl_agent.system import memory
from edgectl_agent.wire.errors import EdgectlError, TooLargeError
from edgectl_agent.wire.worker import (
    Batch,
    Check,
    Fork,
    Infer,
    KeepWideCopy,
    Load,
    Loaded,
    Reply,
    Request,
    frame_head,
)

_decode = msgspec.json.Decoder(Request).decode

Frame = tuple[Request, bytes]
Answer = tuple[Reply, bytes]


def main() -> None:
    children.prepare()
    worker = Worker()
    gc.freeze()
    descriptors: Sequence[int] = [int(argument) for argument in sys.argv[1:]]
    with suppress(ConnectionError):
        while descriptors:
            incoming, outgoing = (socket.socket(fileno=number) for number in descriptors)
            with incoming, outgoing:
                descriptors = _serve(worker, incoming, outgoing)


def _serve(worker: Worker, incoming: socket.socket, outgoing: socket.socket) -> Sequence[int]:
    """Until the agent hangs up. A worker that was just forked returns its own descriptors."""
    for end in (incoming, outgoing):
        end.set_inheritable(False)  # An engine's child would otherwise hide our death.
    with closing(children.frames_from(incoming)) as undecoded:
        frames = itertools.starmap(_decoded, undecoded)  # A generator would keep the last body.
        for request, body in frames:
            if isinstance(request, Batch):
                answers = worker.answer_batch(list(itertools.islice(frames, request.size)))
            elif not isinstance(request, Fork):
                answers = [worker.answer(request, body)]
            elif descriptors := forking.fork(outgoing):
                return descriptors
            else:
                answers = [(Reply(), b"")]
            parts = [part for answer in answers for part in (frame_head(*answer), answer[1])]
            outgoing.sendall(b"".join(parts))
            del body, answers, parts
    return ()


def _decoded(header: bytes, body: bytes) -> Frame:
    return _decode(header), body


class Worker:
    _load: Load
    _model: Model
    _lone: threads.FasterOf | None
    _streams: StreamFrames

    def answer(self, request: Request, body: bytes) -> Answer:
        try:
            if isinstance(request, Infer):
                return self._infer(request, body)
            return Reply(), msgspec.json.encode(self._attend(request))
        except Exception as failure:
            return _failed(failure)

    def answer_batch(self, frames: Sequence[Frame]) -> list[Answer]:
        """If anything is amiss with one request, each is run alone, and so only that one fails."""
        started = time.perf_counter()
        with suppress(Exception):
            calls = [self._as_sample(*frame) for frame in frames]
            results = batching.run_together(self._model, [parsed.runs[0] for _, parsed in calls])
            pairs = zip(calls, results, strict=True)
            encoded = [_encode(request, parsed, [outputs]) for (request, parsed), outputs in pairs]
            share = (time.perf_counter() - started) / len(frames)
            return [(Reply(headers=headers, seconds=share), body) for headers, body in encoded]
        return [self.answer(*frame) for frame in frames]

    def _attend(self, request: Request) -> object:
        if isinstance(request, Load):
            return self._open(request)
        if isinstance(request, Check):
            return self._check(request)
        if isinstance(request, KeepWideCopy):
            self._lone = None
            if request.is_wanted:
                self._warm_up()
            self._slim_down()
            return None
        # Each postprocess has to follow its own preprocess.
        return () if self._load.spec.code else batching.worthwhile_sizes(self._model)

    def _open(self, load: Load) -> Loaded:
        self._load, self._lone = load, None
        model = self._model = Model(load.spec, Path(load.path), must_serve=True)
        if load.spec.code:
            hooks.load(load.spec.code)
        seconds = self._warm_up()
        self._slim_down()
        lone_threads = load.lone_threads if self._lone else 1
        self._streams = StreamFrames(model, Path(load.path), seconds)
        return Loaded(
            model.signature,
            dict(model.signatures),
            model.ran_on,
            seconds,
            lone_threads,
            precision=model.precision,
            has_state=self._streams.has_state,
        )

    def _warm_up(self) -> float:
        """Open the wide copy too, if it may help. Returns how long a warm run takes."""
        load, model = self._load, self._model
        if not (probe := verification.warm_up(model, Path(load.inputs) if load.inputs else None)):
            return 0
        seconds = threads.run_seconds(model, probe)
        self._lone = threads.with_wide_copy(
            model, Path(load.path), load.lone_threads, probe, seconds
        )
        return seconds

    def _slim_down(self) -> None:
        gc.collect()
        memory.give_back()
        memory.let_go_of(Path(self._load.path))

    def _check(self, check: Check) -> msgspec.Struct:
        inputs, expected = (Path(path) if path else None for path in (check.inputs, check.expected))
        return verification.check(
            self._model, inputs, expected, check.tolerance, has_served=check.has_served
        )

    def _infer(self, request: Infer, body: bytes) -> Answer:
        started = time.perf_counter()
        lone = self._lone if request.alone else None
        headers: dict[str, str] = {}
        if request.protocol == "edgectl":
            answer = prediction.answer(lone.best if lone else self._model, body)
        else:
            parsed = self._parse(request, body)
            run = (parsed.model or lone or self._model).run
            results = [run(inputs, parsed.signature) for inputs in parsed.runs]
            headers, answer = _encode(request, parsed, results)
        return Reply(headers=headers, seconds=time.perf_counter() - started), answer

    def _parse(self, request: Infer, body: bytes) -> Parsed:
        if request.content_encoding:
            body = compression.inflated(body, request.content_encoding, self._load.max_body_bytes)
        if request.protocol == "kserve":
            parsed = kserve.parse(self._model, self._load, body, request.json_bytes)
            return hooked.around(self._model, parsed)
        if request.protocol == "frame":
            return self._streams.parse(body)
        if request.protocol == "picture":
            return pictures.parse(self._model, request, body)
        if request.protocol == "kserve-grpc":
            was_compressed = bool(request.content_encoding)
            parsed = kserve_grpc.parse(self._model, self._load, body, was_compressed)
            return hooked.around(self._model, parsed)
        return tf_serving.parse(self._model, body, always_named=request.protocol == "cloud-ml")

    def _as_sample(self, request: Request, body: bytes) -> tuple[Infer, Parsed]:
        """Only one sample for the default signature is like those that the trial batched."""
        model = self._model
        if isinstance(request, Infer) and request.protocol != "edgectl":
            parsed = self._parse(request, body)
            (inputs,) = parsed.runs
            is_default = model.signature_named(parsed.signature) is model.signature
            is_single = all(array.shape[:1] in ((), (1,)) for array in inputs.values())
            if is_default and is_single and not parsed.model:
                sample = model.fitted(inputs)
                if batching.is_one_sample(model.signature, sample):
                    return request, parsed._replace(runs=[sample])
        raise ValueError("the request cannot join a batch")


def _encode(request: Infer, parsed: Parsed, results: Sequence[Arrays]) -> Encoded:
    headers, answer = parsed.encode(results)
    if encoding := compression.chosen(request.accept_encoding):
        headers = {"Content-Type": "application/json", **headers, "Content-Encoding": encoding}
        answer = compression.deflated(answer, encoding)
    return headers, answer


def _failed(failure: Exception) -> Answer:
    if isinstance(failure, EdgectlError):
        error = failure
    elif isinstance(failure, MemoryError):
        message = "The board has too little memory for this."
        error = TooLargeError("out_of_memory", message, "Send or deploy something smaller.")
    else:
        traceback.print_exception(failure)
        message = f"The worker failed: {type(failure).__name__}: {failure}"
        error = EdgectlError("worker_failed", message, "See `edgectl logs`.")
    fields = {key: _sendable(text) for key, text in error.to_json().items()}
    return Reply(status=error.http_status, error=fields), b""


def _sendable(text: str) -> str:
    """An error may quote the request, which can be long and need not be valid Unicode."""
    return text[:2000].encode(errors="replace").decode()


if __name__ == "__main__":
    main()
