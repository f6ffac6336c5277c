"""The worker protocol: frames over a socket pair, one reply to each request.

A frame is two little-endian 32-bit lengths, a JSON header, and a body that the agent never parses.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence, Sized
from typing import Any, Literal

import msgspec

from edgectl_agent.wire.models import DEFAULT_SIGNATURE, ModelSpec, Signature, TensorSpec

LENGTHS = struct.Struct("<II")
PID = struct.Struct("<I")

JSON_LENGTH_HEADER = "Inference-Header-Content-Length"

# By NumPy's names.
DATA_TYPES = {
    "bool": "BOOL",
    "string": "BYTES",
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"INT{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"UINT{bits}" for bits in (8, 16, 32, 64)},
}

MAX_BATCH = 4096  # of pictures, and of samples that have to be run one by one


class Load(msgspec.Struct, frozen=True, tag="load"):
    """The first request: open the model and run it once. The reply's body is a `Loaded`."""

    name: str
    version: int
    spec: ModelSpec
    path: str
    max_body_bytes: int
    inputs: str | None = None  # an .npz file for that run; None for seeded inputs
    lone_threads: int = 1  # above 1: if it may help, open a copy with so many for lone requests


class Loaded(msgspec.Struct, frozen=True):
    signature: Signature
    signatures: dict[str, Signature]
    ran_on: str
    run_seconds: float = 0  # for one warm run; 0 if the model refused its probe
    lone_threads: int = 1  # of the copy for lone requests; 1 if there is none
    precision: str | None = None  # of the GPU's engine, if it runs on one
    has_state: bool = False  # which the worker then keeps for each stream

    @property
    def offered(self) -> dict[str, Signature]:
        """The signatures, by every name that a client may give."""
        return {**self.signatures, DEFAULT_SIGNATURE: self.signature}


class Check(msgspec.Struct, frozen=True, tag="check"):
    """Run the probe in these files. The reply's body is a `Verdict`."""

    inputs: str | None
    expected: str | None
    tolerance: float | None
    has_served: bool = False  # as the target of a rollback has


class Infer(msgspec.Struct, frozen=True, tag="infer", omit_defaults=True):
    """Answer a client's body, which is in `protocol`'s form."""

    protocol: Literal[
        "edgectl", "tf-serving", "cloud-ml", "kserve", "kserve-grpc", "picture", "frame"
    ]
    json_bytes: int | None = None  # KServe: where the JSON ends and binary tensors begin
    content_encoding: str | None = None
    accept_encoding: str | None = None
    frame_shape: str | None = None  # picture: HEIGHT,WIDTH[,CHANNELS] if the body is raw pixels
    channel_order: str | None = None  # of those
    alone: bool = False  # nothing else needs the cores, so it may use them all


class TryBatches(msgspec.Struct, frozen=True, tag="try-batches"):
    """The reply's body lists the batch sizes that are both safe and faster, rising."""


class Batch(msgspec.Struct, frozen=True, tag="batch"):
    """So many `Infer`s follow, to be run together. Each gets its own reply, and this gets none."""

    size: int


class KeepWideCopy(msgspec.Struct, frozen=True, tag="keep-wide-copy"):
    """Close the copy for lone requests, or open it again."""

    is_wanted: bool


class Fork(msgspec.Struct, frozen=True, tag="fork"):
    """Become two workers, if that is safe.

    The new one's descriptors, for requests, replies and output, wait in the socket for replies.
    It first sends its `PID`, and from then on is like any other.
    """


Request = Load | Check | TryBatches | Batch | KeepWideCopy | Fork | Infer


class Reply(msgspec.Struct, frozen=True, omit_defaults=True):
    status: int = 200
    headers: dict[str, str] = {}
    error: dict[str, str] | None = None  # code, message and hint, unless the status is 200
    seconds: float = 0  # that an `Infer` took the worker; in a batch, its share


def frame_head(header: msgspec.Struct, *body: Sized) -> bytes:
    """All of a frame that comes before its body, which may be in several blocks."""
    encoded = msgspec.json.encode(header)
    return LENGTHS.pack(len(encoded), sum(map(len, body))) + encoded


def has_batch_axis(inputs: Sequence[TensorSpec], output: TensorSpec) -> bool:
    """Whether the output's first axis counts the samples, as that of every input does."""
    if not inputs or min(len(tensor.shape) for tensor in (*inputs, output)) < 1:
        return False
    sizes, size = {tensor.shape[0] for tensor in inputs}, output.shape[0]
    if len(output.shape) == 1:  # One sample's scores, unless it grows with the batch.
        return sizes == {size} == {-1}
    return sizes == {size} or (size == 1 and sizes <= {1, -1})


class Packed(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An array in whichever lossless form is smallest."""

    dtype: str  # NumPy's code, such as "<f4"
    shape: tuple[int, ...]
    coding: Literal["raw", "deflate", "png"]  # deflate: of all first bytes, all second bytes...
    data: bytes
    table: bytes | None = None  # the distinct values, if `data` holds indices into them
    untyped: bool = False  # the numbers came as JSON, so a float among them is no real value


class Question(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A picture, or else arrays by input name. Unnamed ones are arr_0, arr_1..., as in NumPy."""

    signature: str | None = None
    picture: bytes | None = None
    arrays: dict[str, Packed] = {}
    strings: bytes | None = None  # an .npz file of the arrays that hold no numbers
    request: bytes | None = None  # in place of all those, a file for the user's `preprocess`


class Label(msgspec.Struct, frozen=True):
    index: int
    label: str | None
    score: float


class Mask(msgspec.Struct, frozen=True):
    """COCO's compressed run lengths, as pycocotools reads them."""

    size: tuple[int, int]  # height and width
    counts: str


class Detection(Label, frozen=True, omit_defaults=True):
    box: tuple[float, float, float, float]  # left, top, right and bottom, in the picture's pixels
    # A factory, so that JSON has the list even when it is empty.
    keypoints: tuple[tuple[float, float], ...] = msgspec.field(default_factory=lambda: ())
    keypoint_scores: tuple[float, ...] = ()
    corners: tuple[tuple[float, float], ...] = ()  # of a rotated box, which `box` surrounds
    mask: Mask | None = None
    track: int | None = None  # the object's identity, in a video


class Findings(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the outputs mean. A field that does not apply to the model or the input is absent."""

    width: int | None = None  # of the picture, once it is upright
    height: int | None = None
    preprocessing: str | None = None
    labels: list[Label] | None = None
    detections: list[Detection] | None = None
    per_pixel: bool = False  # each detection is all the pixels of one class
    result: Any = msgspec.UNSET  # of the user's `postprocess`

    @property
    def is_bare(self) -> bool:
        """Whether nothing says what the outputs mean."""
        return self.labels is None and self.detections is None and self.result is msgspec.UNSET


class Answer(msgspec.Struct, frozen=True, kw_only=True):
    outputs: bytes  # an .npz file
    findings: Findings
    ran_on: str
    inference_ms: float
