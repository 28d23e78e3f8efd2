"""The one table that every form of data becomes. It is checked here, once."""

import collections
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError
from ..specs import Columns, Preprocess
from ..storage import digest
from .columns import PARTS, heading, part_named, patient_id
from .identity import Look, copies, flattened, merged
from .media.scale import Scale, fit_scale
from .names import MAX_CLASSES, canonical, encode_labels, listed, unified
from .opening import list_rows
from .readers.listing import Listing
from .store import Store
from .survey import survey


@dataclass(frozen=True, eq=False)
class Samples:
    listing: Listing
    rows: np.ndarray  # of the listing
    classes: tuple[str, ...]
    labels: np.ndarray  # indices into `classes`
    parts: np.ndarray  # "train", "validation", "test", or "" where the data does not say
    looks: Sequence[Look]
    groups: np.ndarray  # patients, videos and copies, merged; numbered by content, so alike in every form
    grouping: Sequence[str]  # which of those there are
    patients: np.ndarray | None
    scale: Scale | None  # of images deeper than 8 bits
    left_out: Mapping[str, int]  # by reason
    kept: tuple[Preprocess, Store] | None = None  # pixels that were decoded on the way

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def origin(self) -> str:
        return self.listing.origin

    @property
    def exams(self) -> bool:
        return self.listing.exam_looks is not None

    @functools.cached_property
    def ids(self) -> list[str]:
        return [self.listing.ids[row] for row in self.rows]

    @functools.cached_property
    def keys(self) -> np.ndarray:
        return np.array([look.key for look in self.looks])

    @functools.cached_property
    def columns(self) -> dict[str, np.ndarray]:
        return {name: np.array(cells, object)[self.rows] for name, cells in self.listing.others.items()}

    @functools.cached_property
    def fingerprint(self) -> str:
        """Equal for the same content, labels, splits and groups, whatever the form, names and order."""
        names = [canonical(name) for name in self.classes]
        rows = zip(
            self.keys.tolist(), (names[k] for k in self.labels), self.parts.tolist(), self.groups.tolist(), strict=True
        )
        return digest(sorted(rows), self.patients is None)

    def training_rows(self, but: np.ndarray | None = None) -> np.ndarray:
        """By content, the rows whose group has no validation or test row, less those in the mask `but`."""
        held = np.isin(self.groups, self.groups[np.isin(self.parts, ("validation", "test"))])
        order = np.argsort(self.keys, kind="stable")
        return order[~(held if but is None else held | but)[order]]

    def column(self, name: str) -> str:
        """The user's own spelling of one of their other columns."""
        for own in self.columns:
            if heading(own) == heading(name):
                return own
        raise InputError(
            f"{self.origin}: has no column {name!r}. Its other columns are: {listed(self.columns) or 'none'}."
        )


def _usable_rows(listing: Listing, labelled: bool) -> tuple[np.ndarray, collections.Counter[str]]:
    """The rows that have what they need, and how many of the others there are for each reason."""
    blank = [""] * len(listing.ids)
    labels, parts, patients = (
        np.array(listing.cells.get(role, blank), object) for role in ("label", "split", "patient")
    )
    lacking = {"no patient id": (patients == "") & any(patients)} if labelled else {}
    if labelled:
        withheld = [part for part in set(parts) - {""} if set(labels[parts == part]) == {"-1"}]
        lacking = {"no label": (labels == "") | np.isin(parts, withheld)} | lacking
    usable, left_out = np.ones(len(blank), bool), collections.Counter(listing.left_out)
    for reason, rows in lacking.items():
        left_out[reason] += int((rows & usable).sum())
        usable &= ~rows
    if not usable.any():
        raise InputError(f"{listing.origin}: holds no {'labelled ' * bool(blank)}images.")
    return np.flatnonzero(usable), +left_out


def _parts(listing: Listing, rows: np.ndarray, labelled: bool) -> np.ndarray:
    typed = _cells(listing, "split", rows)
    parts = {name: part_named(name) or "" for name in set(typed)}
    for row, name in zip(rows, typed, strict=True) if labelled and any(typed) else ():
        if not parts[name]:
            problem = f"is in the split {name!r}, which is not" if name else "has no split, though other rows are in"
            raise InputError(f"{listing.origin}: {listing.ids[row]} {problem} train, validation or test.")
    return np.array([parts[name] for name in typed])


def _cells(listing: Listing, role: str, rows: np.ndarray) -> list[str]:
    column = listing.cells.get(role)
    return [column[row] for row in rows] if column else [""] * len(rows)


def _refuse_divided(origin: str, patients: Sequence[str], parts: np.ndarray) -> None:
    homes: dict[str, str] = {}
    for patient, part in zip(patients, parts.tolist(), strict=True):
        if patient and homes.setdefault(patient, part) != part:
            raise InputError(f"{origin}: patient {patient!r} is in both {homes[patient]} and {part}.")


def _header_patients(looks: Sequence[Look]) -> list[str]:
    """One id in every header is an anonymiser's, not a patient's."""
    found = unified([patient_id(look.patient) for look in looks])
    return found if len(set(found) - {""}) > 1 else [""] * len(found)


def _groups(looks: Sequence[Look], patients: Sequence[str], videos: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    owners, marks = flattened(looks)
    pairs = owners[copies(marks, marks)]
    groups = merged(len(looks), pairs, patients, videos)
    firsts = dict.fromkeys(groups[np.argsort([look.key for look in looks], kind="stable")].tolist())
    present = {
        "patients": any(patients),
        "videos or subfolders": any(videos),
        "copies": (pairs[:, 0] != pairs[:, 1]).any(),
    }
    return np.argsort(list(firsts))[groups], [kind for kind, found in present.items() if found]


def check(
    listing: Listing, columns: Columns, labelled: bool = True, keep: Preprocess | None = None, only: str | None = None
) -> Samples:
    """A listing as a table. `keep` is the form that its pixels will be wanted in.

    With `only`, data that has such a split is cut down to it before anything is decoded.
    """
    rows, left_out = _usable_rows(listing, labelled)
    parts = _parts(listing, rows, labelled)
    if labelled:
        _refuse_divided(listing.origin, unified(_cells(listing, "patient", rows)), parts)
    if only in PARTS and only in parts:
        rows, parts = rows[parts == only], parts[parts == only]
    classes, labels = encode_labels(_cells(listing, "label", rows) if labelled else [""] * len(rows), listing.declared)
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{listing.origin}: has {len(classes):,} classes; the limit is {MAX_CLASSES:,}.")
    looks, store = survey(listing, rows, keep)
    patients, videos = (unified(_cells(listing, role, rows)) for role in ("patient", "video"))
    if columns.ungrouped:
        videos = [""] * len(rows)
    elif not any(patients):
        patients = _header_patients(looks)
    groups, grouping = _groups(looks, patients, videos)
    return Samples(
        listing,
        rows,
        classes,
        labels,
        parts,
        looks,
        groups,
        grouping,
        np.array(patients) if all(patients) else None,
        fit_scale(look.range for look in looks if look.range),
        left_out,
        (keep, store) if keep and store else None,
    )


def open_samples(data: Any, columns: Columns = Columns(), labelled: bool = True, **options: Any) -> Samples:  # noqa: B008
    """The table of whatever `list_rows` takes. `options` are those of `check`."""
    return check(list_rows(data, columns, labelled), columns, labelled, **options)
