"""What a model said about each sample, in memory and as predictions.csv."""

import dataclasses
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, blame
from ..storage import encodable, read_csv, read_json, save_csv

PREDICTIONS = "predictions.csv"
NO_KEY = "named:"  # begins the keys of a version-1 run, which kept only its samples' names
_RECORDS = "run.json", "evaluation.json"
_LEADING = ["split", "fold", "id", "patient", "true_label", "label"]
_TRAILING = ["group", "key", "threshold"]
_LISTS = "ids", "keys"
_ARRAYS = "labels", "probabilities", "groups", "patients", "thresholds", "folds"


def decide(probabilities: np.ndarray, positive: int | None, threshold: float | np.ndarray | None) -> np.ndarray:
    """The class to call: the positive one where its probability reaches the threshold. With none, the likeliest."""
    if positive is None or threshold is None:
        return probabilities.argmax(-1)
    return np.where(probabilities[..., positive] >= threshold, positive, 1 - positive)


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictions:
    """One row per image or exam."""

    classes: tuple[str, ...]
    ids: Sequence[str]
    labels: np.ndarray
    probabilities: np.ndarray  # [rows, classes], for two classes too
    keys: Sequence[str]  # from the content: the same sample has the same key in any run
    groups: np.ndarray  # patient, video and copies, merged: what intervals take to be independent
    patients: np.ndarray | None = None
    positive: int | None = None
    thresholds: np.ndarray | None = None  # on the positive class's probability; each fold has its own
    folds: np.ndarray | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)  # the user's other columns, as text

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def called(self) -> np.ndarray:
        return decide(self.probabilities, self.positive, self.thresholds)

    @property
    def per_patient(self) -> bool:
        """Whether every row has a patient, and every patient one label.

        To pool a patient's rows of each label apart would use the answer, and turn chance into a high score.
        """
        if self.patients is None or (self.patients == "").any():
            return False
        _, first, patient = np.unique(self.patients, return_index=True, return_inverse=True)
        return bool((self.labels == self.labels[first][patient]).all())

    def take(self, rows: np.ndarray | Sequence[int]) -> "Predictions":
        """`rows` are row numbers or a mask."""
        chosen = np.arange(len(self))[np.asarray(rows) if len(rows) else slice(0)]
        taken: dict[str, Any] = {name: [getattr(self, name)[row] for row in chosen] for name in _LISTS}
        taken |= {name: values[chosen] for name in _ARRAYS if (values := getattr(self, name)) is not None}
        return dataclasses.replace(self, **taken, columns={name: cells[chosen] for name, cells in self.columns.items()})

    def by_patient(self) -> "Predictions":
        """The rows that are scored. If `per_patient`, each patient's first, with their mean probabilities."""
        if self.patients is None or not self.per_patient:
            return self
        names, first, patient = np.unique(self.patients, return_index=True, return_inverse=True)
        totals = np.zeros((len(first), len(self.classes)))
        np.add.at(totals, patient, self.probabilities)
        means = totals / np.bincount(patient)[:, None]
        return dataclasses.replace(self.take(first), ids=names.tolist(), probabilities=means)


def pooled(parts: Sequence[Predictions]) -> Predictions:
    """The rows of several parts of one data set, such as folds."""
    first = parts[0]
    joined: dict[str, Any] = {name: [cell for part in parts for cell in getattr(part, name)] for name in _LISTS}
    for name in _ARRAYS:
        if getattr(first, name) is not None:
            joined[name] = np.concatenate([getattr(part, name) for part in parts])
    columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in first.columns}
    return dataclasses.replace(first, **joined, columns=columns)


def _clashes(name: str, taken: Collection[str], kind: str) -> bool:
    """Behind suffixes too, so that adding one can be undone."""
    return any(name == own or re.fullmatch(rf"{re.escape(own)}( \({kind}\))+", name) for own in taken if own in name)


def headings(names: Iterable[str], taken: Collection[str], kind: str) -> list[str]:
    """The user's names as headings that differ from those `taken`, as in `label (class)` or `id (data)`."""
    return [f"{name} ({kind})" if _clashes(name, taken, kind) else name for name in map(encodable, names)]


def _rows(split: str, part: Predictions, columns: Sequence[str]) -> Iterator[list[Any]]:
    def cells(values: np.ndarray | None) -> list[Any]:
        return [""] * len(part) if values is None else values.tolist()

    named = ([part.classes[label] for label in labels] for labels in (part.labels, part.called))
    leading = zip(cells(part.folds), part.ids, cells(part.patients), *named, strict=True)
    own = (cells(part.columns.get(name)) for name in columns)
    trailing = zip(*own, cells(part.groups), part.keys, cells(part.thresholds), strict=True)
    for before, probabilities, after in zip(leading, part.probabilities, trailing, strict=True):
        yield [split, *before, *probabilities.tolist(), *after]


def save_predictions(path: Path, parts: Mapping[str, Predictions]) -> None:
    """`parts` go by the name of their split. Numbers keep every digit, so that the scores can be computed again."""
    columns = list(dict.fromkeys(name for part in parts.values() for name in part.columns))
    leading = [*_LEADING, *headings(next(iter(parts.values())).classes, _LEADING + _TRAILING, "class")]

    def rows() -> Iterator[list[Any]]:
        yield [*leading, *headings(columns, leading + _TRAILING, "data"), *_TRAILING]
        for split, part in parts.items():
            yield from _rows(split, part, columns)

    save_csv(path, rows())


def read_predictions(folder: str | os.PathLike[str], split: str = "test") -> Predictions:
    """From a run folder or an evaluation folder."""
    folder = Path(folder).expanduser()
    found = [folder / name for name in _RECORDS if (folder / name).is_file()]
    if not found:
        problem = f"has no {' or '.join(_RECORDS)}" if folder.is_dir() else "is not a folder"
        raise InputError(f"{folder}: {problem}. Give a folder that train or evaluate --out wrote.")
    record, path = read_json(found[0]), folder / PREDICTIONS
    with blame(found[0], "does not name its classes"):
        classes, name = tuple(record["data"]["classes"]), record["data"]["positive_class"]
        positive = None if name is None else classes.index(name)
    header, *rows = read_csv(path) or [[]]
    end = len(_LEADING) + len(classes)
    old, stored = len(header) == end, list(map(encodable, classes))
    leading = _LEADING + (stored if old else headings(classes, _LEADING + _TRAILING, "class"))
    if header[:end] != leading or not (old or header[end:][-3:] == _TRAILING):
        raise InputError(f"{path}: does not have the columns that were written with {found[0].name}.")
    for number, row in enumerate(rows, 2):
        if len(row) != len(header):
            raise InputError(f"{path}: row {number} has {len(row)} cells, and the header has {len(header)}.")
    if not (rows := [row for row in rows if row[0] == split]):
        raise InputError(f"{path}: has no {split} rows.")
    cells = list(zip(*rows, strict=True))
    _, folds, ids, patients, truths, calls = cells[: len(_LEADING)]
    numbers = {name: label for label, name in enumerate(stored)}
    with blame(path, "has an unknown class, or text in place of a number"):
        labels, called = (np.array([numbers[name] for name in names]) for names in (truths, calls))
        probabilities = np.array(cells[len(_LEADING) : end], float).T.copy()
        thresholds = None if old or not any(cells[-1]) else np.array(cells[-1], float)
    if not ((probabilities >= 0) & (probabilities <= 1)).all():
        raise InputError(f"{path}: has a probability that is not between 0 and 1.")
    if old and positive is not None and record.get("threshold") is not None:
        thresholds = np.full(len(rows), record["threshold"])
        if any(folds):
            thresholds = _implied_thresholds(probabilities[:, positive], called == positive, np.array(folds))
    own = [
        name.removesuffix(" (data)") if _clashes(name, leading + _TRAILING, "data") else name
        for name in header[end : -len(_TRAILING)]
    ]
    return Predictions(
        classes=classes,
        ids=list(ids),
        labels=labels,
        probabilities=probabilities,
        keys=[NO_KEY + name for name in ids] if old else list(cells[-2]),
        groups=np.array((patients if any(patients) else ids) if old else cells[-3]),
        patients=np.array(patients) if any(patients) else None,
        positive=positive,
        thresholds=thresholds,
        folds=np.array(folds) if any(folds) else None,
        columns={name: np.array(cells[at]) for at, name in enumerate(own, end)},
    )


def _implied_thresholds(chances: np.ndarray, called: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Version 1 kept each fold's calls but not its threshold, which lies between the two kinds of call."""
    thresholds = np.empty(len(folds))
    for fold in np.unique(folds):
        rows = folds == fold
        thresholds[rows] = (chances[rows & called].min(initial=1) + chances[rows & ~called].max(initial=0)) / 2
    return thresholds
