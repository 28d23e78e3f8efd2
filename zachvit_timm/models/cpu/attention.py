"""Attention with dropout, for one or two vectors of queries at a time, a query to a lane.

Their scores against every key stay in the cache, softmax needs no sums across lanes, and the backward pass
computes them again. `span` is the width of what is being worked on: LANES or PANEL.
"""

import math
from typing import Any

from .compiling import inline, inner, kernel
from .machine import LANES, PANEL
from .masks import mask_gain, stream_key
from .simd import (
    Address,
    arguments,
    copy,
    draw_mask,
    exp2,
    fma,
    load,
    load_mask,
    masked,
    prefetch,
    splat,
    store,
    store_mask,
)
from .tiles import add_twins, interleave, lane_product, panel_product, transpose, twin_lane_product, twin_panel_product

_BITS = math.log2(math.e)


def workspace(tokens: int, size: int) -> int:
    """The values of `work` that either kernel needs for each part."""
    return tokens * (6 * size + 2 * PANEL) + 2 * size * PANEL


def notes(tokens: int, threshold: int) -> int:
    """The values kept for a vector of queries: their highest scores, their sums' inverses and any dropout mask."""
    return 2 * LANES + (tokens // (2 * LANES) + 1) * LANES * (threshold > 0)


_notes = inline(notes)


@inline
def _scale(at: Address, rows: int, step: int, gain: Any) -> None:
    for row in range(rows):
        store(at + row * step, load(at + row * step) * gain)


@inline
def _fetch(at: Address, rows: int, width: int) -> None:
    """A head's values lie too far apart for the processor to see them coming."""
    for row in range(rows):
        prefetch(at + row * width)


@inner
def _to_lanes(lanes: Address, source: Address, step: int, count: int, size: int, span: int, gain: float) -> None:
    transpose((lanes, span), (source, step), count, size, span)
    _scale(lanes, size * span // LANES, LANES, splat(gain))


@inner
def _per_token(out: Address, rows: Address, lanes: Address, tokens: int, size: int, span: int) -> Any:
    """out[tokens, span] = rows[tokens, size] @ lanes[size, span]. Returns each lane's highest."""
    if span == LANES:
        return lane_product((out, LANES), (0, 0), (rows, size), 1, (lanes, LANES), tokens, size)
    return panel_product((out, PANEL), (0, 0), (rows, size), 1, (lanes, PANEL), tokens, size)


@inner
def _over_tokens(lanes: Address, rows: Address, weights: Address, tokens: int, size: int, span: int) -> None:
    """lanes[size, span] = rows[tokens, size].T @ weights[tokens, span]."""
    if span == LANES:
        lane_product((lanes, LANES), (0, 0), (rows, 1), size, (weights, LANES), size, tokens)
    else:
        panel_product((lanes, PANEL), (0, 0), (rows, 1), size, (weights, PANEL), size, tokens)


@inner
def _over_queries(
    out: Address, add: bool, weights: Address, twins: Address, tokens: int, size: int, span: int, count: int
) -> None:
    """out[tokens, 2 * size] (+)= weights[tokens, count] @ twins. Two queries at a time fill the lanes of any head."""
    wide, depth = 2 * size, (count + 1) // 2
    for at in range(0, wide, PANEL):
        to, start, right = (out + at, wide), (out + at if add else 0, wide), (twins + at, wide)
        if at + LANES == wide:
            twin_lane_product(to, start, (weights, span), 2, right, tokens, depth)
        else:
            twin_panel_product(to, start, (weights, span), 2, right, tokens, depth)


@kernel
def forward(part: int, parts: int, given: int) -> None:
    """Fill `out` [batch, tokens, heads, size] from `qkv` [batch, tokens, 3, heads, size], and `kept` with notes."""
    work, room, qkv, out, kept, batch, tokens, heads, size, threshold, seed = arguments(given)[:11]
    width, gain, step = heads * size, mask_gain(threshold), _notes(tokens, threshold)
    scores = work + part * room
    lanes = scores + tokens * PANEL
    keys = lanes + size * PANEL
    values = keys + tokens * size
    for job in range(batch * heads * part // parts, batch * heads * (part + 1) // parts):
        image, head, key = job // heads, job % heads, stream_key(seed, job)
        start = qkv + image * tokens * 3 * width + head * size
        copy(keys, size, start + width, 3 * width, tokens, size)
        copy(values, size, start + 2 * width, 3 * width, tokens, size)
        for first in range(0, tokens, PANEL):
            count, noted = min(PANEL, tokens - first), kept + (job * (tokens // LANES + 1) + first // LANES) * step
            span = PANEL if count > LANES else LANES
            _to_lanes(lanes, start + first * 3 * width, 3 * width, count, size, span, _BITS / math.sqrt(size))
            ahead = ((job + 1) // heads * tokens + first) * width, (job + 1) % heads * size
            _fetch(qkv + 3 * ahead[0] + ahead[1], 3 * count, width)
            _fetch(out + ahead[0] + ahead[1], count, width)
            tops = _per_token(scores, keys, lanes, tokens, size, span)
            for lane in range(0, span, LANES):
                top, total, own = tops[1] if lane else tops[0], splat(0.0), noted + lane // LANES * step
                for token in range(tokens):
                    at = scores + token * span + lane
                    weight = exp2(load(at) - top)
                    total = total + weight
                    if threshold:
                        mask = draw_mask(key, (first + lane) * tokens + token * LANES, threshold)
                        store_mask(own + 2 * LANES, token, mask)
                        weight = masked(weight, mask)
                    store(at, weight)
                store(own, top)
                store(own + LANES, splat(1.0) / total)
            _over_tokens(lanes, values, scores, tokens, size, span)
            for lane in range(0, span, LANES):
                _scale(lanes + lane, size, span, load(noted + lane // LANES * step + LANES) * gain)
            transpose((out + (image * tokens + first) * width + head * size, width), (lanes, span), size, count, size)


@kernel
def backward(part: int, parts: int, given: int) -> None:
    """Fill `grad_qkv`, given the arguments of `forward` and `grad`, the gradient of its output."""
    work, room, qkv, out, kept, batch, tokens, heads, size, threshold, _, grad, grad_qkv = arguments(given)[:13]
    width, gain, step = heads * size, mask_gain(threshold), _notes(tokens, threshold)
    weights = work + part * room
    grad_scores = weights + tokens * PANEL
    grad_keys = grad_scores + tokens * PANEL
    grad_values = grad_keys + 2 * tokens * size
    lanes = grad_values + 2 * tokens * size
    outputs = lanes + size * PANEL
    keys = outputs + size * PANEL
    values = keys + tokens * size
    for job in range(batch * heads * part // parts, batch * heads * (part + 1) // parts):
        image, head = job // heads, job % heads
        start = image * tokens * 3 * width + head * size
        copy(keys, size, qkv + start + width, 3 * width, tokens, size)
        copy(values, size, qkv + start + 2 * width, 3 * width, tokens, size)
        for first in range(0, tokens, PANEL):
            count, noted = min(PANEL, tokens - first), kept + (job * (tokens // LANES + 1) + first // LANES) * step
            span = PANEL if count > LANES else LANES
            query, output = start + first * 3 * width, (image * tokens + first) * width + head * size
            _to_lanes(lanes, qkv + query, 3 * width, count, size, span, _BITS / math.sqrt(size))
            ahead = ((job + 1) // heads * tokens + first) * width, (job + 1) % heads * size
            _fetch(qkv + 3 * ahead[0] + ahead[1], 3 * count, width)
            _per_token(weights, keys, lanes, tokens, size, span)
            _to_lanes(lanes, grad + output, width, count, size, span, 1 / math.sqrt(size))
            _to_lanes(outputs, out + output, width, count, size, span, 1.0)
            _fetch(out + ahead[0] + ahead[1], count, width)
            _fetch(grad + ahead[0] + ahead[1], count, width)
            _per_token(grad_scores, values, lanes, tokens, size, span)
            for lane in range(0, span, LANES):
                own = noted + lane // LANES * step
                top, share, mean = load(own), load(own + LANES), splat(0.0)
                for row in range(size):
                    mean = fma(load(lanes + row * span + lane), load(outputs + row * span + lane), mean)
                mean, share = mean * share, share * gain
                for token in range(tokens):
                    at = token * span + lane
                    used = weight = exp2(load(weights + at) - top)
                    if threshold:
                        used = masked(weight, load_mask(own + 2 * LANES, token))
                    used = used * share
                    store(weights + at, used)
                    store(grad_scores + at, used * load(grad_scores + at) - weight * mean)
            interleave(lanes, (grad + output, width), count, size)
            _over_queries(grad_values, first > 0, weights, lanes, tokens, size, span, count)
            interleave(lanes, (qkv + query, 3 * width), count, size)
            _over_queries(grad_keys, first > 0, grad_scores, lanes, tokens, size, span, count)
            _fetch(grad_qkv + 3 * ahead[0] + ahead[1], 3 * count, width)
            _over_tokens(lanes, keys, grad_scores, tokens, size, span)
            transpose((grad_qkv + query, 3 * width), (lanes, span), size, count, size)
        add_twins((grad_qkv + start + width, 3 * width), grad_keys, tokens, size)
        add_twins((grad_qkv + start + 2 * width, 3 * width), grad_values, tokens, size)
