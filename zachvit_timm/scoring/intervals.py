"""95% intervals for a score of rows that come in groups.

They are Clopper-Pearson intervals at an effective sample size. A bootstrap cannot serve: every resample of a few
right answers is right too, so it claims certainty just where there is least.
"""

import numpy as np
from scipy import special

from .estimators import Estimator, Mean

TAIL = 0.025
UNSEEN = 0.5  # the weight, in groups, of a kind of error that the sample happens to lack


def _effective_size(estimator: Estimator, share: float) -> float:
    """The number of independent trials whose proportion would vary as much as this score does."""
    size = estimator.size()
    if size < 2:
        return size
    few_groups = size / (size - 1) * (special.stdtrit(size - 1, TAIL) / special.ndtri(TAIL)) ** 2
    variance = few_groups * estimator.variance / estimator.highest**2 + UNSEEN / size**2
    # At worst each group is one trial. A proportion of independent rows is that case, and gets the exact interval.
    return max(size, (share * (1 - share) + UNSEEN / size) / variance)


def _clopper_pearson(estimator: Estimator) -> tuple[float, float]:
    share = min(estimator.value / estimator.highest, 1.0)
    trials = _effective_size(estimator, share)
    hits, misses = share * trials, (1 - share) * trials
    low = special.betaincinv(hits, misses + 1, TAIL) if hits else 0.0
    high = special.betaincinv(hits + 1, misses, 1 - TAIL) if misses else 1.0
    return float(low) * estimator.highest - estimator.bias(), float(high) * estimator.highest


def _reach_of_parts(mean: Mean, known: dict[Estimator, list[float]]) -> list[float]:
    """How far down and up the classes' own intervals reach, added in squares.

    A rare class that is all right or all wrong shows no variance, but its own interval knows better.
    """
    count = len(mean.parts)
    reaches = np.array([interval(part, known) for part in mean.parts]) - [[part.value] for part in mean.parts]
    # One error harms two classes, so their scores move together. The mean of only two covers without this.
    apart = sum(part.variance for part in mean.parts) / count**2
    together = max(1.0, mean.variance / apart) if count > 2 and apart > 1e-20 else 1.0
    return (np.sqrt(together * (reaches**2).sum(0)) / count).tolist()


def interval(estimator: Estimator, known: dict[Estimator, list[float]]) -> list[float] | None:
    """`known` keeps the intervals found so far, since a class's score is a part of several others."""
    if estimator not in known and not np.isnan(estimator.value):
        low, high = _clopper_pearson(estimator)
        if isinstance(estimator, Mean):
            down, up = _reach_of_parts(estimator, known)
            low, high = min(low, estimator.value - down), max(high, estimator.value + up)
        known[estimator] = [max(0.0, low), min(estimator.highest, high)]
    return known.get(estimator)
