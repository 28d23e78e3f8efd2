"""Names as people type them: classes, patients and files."""

import collections
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from ..errors import InputError

MAX_CLASSES = 1000
_POSITIVE = {"malignant", "abnormal", "positive", "pos", "yes", "true"}
_NEGATIVE = {"normal", "benign", "negative", "neg", "healthy", "control", "no", "non", "not", "free", "false"}


def canonical(name: str) -> str:
    """Equal for names that differ only in letter case, spacing, or how accents and wide characters are encoded."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def natural(name: str) -> list[str | int]:
    """A sort key that puts `2` before `10`."""
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"(\d+)", canonical(name)))]


def file_text(name: str) -> str:
    """A file's name as text that can be stored. Bytes that are not UTF-8 are spelled out, as in `b\\xe9nin`."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def spellings(names: Iterable[str]) -> dict[str, str]:
    """The commonest spelling of each canonical name."""
    chosen: dict[str, str] = {}
    for name, _ in collections.Counter(names).most_common():
        chosen.setdefault(canonical(name), unicodedata.normalize("NFC", name).strip())
    return chosen


def unified(names: Sequence[str]) -> list[str]:
    """Each name in its commonest spelling."""
    chosen = spellings(names)
    return [chosen[canonical(name)] for name in names]


def encode_labels(names: Sequence[str], declared: Sequence[str] = ()) -> tuple[tuple[str, ...], np.ndarray]:
    """The classes, in the publisher's `declared` order or else a natural one, and each name's index among them."""
    places = {canonical(name): at for at, name in enumerate(declared)}
    classes = tuple(
        sorted(spellings(names).values(), key=lambda name: (places.get(canonical(name), -1), natural(name)))
    )
    index = {canonical(name): at for at, name in enumerate(classes)}
    return classes, np.array([index[canonical(name)] for name in names], np.int64)


def match_classes(names: Sequence[str], classes: Sequence[str], origin: object) -> np.ndarray:
    """Where each of `names` stands among `classes`."""
    index = {canonical(name): at for at, name in enumerate(classes)}
    if unknown := [name for name in names if canonical(name) not in index]:
        named = f"class {listed(unknown)} is" if len(unknown) == 1 else f"classes {listed(unknown)} are"
        raise InputError(f"{origin}: the {named} not among {listed(classes)}.")
    return np.array([index[canonical(name)] for name in names], np.int64)


def choose_positive(classes: Sequence[str], wanted: str | None = None) -> str | None:
    """Of two classes: the one asked for, else the one that is evident from the names, else None."""
    if len(classes) != 2:
        if wanted is not None:
            raise InputError(f"a positive class needs two classes, and there are {len(classes)}.")
        return None
    if wanted is not None:
        return classes[match_classes([wanted], classes, "positive class")[0]]

    def finding(name: str) -> int:
        words = set(re.findall(r"[^\W_]+", canonical(name)))
        return -1 if words & _NEGATIVE or name in ("0", "-1") else int(bool(words & _POSITIVE))

    return None if finding(classes[0]) == finding(classes[1]) else max(classes, key=finding)


def listed(names: Iterable[object], most: int = 10) -> str:
    quoted = [repr(str(name)) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")
