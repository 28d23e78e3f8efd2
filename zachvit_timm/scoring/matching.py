"""Several runs' predictions, lined up sample by sample."""

import collections
import dataclasses
from collections.abc import Mapping

import numpy as np
from scipy import sparse

from ..errors import InputError
from .predictions import NO_KEY, Predictions


def has_keys(run: Predictions) -> bool:
    return not run.keys[0].startswith(NO_KEY)


def _in_order(run: Predictions, classes: tuple[str, ...]) -> Predictions:
    """With the given order of classes, and rows in order of their keys."""
    numbers = np.array([classes.index(name) for name in run.classes])
    run = dataclasses.replace(
        run,
        classes=classes,
        labels=numbers[run.labels],
        probabilities=run.probabilities[:, numbers.argsort()],
        positive=None if run.positive is None else int(numbers[run.positive]),
    )
    copies = np.zeros(len(run)) if run.patients is None else run.patients
    return run.take(np.lexsort((copies, run.labels, np.array(run.keys))))


def _only_in(run: Predictions, other: Predictions) -> list[str]:
    spare = collections.Counter(run.keys) - collections.Counter(other.keys)
    names = dict(zip(run.keys, run.ids, strict=True))
    return sorted(names[key] for key in spare.elements())


def _patient_starts(run: Predictions) -> np.ndarray:
    """For each row, the first that is scored together with it. Patients' names do not matter."""
    if run.patients is None or not run.per_patient:
        return np.arange(len(run))
    _, first, patient = np.unique(run.patients, return_index=True, return_inverse=True)
    return first[patient]


def _check(names: tuple[str, str], first: Predictions, second: Predictions) -> None:
    both, extras = " and ".join(names), (_only_in(first, second), _only_in(second, first))
    if any(extras):
        parts = [
            f"{len(ids)} only in {name} (such as {ids[0]!r})" for name, ids in zip(names, extras, strict=True) if ids
        ]
        same_names = sorted(first.ids) == sorted(second.ids)
        advice = "Train with the same data and --seed, or with --folds, or evaluate both on the same data with --out."
        raise InputError(
            f"{both}: were scored on different samples: {len(first) - len(extras[0])} in both, {', '.join(parts)}. "
            + ("Their names are the same, but their content is not." if same_names else advice)
        )
    if len(rows := np.flatnonzero(first.labels != second.labels)):
        one, other = (run.classes[run.labels[rows[0]]] for run in (first, second))
        raise InputError(
            f"{both}: differ in the true labels of {len(rows)} of {len(first)} samples: "
            f"{first.ids[rows[0]]!r} is {one!r} in the first and {other!r} in the second."
        )
    if len(rows := np.flatnonzero(_patient_starts(first) != _patient_starts(second))):
        raise InputError(
            f"{both}: do not divide their samples into the same patients (see {first.ids[rows[0]]!r}). "
            "Evaluate both on the same data with --out."
        )


def _merged(groupings: list[np.ndarray]) -> np.ndarray:
    """Rows that any run holds in one group are in one group."""
    count = len(groupings[0])
    links = [first[group] for _, first, group, _ in map(np.unique_all, groupings)]
    edges = np.tile(np.arange(count), len(links)), np.concatenate(links)
    graph = sparse.csr_array((np.ones(len(edges[0])), edges), (count, count))
    return sparse.csgraph.connected_components(graph, directed=False)[1].astype(str)


def matched(runs: Mapping[str, Predictions]) -> dict[str, Predictions]:
    """The runs with the same rows, classes and groups in the same order, or an error that says how they differ."""
    (lead, first), by_name = next(iter(runs.items())), not all(map(has_keys, runs.values()))
    lined_up = {}
    for name, run in runs.items():
        if odd := sorted(set(run.classes) ^ set(first.classes)):
            owner = name if odd[0] in run.classes else lead
            raise InputError(f"{lead} and {name}: have different classes: only {owner} has {odd[0]!r}.")
        lined_up[name] = _in_order(dataclasses.replace(run, keys=run.ids) if by_name else run, first.classes)
        _check((lead, name), lined_up[lead], lined_up[name])
    first = lined_up[lead]
    groups = _merged([run.groups for run in lined_up.values()])
    patients = first.patients if first.per_patient else None
    return {name: dataclasses.replace(run, groups=groups, patients=patients) for name, run in lined_up.items()}
