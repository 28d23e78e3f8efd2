"""Attention with dropout, LANES queries at a time, one to a lane.

Their scores against every key stay in the first-level cache, softmax needs no sums across lanes, and the
backward pass computes scores and masks again.
"""

import math
from typing import Any

import numba
import numpy as np

from .compiling import Array, compiled, padded, scratch
from .masks import mask_settings, stream_key
from .products import copy_strip, from_lanes, over_lanes, over_tokens, per_token, to_lanes, to_strips
from .simd import BLOCK, LANES, exp2, fma, gather, load, mask, maximum, splat, store


@compiled()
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
    width, tall = heads * size, padded(tokens, BLOCK)
    keys, values = scratch(tall * size), scratch(tall * size)
    queries, mixed, scores = scratch(size * LANES), scratch(size * LANES), scratch(tall * LANES)
    threshold, gain = mask_settings(rate)
    to_bits = math.log2(math.e) / math.sqrt(size)
    for job in range(batch * heads * part // parts, batch * heads * (part + 1) // parts):
        image, head, key = job // heads, job % heads, stream_key(seed, job)
        start = image * tokens * 3 * width + head * size
        to_strips(keys, qkv, start + width, 3 * width, tokens, size)
        to_strips(values, qkv, start + 2 * width, 3 * width, tokens, size)
        for first in range(0, tokens, LANES):
            count = min(LANES, tokens - first)
            to_lanes(queries, qkv, start + first * 3 * width, 3 * width, count, size, to_bits)
            per_token(scores, keys, queries, tall, size)
            top, total = load(scores, 0), splat(0.0)
            for at in range(0, tokens * LANES, 2 * LANES):
                top = maximum(top, maximum(load(scores, at), load(scores, min(at + LANES, (tokens - 1) * LANES))))
            for at in range(0, tokens * LANES, LANES):
                weight = exp2(load(scores, at) - top)
                total = total + weight
                if rate > 0:
                    weight = weight * mask(key, first * tokens + at, threshold, splat(gain))
                store(scores, at, weight)
            over_tokens(mixed, values, scores, tall, size, False)
            share = splat(1.0) / total
            for at in range(0, size * LANES, LANES):
                store(mixed, at, load(mixed, at) * share)
            from_lanes(out, (image * tokens + first) * width + head * size, width, mixed, count, size)
            kept = 2 * (job * padded(tokens, LANES) + first)
            store(softmax, kept, top)
            store(softmax, kept + LANES, share)


@compiled()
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
    width, tall, wide = heads * size, padded(tokens, BLOCK), padded(size, LANES)
    keys, values = scratch(tall * size), scratch(tall * size)
    grad_keys, grad_values = scratch(tall * wide), scratch(tall * wide)
    weights, grad_scores = scratch(tall * LANES), scratch(tall * LANES)
    lanes, rows = scratch(size * LANES), scratch(LANES * wide)
    threshold, gain = mask_settings(rate)
    scale, to_bits = 1 / math.sqrt(size), math.log2(math.e) / math.sqrt(size)
    for job in range(batch * heads * part // parts, batch * heads * (part + 1) // parts):
        image, head, key = job // heads, job % heads, stream_key(seed, job)
        start = image * tokens * 3 * width + head * size
        to_strips(keys, qkv, start + width, 3 * width, tokens, size)
        to_strips(values, qkv, start + 2 * width, 3 * width, tokens, size)
        for first in range(0, tokens, LANES):
            count = min(LANES, tokens - first)
            query, output = start + first * 3 * width, (image * tokens + first) * width + head * size
            to_lanes(lanes, qkv, query, 3 * width, count, size, to_bits)
            per_token(weights, keys, lanes, tall, size)
            to_lanes(lanes, grad_out, output, width, count, size, scale)
            per_token(grad_scores, values, lanes, tall, size)
            kept = 2 * (job * padded(tokens, LANES) + first)
            top, share, mean = load(softmax, kept), load(softmax, kept + LANES), splat(0.0)
            for column in range(size):
                mean = fma(load(lanes, column * LANES), gather(out, output + column, width, count), mean)
            for at in range(0, tokens * LANES, LANES):
                used = weight = exp2(load(weights, at) - top) * share
                if rate > 0:
                    used = weight * mask(key, first * tokens + at, threshold, splat(gain))
                store(weights, at, used)
                store(grad_scores, at, used * load(grad_scores, at) - weight * mean)
            over_tokens(lanes, keys, grad_scores, tall, size, False)
            from_lanes(grad_qkv, query, 3 * width, lanes, count, size)
            over_lanes(grad_keys, grad_scores, rows, qkv, query, 3 * width, count, size, tall)
            over_lanes(grad_values, weights, rows, grad_out, output, width, count, size, tall)
        for column in range(0, size, BLOCK):
            copy_strip(grad_qkv, start + width + column, 3 * width, grad_keys, column, wide, tokens)
            copy_strip(grad_qkv, start + 2 * width + column, 3 * width, grad_values, column, wide, tokens)
        for at in range(0, tall * wide, LANES):
            store(grad_keys, at, splat(0.0))
            store(grad_values, at, splat(0.0))


@compiled(parallel=True)
def _threaded_forward(parts: int, qkv: Any, out: Any, softmax: Any, shape: Any, rate: float, seed: int) -> None:
    for part in numba.prange(parts):
        attention_forward(np.intp(part), parts, qkv, out, softmax, shape, rate, seed)


@compiled(parallel=True)
def _threaded_backward(
    parts: int, qkv: Any, out: Any, softmax: Any, shape: Any, rate: float, seed: int, grad: Any, result: Any
) -> None:
    for part in numba.prange(parts):
        attention_backward(np.intp(part), parts, qkv, out, softmax, shape, rate, seed, grad, result)


FORWARD = attention_forward, _threaded_forward
BACKWARD = attention_backward, _threaded_backward
