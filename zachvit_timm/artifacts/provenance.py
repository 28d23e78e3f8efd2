"""Which samples went into a model, so that no later score counts them as unseen."""

import functools
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..data.identity import Mark, copies, flattened, marks_as_json, marks_from_json
from ..data.samples import Samples
from ..errors import blame
from ..storage import check_format, read_json, write_json

FORMAT_VERSION = 2
SEEN = "seen.json"


@dataclass(frozen=True)
class Seen:
    trained: frozenset[Mark] = frozenset()
    reserved: frozenset[Mark] = frozenset()  # no test data either: validation, and few-shot leftovers
    by_name: bool = False  # some keys are of version 1, which knew a sample by its file's name or its row

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(self.trained | other.trained, self.reserved | other.reserved, self.by_name or other.by_name)

    def among(self, samples: Samples, reserved: bool) -> np.ndarray:
        """For each row: whether it, or another of its group, was trained on or, if asked, `reserved`."""
        known = sorted(
            self.trained | self.reserved if reserved else self.trained, key=lambda mark: (mark.key, mark.side)
        )
        used = np.zeros(len(samples), bool)
        if known:
            owners, marks = flattened(samples.looks)
            used[owners[copies(marks, known)[:, 0]]] = True
        if self.by_name and (old_keys := samples.listing.old_keys()):
            keys = {mark.key for mark in known}
            used |= np.array([old_keys[row] in keys for row in samples.rows])
        return np.isin(samples.groups, samples.groups[used])


def marks_of(samples: Samples, rows: Iterable[int]) -> frozenset[Mark]:
    return frozenset(mark for row in rows for mark in samples.looks[row].marks)


def save_seen(folder: Path, seen: Seen) -> None:
    groups = {"trained": seen.trained, "reserved": seen.reserved - seen.trained}
    stored = {name: sorted(marks_as_json(marks)) for name, marks in groups.items()}
    write_json(folder / SEEN, {"format_version": FORMAT_VERSION, "by_name": seen.by_name, **stored})


def _read(path: Path) -> Seen:
    stored = check_format(read_json(path), FORMAT_VERSION, path)
    with blame(path, "is damaged"):
        trained, reserved = (frozenset(marks_from_json(stored[name])) for name in ("trained", "reserved"))
        return Seen(trained, reserved, stored["format_version"] == 1 or stored["by_name"])


def read_seen(*models: Path | str | None) -> Seen:
    """What these models have seen between them. Only a folder can tell."""
    paths = [model / SEEN for model in models if isinstance(model, Path) and (model / SEEN).exists()]
    return functools.reduce(operator.or_, map(_read, paths), Seen())
