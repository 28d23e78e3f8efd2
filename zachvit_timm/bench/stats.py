"""The statistical tests behind the leaderboard."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Paired:
    pairs: int
    gain: float
    effect: float | None  # Cohen's d_z
    p: float | None  # of the two-sided paired t-test


def paired(scores: Mapping[int, float], reference: Mapping[int, float]) -> Paired | None:
    """Over the seeds that both have: one seed means one draw of training images."""
    gains = np.array([scores[seed] - reference[seed] for seed in scores if seed in reference])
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
    """For scores [data sets, entries]: mean ranks (1 is best), Friedman's p, and Nemenyi's p for each pair."""
    blocks, entries = scores.shape
    ranks = stats.rankdata(-scores, axis=1).mean(0)
    p = float(stats.friedmanchisquare(*scores.T).pvalue) if np.ptp(scores, axis=1).any() else 1.0
    gaps = np.abs(ranks[:, None] - ranks) / np.sqrt(entries * (entries + 1) / (12 * blocks))
    return ranks, p, stats.studentized_range.sf(gaps, entries, np.inf)
