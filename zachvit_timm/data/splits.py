"""Seeded, stratified splits that keep each group in one place. They follow content, not the order of rows."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from .columns import categories
from .dealing import deal
from .names import canonical, natural
from .samples import Samples

_SHARES = 7  # validation, and test, are a seventh of the data where it does not give them
_SHOT_SHARES = 5
_NONE = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Split:
    """Rows of a table, in the order of their content keys."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    spare: np.ndarray  # training data that a few-shot draw left over
    repeats: int = 0  # rows that share a group with a later split, in the order train, validation, test
    name: str = ""  # of a fold


def _by_content(samples: Samples) -> np.ndarray:
    return np.lexsort((samples.groups, samples.keys))


def _too_few(samples: Samples, rows: np.ndarray, needed: int, purpose: str) -> InputError:
    counts = [len(np.unique(samples.groups[rows][samples.labels[rows] == k])) for k in range(len(samples.classes))]
    unit = f"groups of {' and '.join(samples.grouping)}" if samples.grouping else "images"
    hint = " If its subfolders are not videos or patients, pass --group-column none."
    return InputError(
        f"{samples.origin}: class {samples.classes[int(np.argmin(counts))]!r} has too few {unit} {purpose}: "
        f"{min(counts)} of {max(needed, min(counts) + 1)}.{hint * ('subfolders' in unit)}"
    )


def _dealt(samples: Samples, rows: np.ndarray, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """`rows` as `count` stratified shares of whole groups, in a random order; none if there are too few."""
    labels = np.argsort(np.argsort(list(map(canonical, samples.classes))))[samples.labels[rows]]
    if count > min(np.bincount(labels).max(), len(np.unique(samples.groups[rows]))):
        return []
    homes = deal(labels, samples.groups[rows], count, int(rng.integers(2**32)))
    return [rows[homes == at] for at in rng.permutation(count)]


def _has_every_class(samples: Samples, rows: np.ndarray) -> bool:
    return len(np.unique(samples.labels[rows])) == len(samples.classes)


def _set_aside(
    samples: Samples, pool: np.ndarray, parts: list[str], rng: np.random.Generator, shares: int = _SHARES
) -> list[np.ndarray]:
    """A share of `pool` for each part. Shares grow until they, and what remains, have every class."""
    for count in range(shares, len(parts), -1):
        taken = [share for share in _dealt(samples, pool, count, rng) if _has_every_class(samples, share)][: len(parts)]
        if len(taken) == len(parts) and _has_every_class(samples, np.setdiff1d(pool, np.concatenate(taken))):
            return taken
    raise _too_few(samples, pool, len(parts) + 1, f"to set some aside for {' and '.join(parts)}")


def _shots(samples: Samples, pool: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
    shuffled, drawn = rng.permutation(pool), []
    for label, name in enumerate(samples.classes):
        drawn.append(shuffled[samples.labels[shuffled] == label][:shots])
        if len(drawn[-1]) < shots:
            unit = "exams" if samples.exams else "images"
            raise InputError(
                f"{samples.origin}: class {name!r} has too few training {unit} for {shots} shots: "
                f"{len(drawn[-1])} of {shots}."
            )
    return pool[np.isin(pool, np.concatenate(drawn))]


def make_split(
    samples: Samples, seed: int, shots: int | None = None, test: np.ndarray | None = None, keep_repeats: bool = False
) -> Split:
    """Keep the splits that the data gives, and take any missing one out of its training part.

    `test` replaces the test split, and may be empty. Rows that share a group with a later split are left out,
    unless `keep_repeats`.
    """
    if len(samples.classes) < 2:
        raise InputError(f"{samples.origin}: has only the class {samples.classes[0]!r}; training needs two or more.")
    rng, order = np.random.default_rng([seed, 1]), _by_content(samples)
    places = np.select([samples.parts == "test", samples.parts == "validation"], [2, 1], 0)
    places[_NONE if test is None else test] = 2
    latest = np.zeros(samples.groups.max() + 1, np.int64)
    np.maximum.at(latest, samples.groups, places)
    repeated = places < latest[samples.groups]
    order = order if keep_repeats else order[~repeated[order]]
    pool, *given = (order[places[order] == place] for place in range(3))
    held = dict(zip(("validation", "test"), given, strict=True))
    for label in np.setdiff1d(np.arange(len(samples.classes)), samples.labels[pool]):
        cause = ", once the rows that repeat validation or test data are left out" * bool(repeated.any())
        raise InputError(
            f"{samples.origin}: class {samples.classes[label]!r} is missing from the training split{cause}."
        )
    if missing := [part for part, rows in held.items() if not len(rows) and (part != "test" or test is None)]:
        held |= zip(missing, _set_aside(samples, pool, missing, rng), strict=True)
        pool = pool[~np.isin(pool, np.concatenate(list(held.values())))]
    train = pool if shots is None else _shots(samples, pool, shots, rng)
    return Split(train, held["validation"], held["test"], pool[~np.isin(pool, train)], int(repeated.sum()))


def within_shots(samples: Samples, split: Split, seed: int) -> Split:
    """Validation becomes a share of the few-shot draw, so that the run uses no label beyond it."""
    [validation] = _set_aside(samples, split.train, ["validation"], np.random.default_rng([seed, 6]), _SHOT_SHARES)
    return dataclasses.replace(split, train=split.train[~np.isin(split.train, validation)], validation=validation)


def _folds(samples: Samples, tests: dict[str, np.ndarray], seed: int, shots: int | None) -> list[Split]:
    return [dataclasses.replace(make_split(samples, seed, shots, test), name=name) for name, test in tests.items()]


def _refuse_given(samples: Samples, option: str) -> None:
    if np.isin(samples.parts, ("validation", "test")).any():
        raise InputError(f"{samples.origin}: already has validation or test rows. Remove its splits, or drop {option}.")


def make_folds(samples: Samples, folds: int, seed: int, shots: int | None = None) -> list[Split]:
    """Each group is tested in exactly one fold. Validation comes out of each fold's training part."""
    _refuse_given(samples, "--folds")
    rows = _by_content(samples)
    tests = _dealt(samples, rows, folds, np.random.default_rng([seed, 2]))
    homes = np.unique(np.stack([samples.labels, samples.groups]), axis=1)[0]
    if not tests or not all(map(len, tests)) or np.bincount(homes).min() < folds:
        raise _too_few(samples, rows, folds, f"for {folds} folds")
    return _folds(samples, {str(at): test for at, test in enumerate(tests, 1)}, seed, shots)


def folds_by(samples: Samples, column: str, seed: int, shots: int | None = None) -> list[Split]:
    """A fold for each value of a column, such as a site. A patient of two sites trains for neither."""
    _refuse_given(samples, "--folds-by")
    cells = np.array(categories(samples.columns[samples.column(column)].tolist()))
    if "" in cells:
        raise InputError(
            f"{samples.origin}: {samples.ids[int(np.argmax(cells == ''))]} has no {column}, which --folds-by needs."
        )
    if not 2 <= len(names := sorted(set(cells.tolist()), key=natural)) <= 1000:
        raise InputError(
            f"{samples.origin}: --folds-by needs 2 to 1,000 values of {column}, and there are {len(names):,}."
        )
    return _folds(samples, {name: np.flatnonzero(cells == name) for name in names}, seed, shots)
