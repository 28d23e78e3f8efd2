"""Dropout masks from a keyed hash of the position, so that the backward pass can make them again."""

from typing import Any

from . import plain
from .compiling import inline, kernel
from .machine import LANES
from .simd import arguments, draw_mask, load, masked, splat, store

stream_key = inline(plain.stream_key)


@inline
def mask_gain(threshold: int) -> Any:
    return splat(2**32 / (2**32 - threshold))


@kernel
def dropout(part: int, parts: int, given: int) -> None:
    """Fill `out` with `x` times the mask of `seed`. The last vector may overlap the one before it."""
    _, _, x, out, size, threshold, seed = arguments(given)[:7]
    gain = mask_gain(threshold)
    key, vectors = stream_key(seed, 0), (size + LANES - 1) // LANES
    for number in range(vectors * part // parts, vectors * (part + 1) // parts):
        at = min(number * LANES, size - LANES)
        store(out + at, load(x + at) * masked(gain, draw_mask(key, at, threshold)))
