"""Turns pictures into one of a model's inputs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image

from edgectl_agent import tensors
from edgectl_agent.tensors import Array
from edgectl_agent.vision import pictures
from edgectl_agent.vision.frames import Frame, Picture, swap_red_and_blue
from edgectl_agent.vision.geometry import Placement, Size, View
from edgectl_agent.vision.image_layout import image_layout
from edgectl_agent.vision.resizing import resize
from edgectl_agent.wire.errors import InputError
from edgectl_agent.wire.models import TensorSpec
from edgectl_agent.wire.processing import Processing, listed, pixels_unknown, size_unknown

_RESIZED = {
    "stretch": "stretched",
    "crop": "scaled and cropped",
    "letterbox": "letterboxed",
    "pad": "scaled and padded",
}
_LUMA = (0.299, 0.587, 0.114)  # as Pillow makes grey


class ImageInput:
    def __init__(self, spec: TensorSpec, processing: Processing) -> None:
        self._spec = spec
        self._processing = processing
        self._layout = None if spec.dtype == "string" else image_layout(spec, processing)
        if self._layout is None:
            return
        if "pixels" in processing.unknown and ("int" not in spec.dtype or spec.quantization):
            raise pixels_unknown()
        if "size" in processing.unknown and self._layout.width == self._layout.height == -1:
            raise size_unknown()

    def batch(self, images: Sequence[Picture]) -> Array:
        return self.with_views(images)[0]

    def with_views(self, images: Sequence[Picture]) -> tuple[Array, list[View]]:
        """The batch, and what the model sees of each picture."""
        if self._layout is None:
            return self._undecoded(images)
        samples: list[Array] = []
        views = []
        for data in images:
            picture, size = self._decoded(data, self._layout.channels)
            placement = self.placement(size)
            shape = (len(images), *placement.input[::-1], self._layout.channels)
            tensors.check_size(self._spec.name, shape)
            picture, view = resize(picture, placement, self._processing)
            samples.append(np.asarray(picture).reshape(shape[1:]))
            views.append(view)
            if samples[-1].shape != samples[0].shape:
                raise InputError(
                    "bad_batch",
                    "The pictures differ in size, and the model takes each at its own.",
                    "Send one a request, or deploy with --input-size.",
                )
        return self.from_pixels(samples[0][None] if len(samples) == 1 else np.stack(samples)), views

    def placement(self, picture: Size) -> Placement:
        if self._layout is None:
            return Placement(picture, picture, picture)
        return self._layout.place(picture, self._processing)

    def from_scaled(self, frame: Frame, placement: Placement) -> Array:
        """A batch of one opaque frame, which something else has scaled as the placement says."""
        if self._layout is None:
            return self._undecoded([frame])[0]
        pixels, channels = frame.in_rgb(), self._layout.channels
        if channels == 1 and pixels.shape[2] > 1:
            pixels = np.rint(pixels[..., :3] @ _LUMA).astype(np.uint8)[..., None]
        elif pixels.shape[2] != channels:
            colours = np.broadcast_to(pixels[..., :3], (*pixels.shape[:2], 3))
            pixels = np.pad(colours, [(0, 0), (0, 0), (0, channels - 3)], constant_values=255)
        return self.from_pixels(placement.fitted(pixels, self._processing.pad)[None])

    def from_pixels(self, pixels: Array) -> Array:
        """From bytes in the shape (batch, height, width, channels), already of the right size."""
        assert self._layout is not None
        if self._processing.channel_order == "bgr":
            pixels = swap_red_and_blue(pixels)
        return self._layout.arrange(self._values(pixels))

    def summary(self, view: View) -> str:
        """What was done to a picture, in words."""
        size = "x".join(map(str, view.picture))
        if self._layout is None:
            return f"{size} picture, decoded by the model"
        steps = [f"{size} picture"]
        if (view.width, view.height) != view.input or view.picture != view.input:
            processing = self._processing
            has_sides = self._layout.is_free and (processing.short_side or processing.long_side)
            is_scaled = has_sides and processing.resize == "stretch"
            resized = "scaled" if is_scaled else _RESIZED[processing.resize]
            steps[0] += f" {resized} to {view.input[0]}x{view.input[1]}"
        colours = self._processing.channel_order.upper()
        steps.append({1: "grey", 3: colours, 4: f"{colours}A"}[self._layout.channels])
        return ", ".join([*steps, self._scaling()])

    def _decoded(self, data: Picture, channels: int) -> tuple[Image.Image, Size]:
        if self._processing.sampling == "draft" and not isinstance(data, Frame):
            return pictures.decode_draft(data, channels, lambda size: self.placement(size).scaled)
        picture = pictures.decode(data, channels)
        return picture, picture.size

    def _undecoded(self, images: Sequence[Picture]) -> tuple[Array, list[View]]:
        """For a model that decodes pictures itself, with no limits of its own."""
        files = [pictures.as_file(picture) for picture in images]
        sizes = [pictures.open_picture(file).size for file in files]
        batch = np.array(files, dtype=object)
        if self._spec.shape or len(images) > 1:
            batch = batch.reshape(-1, *[1] * (len(self._spec.shape) - 1))
        else:
            batch = batch.reshape(())
        return batch, [View.whole(size) for size in sizes]

    def _values(self, pixels: Array) -> Array:
        mean, std = self._processing.mean, self._processing.std
        dtype = tensors.numpy_dtype(self._spec)
        if mean is None and std is None:
            if dtype.kind == "f" or (self._spec.quantization and dtype.itemsize > 1):
                std = (255,)
            elif dtype == np.int8:
                return np.asarray(pixels ^ 0x80).view(np.int8)
            else:
                return pixels.astype(dtype)
        real = pixels.astype(np.float32)
        if mean and any(mean):
            real -= _along_a_row(mean, real)
        real /= _along_a_row(std or (1,), real)
        if dtype.kind == "f":
            return real.astype(dtype, copy=False)
        return tensors.quantize(self._spec, real)

    def _scaling(self) -> str:
        mean, std = self._processing.mean, self._processing.std
        if mean is None and std is None:
            dtype = tensors.numpy_dtype(self._spec)
            if dtype.kind == "f" or (self._spec.quantization and dtype.itemsize > 1):
                return "scaled to 0..1"
            return "pixels as -128..127" if dtype == np.int8 else "pixels as 0..255"
        mean, std = mean or (0,), std or (1,)
        if len(set(mean)) == len(set(std)) == 1:
            return f"scaled to {(0 - mean[0]) / std[0]:.3g}..{(255 - mean[0]) / std[0]:.3g}"
        return f"less {listed(mean)}, divided by {listed(std)}"


def _along_a_row(by_channel: Sequence[float], pixels: Array) -> Array | np.float32:
    """Spelt out for a whole row, as NumPy is slow to broadcast over a last axis of three."""
    if len(set(by_channel)) == 1:
        return np.float32(by_channel[0])
    return np.full(pixels.shape[-2:], by_channel, np.float32)
