"""Users' names as they are shown: on one line, short, and still different from each other."""

import collections
import itertools
import re
import unicodedata
from collections.abc import Sequence

WIDTH = 24  # in Latin letters
_UNSHOWN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\ud800-\udfff\ufffe\uffff]")


def visible(name: object) -> str:
    """Control characters and undecodable bytes become escapes."""
    return _UNSHOWN.sub(lambda match: ascii(match[0])[1:-1], str(name))


def _letter_width(letter: str) -> int:
    return 0 if unicodedata.combining(letter) else 2 if unicodedata.east_asian_width(letter) in "WF" else 1


def width(text: str) -> int:
    return sum(map(_letter_width, text))


def _head(text: str, room: int) -> str:
    return text[: sum(used <= room for used in itertools.accumulate(map(_letter_width, text)))]


def shortened(name: str) -> str:
    """The middle goes, as names most often differ at one end."""
    name = visible(name)
    if width(name) <= WIDTH:
        return name
    return f"{_head(name, WIDTH // 2 - 1)}…{_head(name[::-1], WIDTH // 2)[::-1]}"


def short_names(names: Sequence[str]) -> list[str]:
    """Names that would become the same are shown from where they differ, or at last with their number."""
    short, alike = list(map(shortened, names)), collections.defaultdict(list)
    for at, name in enumerate(short):
        alike[name].append(at)
    for places in alike.values():
        if len(places) > 1:
            letters = zip(*(names[at] for at in places), strict=False)
            shared = len(list(itertools.takewhile(lambda column: len(set(column)) == 1, letters)))
            start = max(0, shared - 4)
            for at in places:
                short[at] = shortened("…" * bool(start) + names[at][start:])
    counts = collections.Counter(short)
    return [name if counts[name] == 1 else f"{name} ({at})" for at, name in enumerate(short, 1)]
