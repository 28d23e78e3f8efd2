"""Names as people type them: classes, splits and files."""

import collections
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from ..errors import InputError

MAX_CLASSES = 1000
PARTS = ("train", "validation", "test")
_PART_NAMES = {
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "dev": "validation",
    "testing": "test",
}
_POSITIVE = {
    "malignant",
    "abnormal",
    "positive",
    "pos",
    "yes",
    "true",
    "1",
    "cancer",
    "tumor",
    "tumour",
    "disease",
}
_NEGATIVE = {"normal", "benign", "negative", "neg", "healthy", "control", "no", "non", "not", "false", "0"}


def canonical(name: str) -> str:
    """Equal for names that differ only in letter case, spacing, or how accents and wide characters are encoded."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def natural(name: str) -> list[str | int]:
    """A sort key that puts `2` before `10`."""
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"(\d+)", canonical(name)))]


def part_named(name: str) -> str | None:
    """The split that a folder, file or cell names, if any."""
    name = canonical(name)
    return name if name in PARTS else _PART_NAMES.get(name)


def spellings(names: Iterable[str]) -> dict[str, str]:
    """The commonest spelling of each canonical name."""
    chosen: dict[str, str] = {}
    for name, _ in collections.Counter(names).most_common():
        chosen.setdefault(canonical(name), unicodedata.normalize("NFC", name).strip())
    return chosen


def encode_labels(names: Sequence[str]) -> tuple[tuple[str, ...], np.ndarray]:
    """The classes in natural order, and each name's index among them."""
    classes = tuple(sorted(spellings(names).values(), key=natural))
    index = {canonical(name): at for at, name in enumerate(classes)}
    return classes, np.array([index[canonical(name)] for name in names], np.int64)


def match_classes(names: Sequence[str], classes: Sequence[str], origin: object) -> np.ndarray:
    """Where each of `names` stands among `classes`."""
    index = {canonical(name): at for at, name in enumerate(classes)}
    if unknown := [name for name in names if canonical(name) not in index]:
        raise InputError(f"{origin}: the class {listed(unknown)} is not among {listed(classes)}.")
    return np.array([index[canonical(name)] for name in names], np.int64)


def choose_positive(classes: Sequence[str], wanted: str | None = None) -> str | None:
    """Of two classes: the one asked for, else the one whose name reads as a finding, else the second."""
    if len(classes) != 2:
        if wanted is not None:
            raise InputError(f"a positive class needs two classes, and there are {len(classes)}.")
        return None
    if wanted is not None:
        return classes[match_classes([wanted], classes, "positive class")[0]]

    def finding(name: str) -> int:
        words = set(re.findall(r"[^\W_]+", canonical(name)))
        return -1 if words & _NEGATIVE else int(bool(words & _POSITIVE))

    return classes[0] if finding(classes[0]) > finding(classes[1]) else classes[1]


def listed(names: Iterable[object], most: int = 10) -> str:
    quoted = [repr(str(name)) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")
