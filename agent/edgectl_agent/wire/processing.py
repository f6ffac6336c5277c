"""What happens to a picture before a model, and to the outputs after it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import msgspec

from edgectl_agent.wire.errors import InputError

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Side = Annotated[int, msgspec.Meta(ge=1, le=8192)]
Count = Annotated[int, msgspec.Meta(ge=1, le=1000)]

# The table of decoders. Each is the module of its name in `vision.detection.decoders`, and takes
# its defaults from the preset of that name if there is one.
Decoder = Literal[
    "tflite",
    "ssd",
    "yolo",
    "yolox",
    "rtdetr",
    "detr",
    "boxes",
    "semantic",
    "movenet",
]

# A letterbox has bars on both sides of the picture, and `pad` at its right or bottom.
Resize = Literal["stretch", "crop", "letterbox", "pad"]
Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos"]
Sampling = Literal[
    "antialiased",  # as Pillow and torchvision resize
    "draft",  # likewise, but a large JPEG is decoded at a half, a quarter or an eighth
    "opencv",
    "centers",  # as TensorFlow 2 does
    "corners",  # as MediaPipe and TensorFlow 1 do
]
ChannelOrder = Literal["rgb", "bgr"]
Layout = Literal["nhwc", "nchw"]
Activation = Literal["none", "softmax", "sigmoid"]


class Settings(
    msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True
):
    """People write these by hand, and a setting that is ignored would give wrong answers."""


class Anchors(Settings, frozen=True, kw_only=True):
    """An SSD's anchors: a grid for each stride, or else a list."""

    strides: tuple[Side, ...] = ()
    per_cell: Count | None = None  # this many of the input's own size a layer, as in BlazeFace
    min_scale: float = 0.2
    max_scale: float = 0.95
    aspect_ratios: tuple[Annotated[float, msgspec.Meta(gt=0)], ...] = (1, 2, 0.5, 3, 1 / 3)
    reduce_lowest_layer: bool = True
    boxes: tuple[tuple[float, float, float, float], ...] = ()  # centre x, y, width, height; 0 to 1


class Detector(Settings, frozen=True, kw_only=True):
    decoder: Decoder
    score_threshold: Fraction = 0.5
    iou_threshold: Fraction = 0.45
    max_detections: Count = 100
    suppression: Literal["greedy", "weighted"] = "greedy"
    outputs: tuple[str, ...] = ()  # boxes, scores and (tflite) classes, count; else by their shapes
    classes: Annotated[int, msgspec.Meta(ge=1)] | None = None  # how many the model has
    anchors: Anchors | None = None
    box_units: Literal["pixels", "fractions"] | None = None  # None: told by the values
    box_order: Literal["yx", "xy"] = "yx"
    box_format: Literal["corners", "centers"] = "corners"  # `boxes`: or a centre and a size
    box_scale: tuple[float, float, float, float] = (10, 10, 5, 5)  # of x, y, width, height
    exponential_size: bool = True
    keypoints: Annotated[int, msgspec.Meta(ge=0)] = 0
    background: bool = False  # class 0 is "nothing"
    objectness: bool | None = None  # YOLO: a column of it before the classes, as up to v7
    end_to_end: bool | None = None  # YOLO: the model suppresses its own overlaps
    keypoint_scores: bool = True  # YOLO: a score follows each keypoint
    masks: bool = False  # YOLO: each row ends in weights for the prototype masks of another output
    rotated: bool = False  # YOLO: each row ends in an angle
    extra_columns: Annotated[int, msgspec.Meta(ge=0)] = 0  # YOLO: columns to ignore, at the end
    head_anchors: tuple[tuple[float, ...], ...] = ()  # YOLO: widths and heights, finest head first

    @property
    def per_pixel(self) -> bool:
        """Whether a detection is all the pixels of one class, rather than one object."""
        return self.decoder == "semantic"

    @property
    def gives_masks(self) -> bool:
        return self.masks or self.per_pixel


class Processing(Settings, frozen=True, kw_only=True):
    resize: Resize = "stretch"
    crop_fraction: Annotated[float, msgspec.Meta(ge=0.1, le=1)] = 1
    crop_rounding: Literal["down", "nearest"] = "down"  # of its corner; torchvision's is nearest
    pad: Annotated[int, msgspec.Meta(ge=0, le=255)] = 0  # the grey of the bars
    interpolation: Interpolation = "bilinear"
    sampling: Sampling = "antialiased"
    size: tuple[Side, Side] | None = None  # width and height, where the model leaves them free
    short_side: Side | None = None  # in place of a size, to keep the picture's proportions
    long_side: Side | None = None  # likewise; with both, the most that the long side may be
    multiple: Annotated[int, msgspec.Meta(ge=1, le=1024)] = 1  # of which a free side has to be
    channel_order: ChannelOrder = "rgb"
    layout: Layout | None = None  # None: told by the input's shape
    mean: tuple[float, ...] | None = None  # a pixel p of 0 to 255 becomes (p - mean) / std
    std: tuple[float, ...] | None = None  # with neither: bytes as they are, or 0 to 1 for floats
    unknown: tuple[Literal["pixels", "size"], ...] = ()  # pictures that need these are refused
    labels: tuple[str, ...] = ()
    activation: Activation | None = None  # None: one is applied if the scores are not 0 to 1
    detector: Detector | None = None

    @property
    def gives_size(self) -> bool:
        return bool(self.size or self.short_side or self.long_side)


class Scaling(NamedTuple):
    """A pixel p of 0 to 255 becomes (p - mean) / std."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    channel_order: ChannelOrder = "rgb"

    @property
    def span(self) -> tuple[float, float]:
        """The least and the greatest value that a pixel can become."""
        ends = [(p - mean) / std for mean, std in _by_channel(self) for p in (0, 255)]
        return min(ends), max(ends)

    def is_like(self, other: Scaling) -> bool:
        """But for rounding, as between 127.5 and 128. The channel order does not count."""
        return all(
            math.isclose(mine, theirs, rel_tol=0.01, abs_tol=1e-6)
            for pairs in zip(_by_channel(self), _by_channel(other), strict=False)
            for mine, theirs in zip(*pairs, strict=True)
        )


SCALINGS = {
    "0..1": Scaling((0,), (255,)),
    "-1..1": Scaling((127.5,), (127.5,)),
    "0..255": Scaling((0,), (1,)),
    "imagenet": Scaling((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "caffe": Scaling((103.939, 116.779, 123.68), (1,), "bgr"),
}
CHOICES = "0..1, -1..1, 0..255, imagenet or caffe"

_SLACK = 0.02  # of a range, as calibration seldom meets the very darkest and lightest pixel


class Shown(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a model's graph shows of the pictures that it takes."""

    pixels: str | None = None  # one of SCALINGS
    channel_order: ChannelOrder | None = None
    resizes: bool = False  # it brings a picture of any size to its own


def scaling_with_range(low: float, high: float) -> str | None:
    """The scaling that fills just this range, as that of a quantised tensor."""
    for name, scaling in SCALINGS.items():
        least, most = scaling.span
        if max(abs(low - least), abs(high - most)) <= _SLACK * (most - least):
            return name
    return None


def name_of(scaling: Scaling) -> str | None:
    return next((name for name, usual in SCALINGS.items() if usual.is_like(scaling)), None)


def in_words(scaling: Scaling) -> str:
    return name_of(scaling) or f"mean {listed(scaling.mean)} and std {listed(scaling.std)}"


def listed(values: Sequence[float]) -> str:
    return "/".join(f"{value:g}" for value in values)


def pixels_unknown() -> InputError:
    return InputError(
        "pixels_unknown",
        "The model does not say how it wants a picture's pixels scaled.",
        f"Deploy it with --pixels {CHOICES}, as it was trained, or with --eval and labelled "
        "pictures to find out.",
    )


def size_unknown() -> InputError:
    return InputError(
        "size_unknown",
        "The model leaves a picture's size free, and does not say which it was trained on.",
        "Deploy it with --input-size WxH or --short-side N, or with --input-size own to give it "
        "each picture whole.",
    )


def _by_channel(scaling: Scaling) -> list[tuple[float, float]]:
    means, stds = (each * 4 if len(each) == 1 else each for each in (scaling.mean, scaling.std))
    return list(zip(means, stds, strict=False))
