"""`compare`: paired differences between runs that were scored on the same samples."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from .estimators import Estimator, Ratio, RocArea
from .matching import has_keys, matched
from .metrics import estimators, extent
from .predictions import Predictions, read_predictions
from .significance import Verdict, bootstrap, delong, holm, mcnemar, resampled

_ALWAYS = ["roc_auc", "accuracy", "balanced_accuracy", "macro_f1", "brier"]
_WITH_POSITIVE = ["sensitivity", "specificity", "average_precision"]
_PROPORTIONS = "accuracy", "sensitivity", "specificity"


def _classical(name: str, first: Estimator, second: Estimator) -> Verdict | None:
    """DeLong's and McNemar's tests need rows that are independent."""
    if first.groups.max() + 1 < len(first.groups):
        return None
    if isinstance(first, RocArea) and isinstance(second, RocArea):
        return delong(first, second)
    if name in _PROPORTIONS and isinstance(first, Ratio) and isinstance(second, Ratio):
        return mcnemar(first, second)
    return None


def _differences(name: str, scores: Mapping[str, Estimator]) -> list[dict[str, Any]]:
    """Of one score, between each pair of runs."""
    if any(np.isnan(estimator.value) for estimator in scores.values()):
        return []
    rows: list[dict[str, Any]] = []
    draws = None
    for (earlier, first), (later, second) in itertools.combinations(scores.items(), 2):
        if (verdict := _classical(name, first, second)) is None:
            draws = draws or resampled(list(scores.values()))
            verdict = bootstrap(first, second, draws[second] - draws[first])
        values = {"values": [first.value, second.value], "difference": second.value - first.value}
        rows.append({"score": name, "runs": [earlier, later]} | values | verdict._asdict())
    return [row | {"p_holm": p} for row, p in zip(rows, holm([row["p"] for row in rows]), strict=True)]


def compare_predictions(runs: Mapping[str, Predictions]) -> dict[str, Any]:
    notes = []
    if not all(map(has_keys, runs.values())):
        notes.append("Samples are matched by name: a run of format version 1 does not record their content.")
    runs = matched(runs)
    first = next(iter(runs.values()))
    if len({run.positive for run in runs.values()}) > 1:
        notes.append("The runs do not have the same positive class, so the scores that need one are left out.")
        first = dataclasses.replace(first, positive=None)
    scores = {name: estimators(run.by_patient())[0] for name, run in runs.items()}
    names = _ALWAYS if first.positive is None else _ALWAYS + _WITH_POSITIVE
    rows = [row for name in names for row in _differences(name, {run: scores[run][name] for run in runs})]
    positive = None if first.positive is None else first.classes[first.positive]
    return {"runs": list(runs), **extent(first), "positive_class": positive, "notes": notes, "differences": rows}


def compare(folders: Iterable[str | os.PathLike[str]]) -> dict[str, Any]:
    """Compare the test predictions in run or evaluation folders, pair by pair.

    Each of the result's `differences` is the later run's score minus the earlier one's. Holm's correction is over
    the pairs, for each score.
    """
    paths = [Path(folder) for folder in ([folders] if isinstance(folders, str | os.PathLike) else folders)]
    if len(paths) < 2:
        raise InputError("a comparison needs two or more run or evaluation folders.")
    places = [path.expanduser().resolve() for path in paths]
    for at, path in enumerate(paths):
        if places[at] in places[:at]:
            raise InputError(f"{path}: is given twice.")
    return compare_predictions({str(path): read_predictions(path) for path in paths})
