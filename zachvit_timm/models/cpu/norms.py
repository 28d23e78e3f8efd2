"""Layer norm of rows whose width is a multiple of LANES."""

import numpy as np

from .compiling import kernel
from .machine import LANES
from .simd import arguments, fma, lane_sum, load, root, splat, store


@kernel
def normalise(part: int, parts: int, given: int) -> None:
    _, _, x, weight, bias, out, rows, width, eps_bits = arguments(given)[:9]
    share, eps = splat(1 / width), splat(np.int32(eps_bits).view(np.float32))
    for row in range(rows * part // parts * width, rows * (part + 1) // parts * width, width):
        total = squares = splat(0.0)
        for at in range(x + row, x + row + width, LANES):
            total = total + load(at)
        mean = lane_sum(total) * share
        for at in range(x + row, x + row + width, LANES):
            squares = fma(load(at) - mean, load(at) - mean, squares)
        gain = splat(1.0) / root(fma(lane_sum(squares), share, eps))
        for at in range(0, width, LANES):
            store(out + row + at, fma((load(x + row + at) - mean) * gain, load(weight + at), load(bias + at)))
