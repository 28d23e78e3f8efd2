"""Scores and curves from predictions."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..data.columns import categories
from ..data.names import natural
from ..errors import InputError
from .estimators import AveragePrecision, CalibrationError, Estimator, Mean, Ranking, Ratio, RocArea, bins_of
from .predictions import Predictions

Estimators = dict[str, Estimator]
Curves = dict[int, tuple[np.ndarray, np.ndarray]]


def estimators(rows: Predictions) -> tuple[Estimators, list[Estimators]]:
    """The scores of the rows as they are: overall, and of each class against the rest."""
    groups, called, everything = np.unique_inverse(rows.groups)[1], rows.called, np.ones(len(rows), bool)
    per_class: list[Estimators] = []
    for label in range(len(rows.classes)):
        actual, named = rows.labels == label, called == label
        found, ranking = actual & named, Ranking(rows.probabilities[:, label], actual)
        per_class.append(
            {
                "recall": Ratio(groups, found, actual),
                "precision": Ratio(groups, found, named),
                "f1": Ratio(groups, found * np.uint8(2), actual.astype(np.uint8) + named),
                "roc_auc": RocArea(groups, ranking),
                "average_precision": AveragePrecision(groups, ranking),
            }
        )

    def mean(name: str) -> Estimator:
        return Mean(groups, (scores[name] for scores in per_class))

    overall: Estimators = {
        "accuracy": Ratio(groups, called == rows.labels, everything),
        "balanced_accuracy": mean("recall"),
        "macro_f1": mean("f1"),
    }
    misses = rows.probabilities - (rows.labels[:, None] == np.arange(len(rows.classes)))
    squared, two = np.einsum("ij,ij->i", misses, misses), len(rows.classes) == 2
    if not two:
        overall |= {name: mean(name) for name in ("roc_auc", "average_precision")}
    elif rows.positive is None:
        overall["roc_auc"] = per_class[1]["roc_auc"]  # the same for both classes
    else:
        positive, negative = per_class[rows.positive], per_class[1 - rows.positive]
        overall |= {name: positive[name] for name in ("roc_auc", "average_precision")}
        overall |= {"sensitivity": positive["recall"], "specificity": negative["recall"]}
        overall |= {"ppv": positive["precision"], "npv": negative["precision"], "f1": positive["f1"]}
    overall["brier"] = Ratio(groups, squared / 2, everything) if two else Ratio(groups, squared, everything, 2.0)
    overall["calibration_error"] = CalibrationError(groups, *_confidence(rows))
    return overall, per_class


def _confidence(rows: Predictions) -> tuple[np.ndarray, np.ndarray]:
    """The probability of the likeliest class, and whether that is the true one."""
    return rows.probabilities.max(1), rows.probabilities.argmax(1) == rows.labels


def extent(predictions: Predictions) -> dict[str, Any]:
    """How many patients or images are scored, and in how many independent groups."""
    rows, unit = predictions.by_patient(), "patients" if predictions.per_patient else "images"
    return {"count": len(rows), "unit": unit, "groups": len(np.unique(rows.groups))}


def score(predictions: Predictions, intervals: bool = False) -> dict[str, Any]:
    """Scores per patient if each has one label, else per image. One that the labels leave undefined is None.

    `intervals` adds 95% intervals, which allow for the likeness of rows in one group.
    """
    if not len(predictions) or not np.isfinite(predictions.probabilities).all():
        raise InputError("there is nothing to score: the model gave no probabilities, or some that are not numbers.")
    rows = predictions.by_patient()
    overall, per_class = estimators(rows)
    known: dict[Estimator, list[float]] = {}

    def described(named: Estimators) -> dict[str, Any]:
        values: dict[str, Any] = {name: None if np.isnan(one.value) else one.value for name, one in named.items()}
        if intervals:
            from .intervals import interval  # it loads SciPy

            values["intervals"] = {name: interval(one, known) for name, one in named.items()}
        return values

    counts = np.bincount(rows.labels, minlength=len(rows.classes)).tolist()
    classes = {name: described(per_class[at]) | {"count": counts[at]} for at, name in enumerate(rows.classes)}
    cells: dict[str, dict[str, int]] = {}  # only those that are not zero: there may be a thousand classes
    for (truth, call), count in sorted(collections.Counter(zip(rows.labels, rows.called, strict=True)).items()):
        cells.setdefault(rows.classes[truth], {})[rows.classes[call]] = count
    return described(overall) | extent(predictions) | {"per_class": classes, "confusion": cells}


def subgroup_scores(predictions: Predictions, by: Sequence[str]) -> dict[str, dict[str, dict[str, Any]]]:
    """Scores with intervals for each value of each column in `by`. Spellings of one value count together."""
    if not predictions.per_patient:  # then no subgroup is either: its column could follow the label
        predictions = dataclasses.replace(predictions, patients=None)
    subgroups = {}
    for name in by:
        if name not in predictions.columns:
            known = ", ".join(map(repr, predictions.columns)) or "no columns beside its images and labels"
            raise InputError(f"there is no column {name!r} to score by. The data has {known}.")
        values, numbers = np.unique_inverse(categories(list(map(str, predictions.columns[name]))))
        parts = np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1])
        ordered = sorted(zip(values.tolist(), parts, strict=True), key=lambda part: natural(part[0]))
        subgroups[name] = {value: score(predictions.take(rows), intervals=True) for value, rows in ordered}
    return subgroups


def confusion(rows: Predictions) -> np.ndarray:
    """Counts [true class, predicted class]."""
    classes = len(rows.classes)
    return np.bincount(rows.labels * classes + rows.called, minlength=classes**2).reshape(classes, classes)


def _found(rows: Predictions) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """True and false positives as the threshold falls: of the positive class, or of each class against the rest."""
    for label in range(len(rows.classes)) if rows.positive is None else [rows.positive]:
        hits, others = Ranking(rows.probabilities[:, label], rows.labels == label).tally()
        if hits.any() and others.any():
            yield label, hits.cumsum(), others.cumsum()


def roc_curves(rows: Predictions) -> Curves:
    """False and true positive rates."""
    return {label: (np.r_[0, false / false[-1]], np.r_[0, true / true[-1]]) for label, true, false in _found(rows)}


def precision_recall_curves(rows: Predictions) -> Curves:
    """Recall and precision."""
    return {label: (true / true[-1], true / (true + false)) for label, true, false in _found(rows)}


def calibration_curve(rows: Predictions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mean probability, observed share and count in each occupied bin: of the positive class, else the likeliest."""
    chances, happened = _confidence(rows)
    if rows.positive is not None:
        chances, happened = rows.probabilities[:, rows.positive], rows.labels == rows.positive
    bins = np.unique_inverse(bins_of(chances))[1]
    counts = np.bincount(bins)
    return np.bincount(bins, chances) / counts, np.bincount(bins, happened) / counts, counts
