"""The statistical tests behind the leaderboard."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Paired:
    pairs: int
    gain: float
    effect: float | None  # Cohen's d_z
    p: float | None  # of the two-sided paired t-test


def mean_of_means(groups: Sequence[Collection[float]]) -> tuple[float, tuple[float, float] | None]:
    """With Welch's 95% interval, for groups that are given and values that are drawn. One value has no spread."""
    values = [np.array(list(group), float) for group in groups]
    mean, counts = float(np.mean([group.mean() for group in values])), np.array(list(map(len, values)))
    if counts.min() < 2:
        return mean, None
    shares = np.array([group.var(ddof=1) for group in values]) / counts
    if shares.sum() < 1e-24:
        return mean, None
    freedom = shares.sum() ** 2 / (shares**2 / (counts - 1)).sum()
    reach = float(stats.t.ppf(0.975, freedom) * np.sqrt(shares.sum()) / len(values))
    return mean, (mean - reach, mean + reach)


def mean_score(groups: Sequence[Collection[float]]) -> tuple[float, tuple[float, float] | None]:
    """`mean_of_means` of scores, which lie between 0 and 1."""
    mean, ends = mean_of_means(groups)
    return mean, ends and (max(0.0, ends[0]), min(1.0, ends[1]))


def differences(scores: Mapping[int, float], reference: Mapping[int, float]) -> list[float]:
    """Over the seeds that both have: one seed means one draw of training images."""
    return [scores[seed] - reference[seed] for seed in scores if seed in reference]


def paired(scores: Mapping[int, float], reference: Mapping[int, float]) -> Paired | None:
    gains = np.array(differences(scores, reference))
    if not len(gains):
        return None
    if len(gains) < 2 or gains.std() < 1e-12:
        return Paired(len(gains), float(gains.mean()), None, None)
    p = float(stats.ttest_1samp(gains, 0).pvalue)
    return Paired(len(gains), float(gains.mean()), float(gains.mean() / gains.std(ddof=1)), p)


def sign_test(gains: Sequence[float]) -> float:
    decided = [gain > 0 for gain in gains if abs(gain) > 1e-12]
    return float(stats.binomtest(sum(decided), len(decided)).pvalue) if decided else 1.0


def friedman(scores: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """For scores [data sets, entries]: mean ranks (1 is best), Friedman's p, and Nemenyi's p against the best rank."""
    blocks, entries = scores.shape
    ranks = stats.rankdata(-scores, axis=1).mean(0)
    p = float(stats.friedmanchisquare(*scores.T).pvalue) if np.ptp(scores, axis=1).any() else 1.0
    gaps = (ranks - ranks.min()) / np.sqrt(entries * (entries + 1) / (12 * blocks))
    return ranks, p, stats.studentized_range.sf(gaps, entries, np.inf)
