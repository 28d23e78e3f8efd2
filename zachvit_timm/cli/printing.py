"""Scores as the commands print them."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..scoring import tables
from ..scoring.names import visible, width

_MOST_LISTED = 20  # classes


def print_table(rows: Sequence[Sequence[str]]) -> None:
    rows = [list(map(visible, row)) for row in rows]
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell + " " * (room - width(cell)) for cell, room in zip(row, widths, strict=True))
        print(" ", "  ".join(cells).rstrip())


def print_scores(scores: Mapping[str, Any], positive_class: str | None, title: str = "Test") -> None:
    positive = f", positive class {visible(positive_class)}" if positive_class else ""
    print(f"{title} scores on {tables.counted(scores)}{positive} (95% intervals):")
    print_table([[name, tables.with_interval(scores, name)] for name in scores["intervals"]])
    classes = scores.get("per_class", {})
    if positive_class is None and 0 < len(classes) <= _MOST_LISTED:
        print("By class:")
        print_table(tables.listing("class", classes, ["recall", "precision", "f1"]))
    if positive_class is None and len(classes) == 2:
        print(tables.NO_POSITIVE)


def print_subgroups(subgroups: Mapping[str, Mapping[str, Mapping[str, Any]]], positive_class: str | None) -> None:
    for column, parts in subgroups.items():
        print(f"By {visible(column)}:")
        print_table(tables.listing(column, parts, tables.main_scores(positive_class)))
