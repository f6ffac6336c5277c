"""Decodes pictures from strangers: few formats, bounded size, and as a viewer shows them."""

from __future__ import annotations

import contextlib
import functools
import io
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TiffImageFile

from edgectl_agent.tensors import Array
from edgectl_agent.vision import picture_files
from edgectl_agent.vision.frames import MAX_PIXELS, Frame, Picture, too_large
from edgectl_agent.vision.frames import MAX_SIDE as MAX_SIDE
from edgectl_agent.vision.geometry import Size
from edgectl_agent.wire.errors import InputError

FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "PPM")

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_JPEG_DIVISORS = (8, 4, 2)
_LEAST_DRAFTED_PIXELS = 1_000_000  # A smaller picture has too little time to save.
_DRAFT_SPARE = 2  # With less left to shrink, a draft's own blur would reach the model.
_SUBFILE_TYPE, _REDUCED_OR_MASK = 254, 0b101  # a TIFF tag, and two of its bits

_BITS, _PHOTOMETRIC, _SAMPLE_FORMAT = 258, 262, 339  # TIFF's tags
_WHITE_IS_ZERO, _UNSIGNED = 0, 1

# 32-bit files do not say which value is white, and nearly all of them use one of these.
_USUAL_WHITES = (1, 255, (1 << 16) - 1, (1 << 31) - 1, (1 << 32) - 1)
_OVERSHOOT = 0.1  # Resampling leaves floats a little past black and white.
_DIMMEST = 1 / 16  # Values that fill less of a range are not meant for it.

_MID_GREY, _LIKE_SRGB = 128, 8  # in levels of 255

# Pillow keeps this much of what it frees. Faulting in a 1080p picture's memory anew for each
# request takes two thirds as long as decoding it.
Image.core.set_block_size(1 << 20)  # type: ignore[attr-defined]
Image.core.set_blocks_max(16)  # type: ignore[attr-defined]


def open_picture(data: bytes) -> Image.Image:
    """Read the header alone, and refuse what is not one still picture, or too large a one."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            picture = Image.open(io.BytesIO(data), formats=FORMATS)
            is_large = picture.width * picture.height > MAX_PIXELS or max(picture.size) > MAX_SIDE
            is_moving = not is_large and _is_moving(picture, data)
    except Image.DecompressionBombError:
        raise too_large("The picture") from None
    except UnidentifiedImageError:
        raise picture_files.unreadable(data, FORMATS) from None
    except Exception as damage:  # Pillow's readers raise nearly every kind.
        raise _damaged(damage) from None
    if is_large:
        raise too_large(f"A picture of {picture.width}x{picture.height}")
    if is_moving:
        raise picture_files.not_still(f"The {picture.format} file holds several frames")
    return picture


def decode(data: Picture, channels: int = 3, *, as_shown: bool = True) -> Image.Image:
    """A picture of 8 bits a channel; with 0 channels, as many as it has.

    As shown, it is upright, in sRGB's tones, and on white where its alpha has no channel.
    """
    picture = _of_frame(data) if isinstance(data, Frame) else open_picture(data)
    return _loaded(picture, channels, as_shown=as_shown)


def decode_draft(
    data: bytes, channels: int, needed: Callable[[Size], Size]
) -> tuple[Image.Image, Size]:
    """The picture as shown, and its whole size. A JPEG comes nearer to what is `needed` of that."""
    picture = open_picture(data)
    is_large = math.prod(picture.size) >= _LEAST_DRAFTED_PIXELS
    is_drafted = is_large and isinstance(picture, JpegImageFile)
    divisor = _draft_divisor(picture.size, needed) if is_drafted else 1
    picture.draft(None, (picture.width // divisor, picture.height // divisor))
    picture = _loaded(picture, channels, as_shown=True)
    return picture, (picture.width * divisor, picture.height * divisor)


def _draft_divisor(stored: Size, needed: Callable[[Size], Size]) -> int:
    """It divides both sides, or boxes would shift, and leaves enough however EXIF turns them."""
    spare = min(
        side / least / _DRAFT_SPARE
        for size in (stored, stored[::-1])
        for side, least in zip(size, needed(size), strict=True)
    )
    return next((d for d in _JPEG_DIVISORS if d <= spare and math.gcd(*stored) % d == 0), 1)


def _loaded(picture: Image.Image, channels: int, *, as_shown: bool) -> Image.Image:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            picture.load()
            if as_shown and _may_be_turned(picture):
                with contextlib.suppress(Exception):  # Broken EXIF data spoils no pixel.
                    ImageOps.exif_transpose(picture, in_place=True)
            picture = in_eight_bits(picture)
            mode = _MODES[channels or _own_channels(picture)]
            if as_shown:
                picture = in_srgb(picture)
                picture = picture if mode.endswith("A") else _on_white(picture)
            return picture if picture.mode == mode else picture.convert(mode)
    except MemoryError:
        raise
    except Exception as damage:
        raise _damaged(damage) from None


def encode_png(pixels: Array) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def as_file(picture: Picture) -> bytes:
    """A frame becomes a PNG."""
    if isinstance(picture, Frame):
        return encode_png(np.asarray(_of_frame(picture)))
    return bytes(picture)


def _of_frame(frame: Frame) -> Image.Image:
    """Pillow swaps the channels as it copies them, in a tenth of NumPy's time."""
    height, width, channels = np.atleast_3d(frame.pixels).shape
    mode = _MODES[channels]
    order = mode.replace("RGB", frame.channel_order.upper())
    return Image.frombytes(mode, (width, height), frame.pixels.tobytes(), "raw", order)


def _may_be_turned(picture: Image.Image) -> bool:
    return picture.format != "JPEG" or "exif" in picture.info or "xmp" in picture.info


def _own_channels(picture: Image.Image) -> int:
    colours = 1 if Image.getmodebase(picture.mode) == "L" else 3
    return colours + picture.has_transparency_data


def _on_white(picture: Image.Image) -> Image.Image:
    """What lies under a transparent pixel is arbitrary, and often as black as the ink."""
    if not picture.has_transparency_data:
        return picture
    layer = picture.convert("RGBA")
    ground = Image.new("RGB", picture.size, "white")
    ground.paste(layer, mask=layer)
    return ground


def _is_moving(picture: Image.Image, data: bytes) -> bool:
    if picture.format == "MPO":  # A camera's further pictures are previews, depth or gain maps.
        return False
    if isinstance(picture, TiffImageFile):
        return picture.is_animated and _has_second_page(data)
    if picture.format == "JPEG" and picture.info.keys() & {"exif", "xmp", "mp"}:
        return False  # A camera's too, whatever follows it.
    return getattr(picture, "is_animated", False) or picture_files.has_next_frame(data)


def _has_second_page(tiff: bytes) -> bool:
    """A thumbnail, a mask or a pyramid's next level is no page."""
    with Image.open(io.BytesIO(tiff), formats=["TIFF"]) as pages:
        assert isinstance(pages, TiffImageFile)
        pages.seek(1)
        return not pages.tag_v2.get(_SUBFILE_TYPE, 0) & _REDUCED_OR_MASK


def _damaged(damage: Exception) -> InputError:
    return InputError(
        "bad_image",
        f"The picture is damaged: {str(damage)[:200].rstrip('.') or type(damage).__name__}.",
        "Check that the whole file was sent, and that a viewer opens it.",
    )


def in_eight_bits(picture: Image.Image) -> Image.Image:
    """Pillow would clip deep greys at 255, and so turn most such pictures white or black."""
    if picture.mode != "F" and not picture.mode.startswith("I"):
        return picture
    values, tags = np.asarray(picture), getattr(picture, "tag_v2", {})
    if picture.mode.startswith("I;16") or (picture.mode == "I" and not tags):
        levels = (values >> (tags.get(_BITS, (16,))[0] - 8)).astype(np.uint8)
    else:
        is_unsigned = picture.mode == "I" and tags.get(_SAMPLE_FORMAT, (1,))[0] == _UNSIGNED
        levels = _levels(values.view(np.uint32) if is_unsigned else values)
    if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO:
        levels = 255 - levels
    if (clear := picture.info.get("transparency")) is not None:
        levels = np.dstack([levels, np.where(values == clear, 0, 255).astype(np.uint8)])
    return Image.fromarray(levels)


def in_srgb(picture: Image.Image) -> Image.Image:
    """Apply a colour profile without which the values mean something else.

    Those of cameras and phones, such as Display P3 and Adobe RGB, have sRGB's tones. Training code
    ignores them, so a model does best if we do too.
    """
    profile = picture.info.get("icc_profile")
    if not isinstance(profile, bytes):
        return picture
    mode = "CMYK" if picture.mode == "CMYK" else Image.getmodebase(picture.mode)
    transform = _transform(profile, mode)
    if transform is None:
        return picture
    shown: Image.Image = transform.apply(picture.convert(mode))
    if picture.has_transparency_data:
        shown.putalpha(picture.convert("RGBA").getchannel("A"))
    return shown


def _levels(values: Array) -> Array:
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    black, white = _black_and_white(low, high, values.dtype.kind == "f")
    with np.errstate(all="ignore"):
        scaled = (values.astype(np.float32) - black) * (255 / (white - black))
    return np.asarray(np.rint(np.nan_to_num(scaled).clip(0, 255)), np.uint8)


def _black_and_white(low: float, high: float, is_float: bool) -> tuple[float, float]:
    """A usual range that the values fill, or else their own, as scientific viewers take."""
    whites, slack = (_USUAL_WHITES, _OVERSHOOT) if is_float else (_USUAL_WHITES[1:], 0)
    for white in whites:
        is_filled = white == whites[0] or high > _DIMMEST * white
        if is_filled and -slack * white <= low and high <= (1 + slack) * white:
            return 0, white
    return (low, high) if low < high else (min(low, 0), max(high, 0))


@functools.lru_cache(maxsize=4)
def _transform(profile: bytes, mode: str) -> Any:
    """None for a profile that is like sRGB, and for a broken one, which viewers ignore too."""
    from PIL import ImageCms

    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    if mode == "CMYK":
        return transform
    grey = np.asarray(transform.apply(Image.new("L", (1, 1), _MID_GREY).convert(mode)), int)
    return transform if np.abs(grey - _MID_GREY).max() > _LIKE_SRGB else None
