"""Dropout masks from a keyed hash of the position, so that the backward pass can make them again."""

from typing import Any

import numba
import numpy as np

from .compiling import Array, compiled, helper, scratch
from .simd import LANES, load, mask, splat, store


@helper
def mask_settings(rate: float) -> tuple[Any, Any]:
    return np.uint32(rate * 2.0**32), np.float32(1 / (1 - rate))


@helper
def stream_key(seed: int, stream: int) -> Any:
    """An independent 64-bit key for each stream (SplitMix64)."""
    z = np.uint64(seed) + np.uint64(stream) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@compiled()
def dropout(part: int, parts: int, x: Array, out: Array, rate: float, seed: int) -> None:
    """Fill `out` with `x` times the mask of `seed`."""
    threshold, gain = mask_settings(rate)
    key, whole = stream_key(seed, 0), x.size // LANES
    for at in range(whole * part // parts * LANES, whole * (part + 1) // parts * LANES, LANES):
        store(out, at, load(x, at) * mask(key, at, threshold, splat(gain)))
    if part == 0:
        factors = scratch(LANES)
        store(factors, 0, mask(key, whole * LANES, threshold, splat(gain)))
        for at in range(whole * LANES, x.size):
            out[at] = x[at] * factors[at - whole * LANES]


@compiled(parallel=True)
def _threaded_dropout(parts: int, x: Any, out: Any, rate: float, seed: int) -> None:
    for part in numba.prange(parts):
        dropout(np.intp(part), parts, x, out, rate, seed)


DROPOUT = dropout, _threaded_dropout
