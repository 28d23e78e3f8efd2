"""What every reader returns: rows as the data gives them, with nothing checked and nothing decoded."""

import collections
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...errors import InputError
from ...specs import Layout
from ..columns import part_named, role_cells, split_column
from ..identity import Look


@dataclass(frozen=True, eq=False)
class Listing:
    origin: str  # what the user typed, for messages
    ids: Sequence[str]
    read: Callable[[np.ndarray], Iterator[Any]]  # ascending rows -> paths, bytes, arrays or exams
    cells: Mapping[str, Sequence[str]]  # by role, "" where missing: label, split, patient, video
    others: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the user's other columns
    old_keys: Callable[[], Sequence[str]] = tuple  # what format version 1 called each row
    declared: Sequence[str] = ()  # the classes in the publisher's order
    left_out: Mapping[str, int] = field(default_factory=dict)  # what never became a row, by reason
    notes: Sequence[str] = ()
    credit: Mapping[str, str] = field(default_factory=dict)  # name, credit and licence of known public data
    exam_looks: Callable[[np.ndarray], Iterator[Look]] | None = None  # set if the rows are exams
    layout: Layout | None = None  # set if the exams were prepared, and so cannot take another
    ssda: str | None = None  # the regime they were prepared with


def table_cells(
    table: Mapping[str, Sequence[str]], roles: Mapping[str, str], part: str, origin: object
) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """A table's cells by role, and its other columns. `part` is the split that the table's own name gives."""
    used = {role: roles[role] for role in ("label", "patient", "video") if role in roles}
    used |= {"split": name} if (name := split_column(table, roles)) else {}
    cells = {role: role_cells(role, table[name]) for role, name in used.items()}
    if part:  # the Hub calls a lone table "train", whatever its rows say
        for cell in cells.get("split", ()) if part != "train" else ():
            if cell and part_named(cell) != part_named(part):
                raise InputError(f"{origin}: is named as the {part} split, but its split column says {cell!r}.")
        cells["split"] = [cell or part for cell in cells.get("split") or [""] * len(next(iter(table.values())))]
    hidden = {roles.get("image"), *(used.get(role) for role in ("label", "patient", "split"))}
    return cells, {name: list(column) for name, column in table.items() if name not in hidden}


def joined(origin: str, pieces: Sequence[Listing]) -> Listing:
    """Several listings as one. A column that some of them lack is empty there."""
    starts = np.cumsum([0, *(len(piece.ids) for piece in pieces)])

    def read(rows: np.ndarray) -> Iterator[Any]:
        for piece, (start, end) in zip(pieces, itertools.pairwise(starts), strict=True):
            yield from piece.read(rows[(rows >= start) & (rows < end)] - start)

    def stacked(tables: Sequence[Mapping[str, Sequence[str]]]) -> dict[str, list[str]]:
        return {
            name: [
                cell
                for table, piece in zip(tables, pieces, strict=True)
                for cell in table.get(name, [""] * len(piece.ids))
            ]
            for name in dict.fromkeys(itertools.chain(*tables))
        }

    return Listing(
        origin,
        [name for piece in pieces for name in piece.ids],
        read,
        stacked([piece.cells for piece in pieces]),
        stacked([piece.others for piece in pieces]),
        lambda: [key for piece in pieces for key in piece.old_keys()],
        next((piece.declared for piece in pieces if piece.declared), ()),
        sum((collections.Counter(piece.left_out) for piece in pieces), collections.Counter()),
        list(dict.fromkeys(note for piece in pieces for note in piece.notes)),
    )
