"""Numba kernels on flat float32 arrays: attention, dropout and prototype distances.

Attention takes LANES queries at a time, one to a lane. Their scores against every key stay in the first-level
cache, softmax needs no sums across lanes, and the backward pass recomputes scores and dropout masks.
Each threaded kernel does share `part` of `parts`; results do not depend on how the work is shared.
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from .simd import BLOCK, LANES, copy_block, exp2, fma, gather, load, mask, maximum, splat, splat_at, store

Array = np.ndarray
CHUNK = 136  # rows of a weight gradient at a time; not a power of two, which would crowd the cache's sets


def _compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def compile_lazily(function: Callable[..., Any]) -> Any:
        kernel = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with contextlib.suppress(RuntimeError):  # no writable cache folder: compile in each process
            kernel.enable_caching()
        return kernel

    return compile_lazily


_helper = numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


@_helper
def _padded(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


@_helper
def _scratch(size: int) -> Array:
    """Zeros that start on a cache line."""
    block = np.zeros(size + 16, np.float32)
    return block[(-np.intp(block.ctypes.data) // 4) % 16 :]


@_helper
def _copy(out: Array, at: int, stride: int, source: Array, start: int, step: int, rows: int) -> None:
    """Copy a strip that is BLOCK columns wide."""
    for row in range(rows):
        copy_block(out, at + row * stride, source, start + row * step)


@_helper
def _to_strips(out: Array, source: Array, start: int, step: int, tokens: int, size: int) -> None:
    """Lay [tokens, size] out as [size / BLOCK, padded tokens, BLOCK], which gives products constant strides."""
    for column in range(0, size, BLOCK):
        _copy(out, column * _padded(tokens, BLOCK), BLOCK, source, start + column, step, tokens)


@_helper
def _to_lanes(out: Array, source: Array, start: int, step: int, count: int, size: int, gain: float) -> None:
    """Transpose `count` rows into the lanes of `size` vectors, times `gain`. Spare lanes are zero."""
    for column in range(size):
        store(out, column * LANES, gather(source, start + column, step, count) * splat(gain))


@_helper
def _from_lanes(out: Array, start: int, step: int, source: Array, count: int, size: int) -> None:
    for row in range(count):
        for column in range(0, size, BLOCK):
            for at in range(column, column + BLOCK):
                out[np.uintp(start + row * step + at)] = source[np.uintp(at * LANES + row)]


@_helper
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


@_helper
def _per_token(out: Array, strips: Array, lanes: Array, tall: int, size: int) -> None:
    """out[tall, LANES] = strips[tall, size] @ lanes[size, LANES]."""
    _product(out, strips, (BLOCK, BLOCK * BLOCK, 1, BLOCK * tall), lanes, tall, size, LANES, False)


@_helper
def _over_tokens(out: Array, strips: Array, weights: Array, tall: int, size: int, add: bool) -> None:
    """out[size, LANES] (+)= strips[tall, size].T @ weights[tall, LANES]."""
    _product(out, strips, (1, BLOCK * tall, BLOCK, BLOCK * BLOCK), weights, size, tall, LANES, add)


@_helper
def _over_lanes(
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
    wide = _padded(size, LANES)
    for at in range(count * wide, LANES * wide, LANES):
        store(rows, at, splat(0.0))
    for column in range(0, size, BLOCK):
        _copy(rows, column, wide, source, start + column, step, count)
    strides = LANES, BLOCK * LANES, 1, BLOCK
    if wide == LANES:  # the usual case, compiled with a constant width
        _product(out, weights, strides, rows, tall, LANES, LANES, True)
    else:
        _product(out, weights, strides, rows, tall, LANES, wide, True)


@_helper
def _dropout_settings(rate: float) -> tuple[Any, Any]:
    return np.uint32(rate * 2.0**32), np.float32(1 / (1 - rate))


@_helper
def _key(seed: int, stream: int) -> Any:
    """An independent 64-bit key for each stream (SplitMix64)."""
    z = np.uint64(seed) + np.uint64(stream) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@_compiled()
def attention_forward(
    part: int,
    parts: int,
    qkv: Array,
    out: Array,
    softmax: Array,
    shape: tuple[int, int, int, int],
    rate: float,
    seed: int,
) -> None:
    """Fill `out` [batch, tokens, heads, size] from `qkv` [batch, tokens, 3, heads, size].

    `softmax` receives each query's highest score and the inverse of its sum, for the backward pass.
    """
    batch, tokens, heads, size = shape
    width, tall = heads * size, _padded(tokens, BLOCK)
    keys, values = _scratch(tall * size), _scratch(tall * size)
    queries, mixed, scores = _scratch(size * LANES), _scratch(size * LANES), _scratch(tall * LANES)
    threshold, gain = _dropout_settings(rate)
    to_bits = math.log2(math.e) / math.sqrt(size)
    for job in range(batch * heads * part // parts, batch * heads * (part + 1) // parts):
        image, head, key = job // heads, job % heads, _key(seed, job)
        start = image * tokens * 3 * width + head * size
        _to_strips(keys, qkv, start + width, 3 * width, tokens, size)
        _to_strips(values, qkv, start + 2 * width, 3 * width, tokens, size)
        for first in range(0, tokens, LANES):
            count = min(LANES, tokens - first)
            _to_lanes(queries, qkv, start + first * 3 * width, 3 * width, count, size, to_bits)
            _per_token(scores, keys, queries, tall, size)
            top, total = load(scores, 0), splat(0.0)
            for at in range(0, tokens * LANES, 2 * LANES):
                top = maximum(top, maximum(load(scores, at), load(scores, min(at + LANES, (tokens - 1) * LANES))))
            for at in range(0, tokens * LANES, LANES):
                weight = exp2(load(scores, at) - top)
                total = total + weight
                if rate > 0:
                    weight = weight * mask(key, first * tokens + at, threshold, splat(gain))
                store(scores, at, weight)
            _over_tokens(mixed, values, scores, tall, size, False)
            share = splat(1.0) / total
            for at in range(0, size * LANES, LANES):
                store(mixed, at, load(mixed, at) * share)
            _from_lanes(out, (image * tokens + first) * width + head * size, width, mixed, count, size)
            kept = 2 * (job * _padded(tokens, LANES) + first)
            store(softmax, kept, top)
            store(softmax, kept + LANES, share)


@_compiled()
def attention_backward(
    part: int,
    parts: int,
    qkv: Array,
    out: Array,
    softmax: Array,
    shape: tuple[int, int, int, int],
    rate: float,
    seed: int,
    grad_out: Array,
    grad_qkv: Array,
) -> None:
    """Fill `grad_qkv`, given the arguments of `attention_forward` and the gradient of its output."""
    batch, tokens, heads, size = shape
    width, tall, wide = heads * size, _padded(tokens, BLOCK), _padded(size, LANES)
    keys, values = _scratch(tall * size), _scratch(tall * size)
    grad_keys, grad_values = _scratch(tall * wide), _scratch(tall * wide)
    weights, grad_scores = _scratch(tall * LANES), _scratch(tall * LANES)
    lanes, rows = _scratch(size * LANES), _scratch(LANES * wide)
    threshold, gain = _dropout_settings(rate)
    scale, to_bits = 1 / math.sqrt(size), math.log2(math.e) / math.sqrt(size)
    for job in range(batch * heads * part // parts, batch * heads * (part + 1) // parts):
        image, head, key = job // heads, job % heads, _key(seed, job)
        start = image * tokens * 3 * width + head * size
        _to_strips(keys, qkv, start + width, 3 * width, tokens, size)
        _to_strips(values, qkv, start + 2 * width, 3 * width, tokens, size)
        for first in range(0, tokens, LANES):
            count = min(LANES, tokens - first)
            query, output = start + first * 3 * width, (image * tokens + first) * width + head * size
            _to_lanes(lanes, qkv, query, 3 * width, count, size, to_bits)
            _per_token(weights, keys, lanes, tall, size)
            _to_lanes(lanes, grad_out, output, width, count, size, scale)
            _per_token(grad_scores, values, lanes, tall, size)
            kept = 2 * (job * _padded(tokens, LANES) + first)
            top, share, mean = load(softmax, kept), load(softmax, kept + LANES), splat(0.0)
            for column in range(size):
                mean = fma(load(lanes, column * LANES), gather(out, output + column, width, count), mean)
            for at in range(0, tokens * LANES, LANES):
                used = weight = exp2(load(weights, at) - top) * share
                if rate > 0:
                    used = weight * mask(key, first * tokens + at, threshold, splat(gain))
                store(weights, at, used)
                store(grad_scores, at, used * load(grad_scores, at) - weight * mean)
            _over_tokens(lanes, keys, grad_scores, tall, size, False)
            _from_lanes(grad_qkv, query, 3 * width, lanes, count, size)
            _over_lanes(grad_keys, grad_scores, rows, qkv, query, 3 * width, count, size, tall)
            _over_lanes(grad_values, weights, rows, grad_out, output, width, count, size, tall)
        for column in range(0, size, BLOCK):
            _copy(grad_qkv, start + width + column, 3 * width, grad_keys, column, wide, tokens)
            _copy(grad_qkv, start + 2 * width + column, 3 * width, grad_values, column, wide, tokens)
        for at in range(0, tall * wide, LANES):
            store(grad_keys, at, splat(0.0))
            store(grad_values, at, splat(0.0))


@_compiled()
def weight_gradient(part: int, parts: int, grad: Array, x: Array, out: Array, inputs: int, outputs: int) -> None:
    """`grad.T @ x` over this part's rows, as out[part] [inputs / LANES, outputs, LANES]."""
    first, last = x.size // inputs * part // parts, x.size // inputs * (part + 1) // parts
    strips, panels = _scratch(CHUNK * outputs), _scratch(CHUNK * inputs)
    for start in range(first, last, CHUNK):
        count = min(CHUNK, last - start)
        tall = _padded(count, BLOCK)
        if tall > count:
            strips[:] = panels[:] = 0
        for row in range(count):
            for column in range(0, outputs, BLOCK):
                copy_block(strips, column * tall + row * BLOCK, grad, (start + row) * outputs + column)
            for column in range(0, inputs, LANES):
                store(panels, column * tall + row * LANES, load(x, (start + row) * inputs + column))
        for column in range(0, inputs, LANES):
            total = out[(part * inputs + column) * outputs :]
            _over_tokens(total, strips, panels[column * tall :], tall, outputs, start > first)


@_compiled()
def dropout(part: int, parts: int, x: Array, out: Array, rate: float, seed: int) -> None:
    """Fill `out` with `x` times the mask of `seed`."""
    threshold, gain = _dropout_settings(rate)
    key, whole = _key(seed, 0), x.size // LANES
    for at in range(whole * part // parts * LANES, whole * (part + 1) // parts * LANES, LANES):
        store(out, at, load(x, at) * mask(key, at, threshold, splat(gain)))
    if part == 0:
        factors = _scratch(LANES)
        store(factors, 0, mask(key, whole * LANES, threshold, splat(gain)))
        for at in range(whole * LANES, x.size):
            out[at] = x[at] * factors[at - whole * LANES]


# Numba cannot cache a kernel that takes another as an argument, so each has its own threaded form.
@_compiled(parallel=True)
def _threaded_forward(parts: int, qkv: Any, out: Any, softmax: Any, shape: Any, rate: float, seed: int) -> None:
    for part in numba.prange(parts):
        attention_forward(np.intp(part), parts, qkv, out, softmax, shape, rate, seed)


@_compiled(parallel=True)
def _threaded_backward(
    parts: int, qkv: Any, out: Any, softmax: Any, shape: Any, rate: float, seed: int, grad: Any, result: Any
) -> None:
    for part in numba.prange(parts):
        attention_backward(np.intp(part), parts, qkv, out, softmax, shape, rate, seed, grad, result)


@_compiled(parallel=True)
def _threaded_dropout(parts: int, x: Any, out: Any, rate: float, seed: int) -> None:
    for part in numba.prange(parts):
        dropout(np.intp(part), parts, x, out, rate, seed)


@_compiled(parallel=True)
def _threaded_gradient(parts: int, grad: Any, x: Any, out: Any, inputs: int, outputs: int) -> None:
    for part in numba.prange(parts):
        weight_gradient(np.intp(part), parts, grad, x, out, inputs, outputs)


THREADED = {
    weight_gradient: _threaded_gradient,
    attention_forward: _threaded_forward,
    attention_backward: _threaded_backward,
    dropout: _threaded_dropout,
}


@_compiled(fastmath={"reassoc"})
def _length(x: Array) -> float:
    total = 0.0
    for at in range(x.size):
        total += float(np.float64(x[at]) ** 2)
    return math.sqrt(total)


@_compiled(fastmath={"reassoc"})
def prototype_logits(
    x: Array,
    prototypes: Array,
    raw_scale: float,
    spherical: bool,
    curvature: float,
    tiny: float,
    reach: float,
) -> Array:
    """`-softplus(raw_scale) * distance` for every pair, by the law of cosines, which holds in either chart."""
    root = math.sqrt(curvature)
    gain = -2 / root * np.logaddexp(0.0, raw_scale)
    out = np.empty((len(x), len(prototypes)), np.float32)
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
    return out
