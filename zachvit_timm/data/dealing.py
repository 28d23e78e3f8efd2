"""Whole groups, dealt into shares that each have about as much of every class.

The shares are those of scikit-learn's `StratifiedGroupKFold`, and a test holds them to that. It takes a second to
import, and most of a millisecond for each group, which is often one image.
"""

import math

import numpy as np


def _best_share(spreads: list[float], sizes: list[int]) -> int:
    """The least spread; between near equals, the smaller share."""
    best = 0
    for at, spread in enumerate(spreads):
        near = math.fabs(spread - spreads[best]) <= 1e-8 + 1e-5 * spreads[best]
        if spread < spreads[best] or (near and sizes[at] < sizes[best]):
            best = at
    return best


def deal(labels: np.ndarray, groups: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each row's share. Lopsided groups go first, each to where it leaves the classes spread most evenly."""
    labels = np.unique(labels, return_inverse=True)[1]
    groups = np.unique(groups, return_inverse=True)[1]
    members, totals = np.zeros((groups.max() + 1, labels.max() + 1)), np.bincount(labels)
    np.add.at(members, (groups, labels), 1)
    shuffled = np.random.RandomState(seed).permutation(len(members))
    held, sizes, homes = np.zeros((count, len(totals))), [0] * count, np.empty(len(members), np.int64)
    each_in_turn = np.eye(count)[:, :, None]
    for group in shuffled[np.argsort(-members[shuffled].std(1), kind="stable")]:
        spreads = ((held + each_in_turn * members[group]) / totals).std(1).mean(1)
        homes[group] = home = _best_share(spreads.tolist(), sizes)
        held[home] += members[group]
        sizes[home] += int(members[group].sum())
    return homes[groups]
