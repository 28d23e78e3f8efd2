"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence


def escape(text: object) -> str:
    """An underscore between letters means nothing to Markdown, so names such as hzachvit_klein stay readable."""
    return re.sub(r"[\\`*\[\]<>|~$&#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(str(text).split()))


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [" | ".join(map(escape, row)) for row in (header, *rows)]
    return "\n".join(f"| {line} |" for line in (lines[0], " | ".join(["---"] * len(header)), *lines[1:]))
