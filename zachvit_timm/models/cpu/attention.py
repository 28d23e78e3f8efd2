"""Attention with dropout, LANES queries at a time, one to a lane.

Their scores against every key stay in the first-level cache, softmax needs no sums across lanes, and the
backward pass computes scores and masks again.
"""

import math
from typing import Any

from .compiling import inline, kernel
from .machine import LANES
from .masks import mask_gain, stream_key
from .simd import Address, arguments, copy, exp2, fma, kept, load, splat, store
from .tiles import lane_product, transpose


def workspace(tokens: int, size: int) -> int:
    """The values of `work` that either kernel needs for each part."""
    return (tokens + LANES) * (4 * size + 4 * LANES) + 2 * size * LANES


@inline
def _scale(at: Address, size: int, gain: Any) -> None:
    for row in range(at, at + size * LANES, LANES):
        store(row, load(row) * gain)


@kernel
def forward(part: int, parts: int, given: int) -> None:
    """Fill `out` [batch, tokens, heads, size] from `qkv` [batch, tokens, 3, heads, size].

    `softmax` receives each query's highest score and the inverse of its sum, for the backward pass.
    """
    work, room, qkv, out, softmax, batch, tokens, heads, size, threshold, seed = arguments(given)[:11]
    width, zero = heads * size, (0, 0)
    scores = work + part * room
    lanes = scores + tokens * LANES
    keys = lanes + size * LANES
    values = keys + tokens * size
    gain = mask_gain(threshold)
    for job in range(batch * heads * part // parts, batch * heads * (part + 1) // parts):
        image, head, key = job // heads, job % heads, stream_key(seed, job)
        start = qkv + image * tokens * 3 * width + head * size
        copy(keys, size, start + width, 3 * width, tokens, size)
        copy(values, size, start + 2 * width, 3 * width, tokens, size)
        for first in range(0, tokens, LANES):
            count = min(LANES, tokens - first)
            transpose((lanes, LANES), (start + first * 3 * width, 3 * width), count, size, LANES)
            _scale(lanes, size, splat(math.log2(math.e) / math.sqrt(size)))
            top = lane_product((scores, LANES), zero, (keys, size), 1, (lanes, LANES), tokens, size)
            total = splat(0.0)
            for at in range(0, tokens * LANES, LANES):
                weight = exp2(load(scores + at) - top)
                total = total + weight
                store(scores + at, kept(weight, key, first * tokens + at, threshold) if threshold else weight)
            lane_product((lanes, LANES), zero, (values, 1), size, (scores, LANES), size, tokens)
            share = splat(1.0) / total
            _scale(lanes, size, share * gain)
            output = (image * tokens + first) * width + head * size
            transpose((out + output, width), (lanes, LANES), size, count, size)
            noted = softmax + 2 * (job * (tokens + LANES) + first)
            store(noted, top)
            store(noted + LANES, share)


@kernel
def backward(part: int, parts: int, given: int) -> None:
    """Fill `grad_qkv`, given the arguments of `forward` and the gradient of its output."""
    work, room, qkv, out, softmax, batch, tokens, heads, size, threshold, seed, grad_out, grad_qkv = arguments(given)[
        :13
    ]
    width, wide, zero = heads * size, (size + LANES - 1) // LANES * LANES, (0, 0)
    weights = work + part * room
    grad_scores = weights + tokens * LANES
    grad_keys = grad_scores + tokens * LANES
    grad_values = grad_keys + tokens * wide
    lanes = grad_values + tokens * wide
    outputs = lanes + size * LANES
    rows = outputs + size * LANES
    keys = rows + LANES * wide
    values = keys + tokens * size
    for at in range(rows, keys, LANES):
        store(at, splat(0.0))
    gain = mask_gain(threshold)
    for job in range(batch * heads * part // parts, batch * heads * (part + 1) // parts):
        image, head, key = job // heads, job % heads, stream_key(seed, job)
        start = image * tokens * 3 * width + head * size
        copy(keys, size, qkv + start + width, 3 * width, tokens, size)
        copy(values, size, qkv + start + 2 * width, 3 * width, tokens, size)
        for first in range(0, tokens, LANES):
            count = min(LANES, tokens - first)
            query, output = start + first * 3 * width, (image * tokens + first) * width + head * size
            transpose((lanes, LANES), (qkv + query, 3 * width), count, size, LANES)
            _scale(lanes, size, splat(math.log2(math.e) / math.sqrt(size)))
            lane_product((weights, LANES), zero, (keys, size), 1, (lanes, LANES), tokens, size)
            transpose((lanes, LANES), (grad_out + output, width), count, size, LANES)
            transpose((outputs, LANES), (out + output, width), count, size, LANES)
            _scale(lanes, size, splat(1 / math.sqrt(size)))
            lane_product((grad_scores, LANES), zero, (values, size), 1, (lanes, LANES), tokens, size)
            noted = softmax + 2 * (job * (tokens + LANES) + first)
            top, share, mean = load(noted), load(noted + LANES), splat(0.0)
            for at in range(0, size * LANES, LANES):
                mean = fma(load(lanes + at), load(outputs + at), mean)
            mean, share = mean * share, share * gain
            for at in range(0, tokens * LANES, LANES):
                weight = exp2(load(weights + at) - top)
                used = kept(weight * share, key, first * tokens + at, threshold)
                store(weights + at, used)
                store(grad_scores + at, used * load(grad_scores + at) - weight * mean)
            lane_product((lanes, LANES), zero, (keys, 1), size, (grad_scores, LANES), size, tokens)
            transpose((grad_qkv + query, 3 * width), (lanes, LANES), size, count, size)
            for total, left, right, step in (
                (grad_keys, grad_scores, qkv + query, 3 * width),
                (grad_values, weights, grad_out + output, width),
            ):
                copy(rows, wide, right, step, count, size)
                for at in range(0, wide, LANES):
                    so_far = total + at if first else 0, wide
                    lane_product((total + at, wide), so_far, (left, LANES), 1, (rows + at, wide), tokens, count)
        copy(grad_qkv + start + width, 3 * width, grad_keys, wide, tokens, size)
        copy(grad_qkv + start + 2 * width, 3 * width, grad_values, wide, tokens, size)
