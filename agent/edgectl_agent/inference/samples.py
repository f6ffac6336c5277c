"""Made-up inputs, for checking and timing a model when the user gives none."""

from __future__ import annotations  # numpy.random takes 4 MB, so it loads only if it is used.

import numpy as np

from edgectl_agent.tensors import Array, check_size
from edgectl_agent.wire.models import Signature, TensorSpec

FREE_SIDE = 64  # of a picture: survives the five halvings of most networks
_FREE_SIZE = 8


def seeded_inputs(signature: Signature, seed: int = 0) -> dict[str, Array]:
    """The same values on every machine and with every NumPy."""
    random = np.random.RandomState(seed)
    return {spec.name: _sample(spec, random) for spec in signature.inputs}


def seeded_picture(seed: int = 0) -> bytes:
    return _png(np.random.RandomState(seed))


def _sample(spec: TensorSpec, random: np.random.RandomState) -> Array:
    shape = _shape(spec)
    check_size(spec.name, shape)
    if spec.dtype == "string":
        strings = np.empty(shape, dtype=object)
        strings.fill(_png(random) if spec.pictures else b"edgectl")
        return strings
    if np.dtype(spec.dtype).kind in "fc":
        return np.asarray(random.random_sample(shape), spec.dtype)
    if spec.quantization or spec.dtype in ("uint8", "int8"):
        limits = np.iinfo(spec.dtype)
        return np.asarray(random.randint(limits.min, limits.max + 1, shape), spec.dtype)
    # Other integers are indices, masks or counts, for which only the smallest are surely valid.
    return np.asarray(random.randint(0, 2, shape) if shape else 1, spec.dtype)


def _shape(spec: TensorSpec) -> tuple[int, ...]:
    if spec.shape in ((-1, -1, 1), (-1, -1, 3)):  # one picture, with no batch
        return FREE_SIDE, FREE_SIDE, spec.shape[2]
    sizes = [1 if size == -1 else size for size in spec.shape[:1]]
    sizes += (3, -1, -1) if spec.shape[1:] == (-1, -1, -1) else spec.shape[1:]
    free = FREE_SIDE if len(sizes) == 4 else _FREE_SIZE
    return tuple(free if size == -1 else size for size in sizes)


def _png(random: np.random.RandomState) -> bytes:
    from edgectl_agent.vision.pictures import encode_png

    return encode_png(random.randint(0, 256, (FREE_SIDE, FREE_SIDE, 3)).astype(np.uint8))
