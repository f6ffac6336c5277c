"""The way in for a client's request, whichever transport it came by.

    with gateway.admit(name, version, caller, size) as call:
        call.receive(block)  # as each part of the body arrives
        reply, body = await call.submit(Infer("kserve"))

Where only the body names the model, as in gRPC, it is read into `gateway.upload(size)` first, and
then goes to that model's `Service.submit`.

A refusal or a failure is raised as an `EdgectlError`, whose `http_status` tells its kind. What the
model itself says against a request is in `reply.error`.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable

from edgectl_agent.serving.errors import OverloadedError
from edgectl_agent.serving.models import Models
from edgectl_agent.serving.process import Answer, Block
from edgectl_agent.serving.queue import Caller
from edgectl_agent.serving.service import Service
from edgectl_agent.wire.config import Limits
from edgectl_agent.wire.errors import EdgectlError, TooLargeError
from edgectl_agent.wire.worker import Infer

_BUDGET_IN_BODIES = 4
_LEAST_BUDGET = 64 << 20
_SMALL_BYTES = 4096
# An upload has stalled if it takes longer than this for so many bytes.
_STALL_SECONDS, _STALL_BYTES = 1, 64 << 10
_SMALLER_THAN_JSON = (
    'Send a picture as {"b64": ...} or as a plain PNG or JPEG, and other tensors as KServe '
    "binary data, not as JSON numbers"
)


class Gateway:
    def __init__(self, models: Models, limits: Limits) -> None:
        self._models = models
        self._budget = BodyBudget(limits.max_body_bytes)

    def admit(self, name: str, version: str | None, caller: Caller, size: int | None) -> Call:
        """Refuse what can be refused before the body is read. `size` is None if it is not known."""
        service = self._models.service(name, version)
        if size is not None and size > self._budget.largest:
            raise _too_large(self._budget.largest)
        if service.refuses(caller):
            raise service.overloaded()
        return Call(self._models, service, version, caller, Upload(self._budget, size))

    def refuses(self, name: str, version: str | None, caller: Caller) -> bool:
        """For want of room in the queue. It is far cheaper to ask than to have `admit` raise."""
        return self._models.service(name, version).refuses(caller)

    def upload(self, size: int) -> Upload:
        """Room for a body that is not yet known to be for any model. The caller releases it."""
        if size > self._budget.largest:
            raise _too_large(self._budget.largest, "Send a picture's file as a BYTES tensor")
        return Upload(self._budget, size)


class Call:
    """One request. Its body counts against the budget until it is closed."""

    def __init__(
        self, models: Models, service: Service, version: str | None, caller: Caller, upload: Upload
    ) -> None:
        self.service = service  # after `submit`, the version that answered
        self.upload = upload
        self._models = models
        self._version = version
        self._caller = caller

    def __enter__(self) -> Call:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self.upload.was_dropped:
            self.service.statistics.failed("overloaded")
        self.upload.release()

    def receive(self, block: Block) -> None:
        self.upload.add(block)

    def submit(self, request: Infer) -> asyncio.Future[Answer]:
        body = self.upload.finish()
        # Chosen again, as a deploy may have switched it while the body came.
        self.service = self._models.service(self.service.release.name, self._version)
        return self.service.submit(request, body, self._caller)


class BodyBudget:
    """Bytes count as they arrive, so a client that only announces a large body holds nothing."""

    def __init__(self, largest: int) -> None:
        self.largest = largest
        self.room = max(_LEAST_BUDGET, _BUDGET_IN_BODIES * largest)
        self.unfinished: set[Upload] = set()

    def make_room(self, asking: Upload) -> None:
        """Drop uploads that have stalled or that dwarf this one, and failing that, this one."""
        stalled_before = time.monotonic() - _STALL_SECONDS
        for other in sorted(self.unfinished - {asking}, key=lambda upload: upload.progressed):
            is_in_the_way = other.progressed < stalled_before or other.held > 2 * asking.expected
            if self.room < 0 and is_in_the_way:
                other.drop()
                if other.on_dropped:
                    other.on_dropped(_no_room())
        if self.room < 0:
            asking.drop()
            raise _no_room()


class Upload:
    def __init__(self, budget: BodyBudget, size: int | None) -> None:
        self.expected = budget.largest if size is None else size
        self.held = 0
        self.progressed = time.monotonic()
        self.was_dropped = False
        # A transport that is waiting for more sets this, to hear at once that it need not.
        self.on_dropped: Callable[[EdgectlError], object] | None = None
        self._budget = budget
        self._blocks: list[Block] = []

    def add(self, block: Block) -> None:
        budget, before = self._budget, self.held
        if self.was_dropped:
            raise _no_room()
        if before + len(block) > budget.largest:
            raise _too_large(budget.largest)
        self._keep(block)
        self.held += len(block)
        budget.room -= len(block)
        budget.unfinished.add(self)
        if self.held // _STALL_BYTES > before // _STALL_BYTES:
            self.progressed = time.monotonic()
        if budget.room < 0:
            budget.make_room(self)

    def finish(self) -> list[Block]:
        """Its blocks, which go to a worker as they are, since joining them would copy them."""
        if self.was_dropped:
            raise _no_room()
        self._budget.unfinished.discard(self)
        blocks, self._blocks = self._blocks, []
        return blocks

    def drop(self) -> None:
        self.was_dropped = True
        self.release()

    def release(self) -> None:
        self._budget.unfinished.discard(self)
        self._budget.room += self.held
        self.held, self._blocks = 0, []

    def _keep(self, block: Block) -> None:
        """Small blocks are joined, as each takes far more memory than the budget counts."""
        if self._blocks and len(self._blocks[-1]) + len(block) < _SMALL_BYTES:
            block = b"".join((self._blocks.pop(), block))
        self._blocks.append(block)


def _no_room() -> OverloadedError:
    message = "The agent holds as many request bodies as it can."
    return OverloadedError("overloaded", message, "Send fewer at once, and each without a pause.")


def _too_large(limit: int, advice: str = _SMALLER_THAN_JSON) -> TooLargeError:
    return TooLargeError(
        "body_too_large",
        f"The body is over the limit of {limit:,} bytes.",
        f"{advice}; or raise the device's limits.max_body_bytes.",
    )
