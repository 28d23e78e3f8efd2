"""A labelled data set whose pixels have not been read yet."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import InputError
from ..specs import Layout
from ..storage import digest
from .names import MAX_CLASSES


@dataclass(frozen=True, eq=False)
class Source:
    origin: str  # what the user typed, for messages
    classes: tuple[str, ...]
    ids: Sequence[str]
    labels: np.ndarray  # indices into `classes`
    parts: np.ndarray  # "train", "validation", "test", or "" where the data does not say
    keys: Sequence[str]  # equal where two sources hold the same sample
    read: Callable[[np.ndarray], Iterator[Any]]  # ascending indices -> paths, bytes, arrays or exams
    patients: np.ndarray | None = None
    exams: bool = False
    layout: Layout | None = None  # set if the exams were prepared, and so cannot take another
    ssda: str | None = None  # the regime they were prepared with
    credit: dict[str, str] = field(default_factory=dict)  # name, credit and licence of known public data

    def __post_init__(self) -> None:
        if not len(self.ids):
            raise InputError(f"{self.origin}: holds no images.")
        if len(self.classes) > MAX_CLASSES:
            raise InputError(f"{self.origin}: has {len(self.classes):,} classes; the limit is {MAX_CLASSES:,}.")
        if self.patients is not None:
            seen: dict[str, str] = {}
            for patient, part in zip(self.patients.tolist(), self.parts.tolist(), strict=True):
                if seen.setdefault(patient, part) != part:
                    raise InputError(f"{self.origin}: patient {patient!r} is in both {seen[patient]} and {part}.")

    @property
    def groups(self) -> np.ndarray:
        """One number per patient, or per sample if there are no patients."""
        if self.patients is None:
            return np.arange(len(self.ids))
        return np.unique(self.patients, return_inverse=True)[1]

    @property
    def fingerprint(self) -> str:
        patients = None if self.patients is None else self.patients.tolist()
        return digest(list(self.keys), self.classes, self.labels.tolist(), self.parts.tolist(), patients)
