"""Which samples went into a model, so that no later score counts them as unseen."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..data.samples import Source
from ..errors import InputError
from ..storage import check_format, read_json, write_json

FORMAT_VERSION = 1
SEEN = "seen.json"


def keys_of(source: Source, rows: np.ndarray) -> set[str]:
    return {source.keys[row] for row in rows}


def save_seen(folder: Path, trained: Iterable[str], reserved: Iterable[str]) -> None:
    """`reserved` samples were not trained on, but are no test data either: validation, and few-shot leftovers."""
    write_json(
        folder / SEEN,
        {"format_version": FORMAT_VERSION, "trained": sorted(trained), "reserved": sorted(reserved)},
    )


def read_seen(folder: Path | str | None, *groups: str) -> set[str]:
    if not isinstance(folder, Path) or not (folder / SEEN).exists():
        return set()
    stored = check_format(read_json(folder / SEEN), FORMAT_VERSION, folder / SEEN)
    return {key for group in groups for key in stored[group]}


def among(source: Source, keys: set[str]) -> np.ndarray:
    """For each row: whether it, or another sample of its patient, is one of `keys`."""
    groups = source.groups
    return np.isin(groups, groups[np.array([key in keys for key in source.keys])])


def refuse_leak(model: Path | str, source: Source, held_out: np.ndarray) -> None:
    """Data with splits of its own is taken as published; splits that we drew must not undo an earlier one."""
    drawn = held_out[~np.isin(source.parts[held_out], ("validation", "test"))]
    if count := int(among(source, read_seen(model, "trained"))[drawn].sum()):
        raise InputError(
            f"{model}: was trained on {count} of the samples that this run holds out of {source.origin}. "
            "Use the same --seed as that run and no --folds, or give the data fixed splits."
        )
