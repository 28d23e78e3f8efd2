"""Tests of the difference between two models' scores on the same rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from .estimators import Estimator, Ratio, RocArea
from .intervals import TAIL, UNSEEN

RESAMPLES = 2000
_FEWEST_FOR_DELONG = 10  # in each class: its normal approximation needs them
_CHUNK = 250_000  # weights held at once


class Verdict(NamedTuple):
    """A 95% interval for the second score minus the first, and a two-sided p-value."""

    test: str
    interval: list[float]
    p: float | None


def _around(centre: float, reach: float, highest: float = 1.0) -> list[float]:
    return [max(-highest, float(centre - reach)), min(highest, float(centre + reach))]


def mcnemar(first: Ratio, second: Ratio) -> Verdict:
    """For two proportions of the same independent rows: the exact test, and Bonett and Price's interval."""
    lost, won = int((first.above > second.above).sum()), int((first.above < second.above).sum())
    total = int(first.below.sum()) + 2
    centre = (won - lost) / total
    reach = stats.norm.isf(TAIL) * math.sqrt(((won + lost + 2) / total - centre**2) / total)
    return Verdict(
        "McNemar", _around(centre, reach), float(stats.binomtest(won, won + lost).pvalue) if won + lost else 1.0
    )


def delong(first: RocArea, second: RocArea) -> Verdict | None:
    """For independent rows. None if they are too few, or show no variance, as when both models are perfect."""
    changes, members = second.influence() - first.influence(), first.ranking.members
    sides = changes[members], changes[~members]
    if min(map(len, sides)) < _FEWEST_FOR_DELONG:
        return None
    error, gain = math.sqrt(sum(len(side) * side.var(ddof=1) for side in sides)), second.value - first.value
    if error < 1e-12:
        return None
    return Verdict("DeLong", _around(gain, stats.norm.isf(TAIL) * error), float(2 * stats.norm.sf(abs(gain) / error)))


def resampled(estimators: Sequence[Estimator]) -> dict[Estimator, np.ndarray]:
    """The values of scores of the same rows, in the same resamples of their groups."""
    groups, rng, chunks = estimators[0].groups, np.random.default_rng(0), []
    count, step = groups.max() + 1, max(1, _CHUNK // len(groups))
    for start in range(0, RESAMPLES, step):
        drawn = rng.multinomial(count, np.full(count, 1 / count), min(step, RESAMPLES - start))
        weights = drawn[:, groups].astype(float)
        chunks.append([estimator.at(weights) for estimator in estimators])
    return dict(zip(estimators, np.concatenate(chunks, 1), strict=True))


def bootstrap(first: Estimator, second: Estimator, gains: np.ndarray) -> Verdict:
    """A t-test with the variance of the resampled `gains`, plus that of an error that the sample lacks."""
    size, gain = min(first.size(), second.size()), second.value - first.value
    if size < 2:
        return Verdict("bootstrap", [-first.highest, first.highest], None)
    error = math.sqrt(np.nanvar(gains) * size / (size - 1) + UNSEEN * (first.highest / size) ** 2)
    bounds = _around(gain, stats.t.isf(TAIL, size - 1) * error, first.highest)
    return Verdict("bootstrap", bounds, float(2 * stats.t.sf(abs(gain) / error, size - 1)))


def holm(values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down adjustment of one family of p-values."""
    ranked = sorted((p, at) for at, p in enumerate(values) if p is not None)
    adjusted, highest = list(values), 0.0
    for rank, (p, at) in enumerate(ranked):
        adjusted[at] = highest = min(1.0, max(highest, p * (len(ranked) - rank)))
    return adjusted
