"""A curved head in one call, for inference: at batch 1, the calls of the tensor formulas cost more than their sums."""

import math

import numba
import numpy as np

from .compiling import compiled


@numba.njit(fastmath={"reassoc"}, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _length(x: np.ndarray) -> float:
    total = 0.0
    for at in range(x.size):
        total += float(np.float64(x[at]) ** 2)
    return math.sqrt(total)


@compiled(numba.njit, "(f4[:, ::1], f4[:, ::1], f8, b1, f8, f8, f8, f4[:, ::1])", fastmath={"reassoc"})
def prototype_logits(
    x: np.ndarray,
    prototypes: np.ndarray,
    raw_scale: float,
    spherical: bool,
    curvature: float,
    tiny: float,
    reach: float,
    out: np.ndarray,
) -> None:
    """`-softplus(raw_scale) * distance` for every pair, by the law of cosines, which holds in either chart."""
    root = math.sqrt(curvature)
    gain = -2 / root * np.logaddexp(0.0, raw_scale)
    for column in range(len(prototypes)):
        length_p = max(_length(prototypes[column]), tiny)
        for row in range(len(x)):
            length_x = max(_length(x[row]), tiny)
            apart = together = 0.0
            for at in range(x.shape[1]):
                u, v = x[row, at] * (1 / length_x), prototypes[column, at] * (1 / length_p)
                apart += (u - v) ** 2
                together += (u + v) ** 2
            if spherical:
                half = math.atan2(math.sqrt(apart), max(math.sqrt(together), tiny))
            else:
                a, b = min(root * length_x, reach), min(root * length_p, reach)
                half = math.asinh(math.sqrt(math.sinh(a - b) ** 2 + math.sinh(2 * a) * math.sinh(2 * b) * apart / 4))
            out[row, column] = gain * half
