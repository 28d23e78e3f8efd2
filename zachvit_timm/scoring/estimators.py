"""The kinds of score. Each gives its value, and what an interval or a paired test needs beside it.

scikit-learn has the values, and the tests compare with it. It has no influences, and cannot score thousands of
resamples at once.
"""

import abc
import functools
from collections.abc import Iterable

import numpy as np

BINS = 10


def _divided(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return above / below


def _effective_groups(groups: np.ndarray, weights: np.ndarray) -> float:
    """Kish's count: groups of unequal weight count as fewer."""
    totals = np.bincount(groups, weights)
    return float(totals.sum() ** 2 / (totals @ totals))


class Estimator(abc.ABC):
    """A score from 0 to `highest` of rows that belong to numbered, independent `groups`."""

    highest = 1.0

    def __init__(self, groups: np.ndarray) -> None:
        self.groups = groups

    @abc.abstractmethod
    def at(self, weights: np.ndarray) -> np.ndarray:
        """The score if each row counted `weights[..., row]` times; NaN where it is undefined."""

    @abc.abstractmethod
    def influence(self) -> np.ndarray:
        """The derivative of the score by each row's weight."""

    @abc.abstractmethod
    def size(self) -> float:
        """The number of independent groups that the score rests on."""

    def bias(self) -> float:
        """How far noise alone may be expected to raise the score."""
        return 0.0

    @functools.cached_property
    def value(self) -> float:
        return float(self.at(np.ones(len(self.groups))))

    @functools.cached_property
    def variance(self) -> float:
        """Between samples of as many groups, to first order."""
        totals = np.bincount(self.groups, self.influence())
        return float(totals @ totals)


class Ratio(Estimator):
    """One sum over the rows divided by another: a proportion, a mean or an F1 score."""

    def __init__(self, groups: np.ndarray, above: np.ndarray, below: np.ndarray, highest: float = 1.0) -> None:
        super().__init__(groups)
        self.above, self.below, self.highest = above, below, highest

    def at(self, weights: np.ndarray) -> np.ndarray:
        return _divided((weights * self.above).sum(-1), (weights * self.below).sum(-1))

    def influence(self) -> np.ndarray:
        return (self.above - self.value * self.below) / self.below.sum()

    def size(self) -> float:
        return _effective_groups(self.groups, self.below)


class Mean(Estimator):
    """The mean of those classes' scores that are defined."""

    def __init__(self, groups: np.ndarray, parts: Iterable[Estimator]) -> None:
        super().__init__(groups)
        self.parts = [part for part in parts if not np.isnan(part.value)]

    def at(self, weights: np.ndarray) -> np.ndarray:
        values = np.reshape([part.at(weights) for part in self.parts], (len(self.parts), *weights.shape[:-1]))
        return _divided(np.nansum(values, 0), np.isfinite(values).sum(0))

    def influence(self) -> np.ndarray:
        return sum((part.influence() for part in self.parts), np.zeros(len(self.groups))) / len(self.parts)

    def size(self) -> float:
        combined = len(self.parts) ** 2 / sum(1 / part.size() for part in self.parts)
        return min(combined, self.groups.max() + 1.0)  # a group may be in several classes


class Ranking:
    """The rows in descending order of one class's probability. Tied rows share a level."""

    def __init__(self, chances: np.ndarray, members: np.ndarray) -> None:
        self.members, self.order = members, np.argsort(-chances).astype(np.int32)
        ordered = chances[self.order]
        self.is_new = np.concatenate([[True], ordered[1:] != ordered[:-1]])

    def tally(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The weight of the class's members, and of the other rows, at each level."""
        ordered = np.ones(len(self.order)) if weights is None else weights[..., self.order]
        hits, starts = ordered * self.members[self.order], np.flatnonzero(self.is_new)
        return np.add.reduceat(hits, starts, -1), np.add.reduceat(ordered - hits, starts, -1)

    def spread(self, for_members: np.ndarray, for_others: np.ndarray) -> np.ndarray:
        """Values by level as values by row."""
        levels = np.empty_like(self.order)
        levels[self.order] = self.is_new.cumsum() - 1
        return np.where(self.members, for_members[levels], for_others[levels])


class _Ranked(Estimator):
    def __init__(self, groups: np.ndarray, ranking: Ranking) -> None:
        super().__init__(groups)
        self.ranking = ranking


class RocArea(_Ranked):
    """The influences are DeLong's placement values, centred."""

    def at(self, weights: np.ndarray) -> np.ndarray:
        hits, others = self.ranking.tally(weights)
        return _divided((others * (hits.cumsum(-1) - hits / 2)).sum(-1), hits.sum(-1) * others.sum(-1))

    def influence(self) -> np.ndarray:
        hits, others = self.ranking.tally()
        beats, beaten = 1 - (others.cumsum() - others / 2) / others.sum(), (hits.cumsum() - hits / 2) / hits.sum()
        return self.ranking.spread((beats - self.value) / hits.sum(), (beaten - self.value) / others.sum())

    def size(self) -> float:
        return min(_effective_groups(self.groups, side) for side in (self.ranking.members, ~self.ranking.members))


class AveragePrecision(_Ranked):
    """Undefined, like the area under the ROC curve, unless there are rows both in and outside the class."""

    def at(self, weights: np.ndarray) -> np.ndarray:
        hits, others = self.ranking.tally(weights)
        precision = hits.cumsum(-1) / (hits + others).cumsum(-1).clip(1e-12)
        return np.where(others.any(-1), _divided((hits * precision).sum(-1), hits.sum(-1)), np.nan)

    def influence(self) -> np.ndarray:
        hits, others = self.ranking.tally()
        called = (hits + others).cumsum()
        precision = hits.cumsum() / called
        # A row changes the precision at its own level and at all the later ones.
        gain, loss = ((hits * change / called)[::-1].cumsum()[::-1] for change in (1 - precision, precision))
        return self.ranking.spread(precision - self.value + gain, -loss) / hits.sum()

    def size(self) -> float:
        return _effective_groups(self.groups, self.ranking.members)


def bins_of(chances: np.ndarray) -> np.ndarray:
    return np.minimum((chances * BINS).astype(int), BINS - 1)


class CalibrationError(Estimator):
    """The gap between confidence and accuracy, averaged over bins of equal width."""

    def __init__(self, groups: np.ndarray, confidence: np.ndarray, right: np.ndarray) -> None:
        super().__init__(groups)
        self.bins, self.gaps = bins_of(confidence), right - confidence

    def at(self, weights: np.ndarray) -> np.ndarray:
        return np.abs((weights * self.gaps) @ np.eye(BINS)[self.bins]).sum(-1) / weights.sum(-1)

    def influence(self) -> np.ndarray:
        signs = np.sign(np.bincount(self.bins, self.gaps))
        return (signs[self.bins] * self.gaps - self.value) / len(self.gaps)

    def size(self) -> float:
        return _effective_groups(self.groups, np.ones(len(self.groups)))

    def bias(self) -> float:
        """The noise in each bin adds its absolute value, even if the model is perfectly calibrated."""
        totals = np.bincount(self.groups * BINS + self.bins, self.gaps, (self.groups.max() + 1) * BINS)
        return float(np.sqrt(2 / np.pi * (totals.reshape(-1, BINS) ** 2).sum(0)).sum() / len(self.gaps))
