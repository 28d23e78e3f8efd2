"""Scores from predictions, and their bootstrap intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

RESAMPLES = 1000
_BINS = 10


@dataclass(frozen=True, eq=False)
class Predictions:
    ids: Sequence[str]
    labels: np.ndarray
    probabilities: np.ndarray  # [samples, classes], for two classes too
    patients: np.ndarray | None = None
    head_start: np.ndarray | None = None  # added to the probabilities by a decision threshold, which folds may vary

    @property
    def called(self) -> np.ndarray:
        return (self.probabilities if self.head_start is None else self.probabilities + self.head_start).argmax(1)

    def by_patient(self) -> "Predictions":
        """One row per patient, with their mean probabilities. A patient whose label changed has one per label."""
        if self.patients is None:
            return self
        pairs = np.rec.fromarrays([self.patients, self.labels])
        _, first, group = np.unique(pairs, return_index=True, return_inverse=True)
        totals = np.zeros((len(first), self.probabilities.shape[1]))
        np.add.at(totals, group, self.probabilities)
        patients, lead = self.patients[first], None if self.head_start is None else self.head_start[first]
        return Predictions(patients.tolist(), self.labels[first], totals / np.bincount(group)[:, None], patients, lead)


def pooled(parts: Sequence[Predictions]) -> Predictions:
    def joined(name: str) -> Any:
        return None if getattr(parts[0], name) is None else np.concatenate([getattr(part, name) for part in parts])

    return Predictions(joined("ids").tolist(), *map(joined, ("labels", "probabilities", "patients", "head_start")))


def confusion(predictions: Predictions, weights: np.ndarray | None = None) -> np.ndarray:
    """Counts [true class, predicted class]."""
    classes = predictions.probabilities.shape[1]
    cells = predictions.labels * classes + predictions.called
    return np.bincount(cells, weights, classes**2).reshape(classes, classes)


class _Scorer:
    """Sorts once, then scores any weighting of the samples: that makes 1,000 resamples quick."""

    def __init__(self, predictions: Predictions, positive: int | None) -> None:
        self.predictions, self.positive = predictions, positive
        probabilities = predictions.probabilities
        ranked = range(probabilities.shape[1]) if positive is None else [positive]
        self.ranks = {k: np.unique(probabilities[:, k], return_inverse=True)[1] for k in ranked}
        confidence = probabilities.max(1)
        self.bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
        self.gap = (probabilities.argmax(1) == predictions.labels) - confidence

    def roc(self, label: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weight of the class, and of the others, at each of its probabilities in ascending order."""
        ranks = self.ranks[label]
        hits = np.bincount(ranks, weights * (self.predictions.labels == label))
        return hits, np.bincount(ranks, weights) - hits

    def __call__(self, weights: np.ndarray) -> dict[str, float]:
        counts = confusion(self.predictions, weights)
        right, actual, called = counts.diagonal(), counts.sum(1), counts.sum(0)
        areas = []
        for label in self.ranks:
            hits, others = self.roc(label, weights)
            if hits.any() and others.any():
                areas.append(hits @ (others.cumsum() - others / 2) / (hits.sum() * others.sum()))
        with np.errstate(invalid="ignore"):
            recall, f1 = right / actual, 2 * right / (actual + called)
        scores = {
            "accuracy": right.sum() / actual.sum(),
            "balanced_accuracy": np.nanmean(recall),
            "macro_f1": np.nanmean(f1),
            "roc_auc": np.mean(areas) if areas else np.nan,
            "calibration_error": np.abs(np.bincount(self.bins, weights * self.gap)).sum() / actual.sum(),
        }
        if self.positive is not None:
            scores |= {"sensitivity": recall[self.positive], "specificity": recall[1 - self.positive]}
            scores["f1"] = f1[self.positive]
        return scores


def roc_curves(predictions: Predictions, positive: int | None) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """False and true positive rates of the positive class, or of each class against the rest."""
    scorer, curves = _Scorer(predictions, positive), {}
    for label in scorer.ranks:
        hits, others = (np.r_[0, side[::-1].cumsum()] for side in scorer.roc(label, np.ones(len(predictions.ids))))
        if hits[-1] and others[-1]:
            curves[label] = others / others[-1], hits / hits[-1]
    return curves


def score(predictions: Predictions, positive: int | None, intervals: bool = False) -> dict[str, Any]:
    """Scores per patient where there are patients. One that the labels leave undefined is None.

    `intervals` adds 95% percentile intervals from resampling patients, or else images.
    """
    predictions = predictions.by_patient()
    count, scorer = len(predictions.ids), _Scorer(predictions, positive)
    scores: dict[str, Any] = {name: None if np.isnan(x) else float(x) for name, x in scorer(np.ones(count)).items()}
    if intervals:
        groups = np.arange(count) if predictions.patients is None else np.unique_inverse(predictions.patients)[1]
        rng, size = np.random.default_rng(0), groups.max() + 1
        draws = [scorer(np.bincount(rng.integers(size, size=size), minlength=size)[groups]) for _ in range(RESAMPLES)]
        scores["intervals"] = {
            name: None if value is None else np.nanpercentile([draw[name] for draw in draws], [2.5, 97.5]).tolist()
            for name, value in scores.items()
        }
    return scores | {"count": count, "unit": "images" if predictions.patients is None else "patients"}
