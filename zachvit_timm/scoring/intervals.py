"""95% intervals for a score of rows that come in groups.

They are Clopper-Pearson intervals at an effective sample size. A bootstrap cannot serve: every resample of a few
right answers is right too, so it claims certainty just where there is least.
"""

import numpy as np
from scipy import special

from .estimators import Estimator

TAIL = 0.025
UNSEEN = 0.5  # the weight, in groups, of a kind of error that the sample happens to lack


def _effective_size(estimator: Estimator, share: float) -> float:
    """The number of independent trials whose proportion would vary as much as this score does."""
    size = estimator.size()
    if size < 2:
        return size
    totals = np.bincount(estimator.groups, estimator.influence()) / estimator.highest
    few_groups = size / (size - 1) * (special.stdtrit(size - 1, TAIL) / special.ndtri(TAIL)) ** 2
    variance = few_groups * (totals @ totals) + UNSEEN / size**2
    # At worst each group is one trial. A proportion of independent rows is that case, and gets the exact interval.
    return max(size, (share * (1 - share) + UNSEEN / size) / variance)


def interval(estimator: Estimator) -> list[float] | None:
    if np.isnan(estimator.value):
        return None
    share = min(estimator.value / estimator.highest, 1.0)
    trials = _effective_size(estimator, share)
    hits, misses = share * trials, (1 - share) * trials
    low = special.betaincinv(hits, misses + 1, TAIL) if hits else 0.0
    high = special.betaincinv(hits + 1, misses, 1 - TAIL) if misses else 1.0
    return [max(0.0, float(low) * estimator.highest - estimator.bias()), float(high) * estimator.highest]
