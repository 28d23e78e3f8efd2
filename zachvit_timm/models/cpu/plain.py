"""Dropout with the kernels' masks, but without Numba. A seed then gives one result, whichever path runs."""

import numpy as np
import torch
from torch import Tensor

from .machine import LANES

SPLIT_MIX = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
MURMUR = 0x85EBCA6B, 0xC2B2AE35
_AT_ONCE = 1 << 16  # hashes, which stay in the cache


def stream_key(seed: int, stream: np.ndarray | int) -> np.ndarray:
    """An independent 64-bit key for each stream (SplitMix64). The kernels compile this very function."""
    z = np.uint64(seed) + np.uint64(stream) * np.uint64(SPLIT_MIX[0])
    z = (z ^ (z >> np.uint64(30))) * np.uint64(SPLIT_MIX[1])
    z = (z ^ (z >> np.uint64(27))) * np.uint64(SPLIT_MIX[2])
    return z ^ (z >> np.uint64(31))  # type: ignore[return-value]


def threshold(rate: float) -> int:
    """Hashes below this are dropped."""
    return int(rate * 2**32)


def _factors(streams: int, positions: np.ndarray, rate: float, seed: int) -> Tensor:
    """[streams, *positions.shape]: the hash of `simd.draw_mask`."""
    keys = stream_key(seed, np.arange(streams))[:, None]
    low, high = keys.astype(np.uint32), (keys >> 32).astype(np.uint32)
    out, together = np.empty((streams, positions.size), np.float32), max(1, _AT_ONCE // positions.size)
    for first in range(0, streams, together):
        some = slice(first, first + together)
        bits = positions.ravel() + low[some]
        bits ^= bits >> 16
        bits *= MURMUR[0]
        bits ^= high[some]
        bits ^= bits >> 13
        bits *= MURMUR[1]
        np.multiply(bits >= threshold(rate), np.float32(1 / (1 - rate)), out[some])
    return torch.from_numpy(out).view(streams, *positions.shape)


def attention_factors(batch: int, heads: int, tokens: int, rate: float, seed: int) -> Tensor:
    """[batch, heads, queries, keys]. The kernel counts positions LANES queries at a time."""
    token = np.arange(tokens, dtype=np.uint32)
    lane = token[:, None] % LANES
    positions = (token[:, None] - lane) * tokens + token * LANES + lane
    return _factors(batch * heads, positions, rate, seed).unflatten(0, (batch, heads))


def dropout(x: Tensor, rate: float, seed: int) -> Tensor:
    return x * _factors(1, np.arange(x.numel(), dtype=np.uint32), rate, seed).view(x.shape).to(x.dtype)


def attention(qkv: Tensor, heads: int, rate: float, seed: int) -> Tensor:
    q, k, v = qkv.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    weights = (q * q.shape[3] ** -0.5 @ k.mT).softmax(-1)
    if rate:
        weights = weights * attention_factors(len(qkv), heads, qkv.shape[1], rate, seed).to(weights.dtype)
    return (weights @ v).transpose(1, 2).flatten(2)
