"""How pixels deeper than 8 bits become 8: one scale for a whole data set or clip, so that brightness compares."""

import math
from collections.abc import Iterable

import numpy as np

Scale = tuple[float, float]  # the values that become black and white

_WHITES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)  # of unit floats and the usual depths


def value_range(pixels: np.ndarray) -> tuple[float, float]:
    """The lowest and highest values, leaving out a thousandth of the pixels at each end, and at least eight."""
    count = pixels.shape[0] * pixels.shape[1]
    aside = min(max(8, count // 1000), (count - 1) // 3) * (pixels.size // count)
    ordered = np.partition(pixels, (aside, pixels.size - 1 - aside), axis=None)
    return float(ordered[aside]), float(ordered[-1 - aside])


def fit_scale(ranges: Iterable[tuple[float, float]]) -> Scale | None:
    """One scale for images with these ranges, or None if there are none.

    It is the smallest usual depth that holds them, so that they look like their 8-bit exports. Values that fit no
    depth, or that crowd into a corner of one, are stretched instead.
    """
    ranges = list(ranges)
    if not ranges:
        return None
    lows, highs = zip(*([(low, high) for low, high in ranges if low < high] or ranges), strict=True)
    odd = math.ceil(len(lows) / 50) if len(lows) >= 5 else 0
    low, high = float(sorted(lows)[odd]), float(sorted(highs)[-1 - odd])
    white = next((white for white in _WHITES if high <= white), None)
    if white is not None and low >= 0:
        # Inverted 14-bit values in a 16-bit file lie in its top quarter.
        crowded = high - low < white / 16 or (white == _WHITES[-1] and low > 0.75 * white)
        if low == high or not crowded:
            return 0.0, float(white)
    return low, high if high > low else low + max(1.0, abs(low))


def to_8_bit(pixels: np.ndarray, scale: Scale) -> np.ndarray:
    black, white = scale
    levels = pixels.astype(np.result_type(pixels.dtype, np.float32))
    levels -= black
    levels *= 255 / (white - black)
    return np.rint(levels.clip(0, 255, out=levels), out=levels).astype(np.uint8)
