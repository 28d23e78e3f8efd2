"""Seeded, stratified splits that keep each patient in one place."""

from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from .samples import Source

HELD_OUT = 0.15  # the share of validation, and of test, where the data does not give them


@dataclass(frozen=True, eq=False)
class Split:
    """Ascending row numbers of a source. `spare` is the training data that a few-shot draw left over."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    spare: np.ndarray


def _strata(source: Source, rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """For each class, its patients among `rows`, shuffled. One with several labels counts for the rarest."""
    groups, labels = source.groups[rows], source.labels[rows]
    rarest_first = np.argsort(np.bincount(labels)[labels], kind="stable")
    patients, first = np.unique(groups[rarest_first], return_index=True)
    return [rng.permutation(patients[labels[rarest_first][first] == label]) for label in range(len(source.classes))]


def _require(source: Source, counts: list[int], needed: int, purpose: str, unit: str) -> None:
    for name, count in zip(source.classes, counts, strict=True):
        if count < needed:
            raise InputError(f"{source.origin}: class {name!r} has too few {unit} {purpose}: {count} of {needed}.")


def _unit(source: Source) -> str:
    return "images" if source.patients is None else "patients"


def make_split(source: Source, seed: int, shots: int | None = None, test: np.ndarray | None = None) -> Split:
    """Keep the splits that the data gives, and take any missing one out of its training part.

    `test` replaces the test split, and may be empty.
    """
    if len(source.classes) < 2:
        raise InputError(f"{source.origin}: has only the class {source.classes[0]!r}; training needs two or more.")
    rng = np.random.default_rng([seed, 1])
    rows = {part: np.flatnonzero(source.parts == part) for part in ("validation", "test")}
    missing = [part for part in rows if not len(rows[part]) and (part != "test" or test is None)]
    rows["test"] = rows["test"] if test is None else test
    pool = np.setdiff1d(np.flatnonzero(np.isin(source.parts, ("train", ""))), rows["test"])
    for label in np.setdiff1d(np.arange(len(source.classes)), source.labels[pool]):
        raise InputError(f"{source.origin}: class {source.classes[label]!r} is missing from the training split.")
    if missing:
        strata, groups = _strata(source, pool, rng), source.groups
        purpose = f"to set some aside for {' and '.join(missing)}"
        _require(source, [len(stratum) for stratum in strata], len(missing) + 1, purpose, _unit(source))
        for at, part in enumerate(missing):
            sizes = [max(1, round(HELD_OUT * len(stratum))) for stratum in strata]
            taken = [stratum[at * size : (at + 1) * size] for stratum, size in zip(strata, sizes, strict=True)]
            rows[part] = pool[np.isin(groups[pool], np.concatenate(taken))]
            pool = np.setdiff1d(pool, rows[part])
    train = pool
    if shots is not None:
        by_class = [pool[source.labels[pool] == label] for label in range(len(source.classes))]
        unit = "training exams" if source.exams else "training images"
        _require(source, [len(members) for members in by_class], shots, f"for {shots} shots", unit)
        train = np.sort(np.concatenate([rng.choice(members, shots, replace=False) for members in by_class]))
    return Split(train, rows["validation"], rows["test"], np.setdiff1d(pool, train))


def make_folds(source: Source, folds: int, seed: int, shots: int | None = None) -> list[Split]:
    """Each patient is tested in exactly one fold. Validation comes out of each fold's training part."""
    if np.isin(source.parts, ("validation", "test")).any():
        raise InputError(f"{source.origin}: already has validation or test rows. Remove its splits, or drop --folds.")
    strata = _strata(source, np.arange(len(source.ids)), np.random.default_rng([seed, 2]))
    _require(source, [len(stratum) for stratum in strata], folds, f"for {folds} folds", _unit(source))
    dealt, groups = np.concatenate(strata), source.groups
    return [make_split(source, seed, shots, np.flatnonzero(np.isin(groups, dealt[k::folds]))) for k in range(folds)]
