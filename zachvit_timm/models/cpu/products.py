"""Small matrix products in registers, the layouts they need, and the weight gradient of a linear layer."""

from typing import Any

import numba
import numpy as np

from .compiling import Array, compiled, helper, padded, scratch
from .simd import BLOCK, LANES, copy_block, fma, gather, load, splat, splat_at, store

CHUNK = 136  # rows of a weight gradient at a time; not a power of two, which would crowd the cache's sets


@helper
def copy_strip(out: Array, at: int, stride: int, source: Array, start: int, step: int, rows: int) -> None:
    """Copy a strip that is BLOCK columns wide."""
    for row in range(rows):
        copy_block(out, at + row * stride, source, start + row * step)


@helper
def to_strips(out: Array, source: Array, start: int, step: int, tokens: int, size: int) -> None:
    """Lay [tokens, size] out as [size / BLOCK, padded tokens, BLOCK], which gives products constant strides."""
    for column in range(0, size, BLOCK):
        copy_strip(out, column * padded(tokens, BLOCK), BLOCK, source, start + column, step, tokens)


@helper
def to_lanes(out: Array, source: Array, start: int, step: int, count: int, size: int, gain: float) -> None:
    """Transpose `count` rows into the lanes of `size` vectors, times `gain`. Spare lanes are zero."""
    for column in range(size):
        store(out, column * LANES, gather(source, start + column, step, count) * splat(gain))


@helper
def from_lanes(out: Array, start: int, step: int, source: Array, count: int, size: int) -> None:
    for row in range(count):
        for column in range(0, size, BLOCK):
            for at in range(column, column + BLOCK):
                out[np.uintp(start + row * step + at)] = source[np.uintp(at * LANES + row)]


@helper
def _product(out: Array, a: Array, strides: Any, b: Array, rows: int, depth: int, width: int, add: bool) -> None:
    """out[rows, width] (+)= a[rows, depth] @ b[depth, width], a block of rows at a time.

    `strides` are the steps in `a` to the next row, block of rows, column and block of columns.
    """
    down, block_down, across, block_across = strides
    for block_row in range(rows // BLOCK):
        for column in range(0, width, LANES):
            c0 = c1 = c2 = c3 = c4 = c5 = c6 = c7 = splat(0.0)
            for block in range(depth // BLOCK):
                for k in range(BLOCK):
                    right = load(b, (block * BLOCK + k) * width + column)
                    at = block_row * block_down + block * block_across + k * across
                    c0 = fma(splat_at(a, at), right, c0)
                    c1 = fma(splat_at(a, at + down), right, c1)
                    c2 = fma(splat_at(a, at + 2 * down), right, c2)
                    c3 = fma(splat_at(a, at + 3 * down), right, c3)
                    c4 = fma(splat_at(a, at + 4 * down), right, c4)
                    c5 = fma(splat_at(a, at + 5 * down), right, c5)
                    c6 = fma(splat_at(a, at + 6 * down), right, c6)
                    c7 = fma(splat_at(a, at + 7 * down), right, c7)
            at = block_row * BLOCK * width + column
            for total in (c0, c1, c2, c3, c4, c5, c6, c7):
                store(out, at, total + load(out, at) if add else total)
                at += width


@helper
def per_token(out: Array, strips: Array, lanes: Array, tall: int, size: int) -> None:
    """out[tall, LANES] = strips[tall, size] @ lanes[size, LANES]."""
    _product(out, strips, (BLOCK, BLOCK * BLOCK, 1, BLOCK * tall), lanes, tall, size, LANES, False)


@helper
def over_tokens(out: Array, strips: Array, weights: Array, tall: int, size: int, add: bool) -> None:
    """out[size, LANES] (+)= strips[tall, size].T @ weights[tall, LANES]."""
    _product(out, strips, (1, BLOCK * tall, BLOCK, BLOCK * BLOCK), weights, size, tall, LANES, add)


@helper
def over_lanes(
    out: Array,
    weights: Array,
    rows: Array,
    source: Array,
    start: int,
    step: int,
    count: int,
    size: int,
    tall: int,
) -> None:
    """out[tall, size] += weights[tall, LANES] @ the `count` rows of `source`, which are staged in `rows`."""
    wide = padded(size, LANES)
    for at in range(count * wide, LANES * wide, LANES):
        store(rows, at, splat(0.0))
    for column in range(0, size, BLOCK):
        copy_strip(rows, column, wide, source, start + column, step, count)
    strides = LANES, BLOCK * LANES, 1, BLOCK
    if wide == LANES:  # the usual case, compiled with a constant width
        _product(out, weights, strides, rows, tall, LANES, LANES, True)
    else:
        _product(out, weights, strides, rows, tall, LANES, wide, True)


@compiled()
def weight_gradient(part: int, parts: int, grad: Array, x: Array, out: Array, inputs: int, outputs: int) -> None:
    """`grad.T @ x` over this part's rows, as out[part] [inputs / LANES, outputs, LANES]."""
    first, last = x.size // inputs * part // parts, x.size // inputs * (part + 1) // parts
    strips, panels = scratch(CHUNK * outputs), scratch(CHUNK * inputs)
    for start in range(first, last, CHUNK):
        count = min(CHUNK, last - start)
        tall = padded(count, BLOCK)
        if tall > count:
            strips[:] = panels[:] = 0
        for row in range(count):
            for column in range(0, outputs, BLOCK):
                copy_block(strips, column * tall + row * BLOCK, grad, (start + row) * outputs + column)
            for column in range(0, inputs, LANES):
                store(panels, column * tall + row * LANES, load(x, (start + row) * inputs + column))
        for column in range(0, inputs, LANES):
            total = out[(part * inputs + column) * outputs :]
            over_tokens(total, strips, panels[column * tall :], tall, outputs, start > first)


@compiled(parallel=True)
def _threaded_gradient(parts: int, grad: Any, x: Any, out: Any, inputs: int, outputs: int) -> None:
    for part in numba.prange(parts):
        weight_gradient(np.intp(part), parts, grad, x, out, inputs, outputs)


WEIGHT_GRADIENT = weight_gradient, _threaded_gradient
