"""The cells under the header of a CSV or xlsx table, as text."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import InputError, blame
from ...specs import Columns
from ..columns import candidates, find_roles, heading

SHEET_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
MAX_ROWS = 200_000
MAX_BYTES = 100 << 20
_TITLE_ROWS = 50
_SHOWN = 100  # problems
_END = "\ue000"  # a last line, which an open quote swallows
Lines = Iterator[tuple[int, list[str]]]  # cells, with their line as a spreadsheet numbers it


@dataclass(frozen=True, eq=False)
class Sheet:
    path: Path
    lines: list[int]
    table: dict[str, list[str]]  # by the user's heading
    roles: dict[str, str]  # role -> heading

    def refuse(self, problems: Sequence[str]) -> None:
        """Raise one error that lists all the problems, if there are any."""
        if problems:
            more = [f"and {len(problems) - _SHOWN} more"] if len(problems) > _SHOWN else []
            title = f"{self.path}: {len(problems)} problem{'s' * (len(problems) > 1)}:"
            raise InputError("\n  ".join([title, *problems[:_SHOWN], *more]))


def read_sheet(path: Path, columns: Columns, required: Sequence[str]) -> Sheet:
    """The header is the row, on any worksheet or under any separator, that has the most columns with a role."""

    def fit(cells: list[str]) -> tuple[int, int, bool]:
        found = candidates(cells, columns)
        return len(found.keys() & {"image", *required}), len(found), sum(map(bool, cells)) > 1

    with blame(path, "cannot be read as a table"):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is larger than the limit of {MAX_BYTES >> 20} MB.")
        is_workbook, readings = path.suffix.lower() in (".xlsx", ".xlsm"), []
        for separator, lines in _worksheets(path) if is_workbook else _separated(path):
            if top := list(itertools.islice(lines, _TITLE_ROWS)):
                at = max(range(len(top)), key=lambda at: fit(top[at][1]))
                readings.append((top[at][1], itertools.chain(top[at + 1 :], lines), separator))
        if not readings:
            raise InputError(f"{path}: is empty.")
        header, lines, separator = max(readings, key=lambda reading: fit(reading[0]))
        header = [cell.strip() for cell in header]
        roles = find_roles(header, columns, ["image", *required], path)
        if is_workbook and sum(fit(other)[0] == fit(header)[0] for other, *_ in readings) > 1:
            raise InputError(f"{path}: several sheets have these columns. Keep the table on one sheet.")
        rows = dict(_body(path, header, lines, separator))
    if not rows:
        raise InputError(f"{path}: has no rows under its header.")
    names = {at: f"{name} ({at + 1})" if name in header[:at] else name for at, name in enumerate(header) if name}
    return Sheet(path, list(rows), {name: [row[at] for row in rows.values()] for at, name in names.items()}, roles)


def _body(path: Path, header: list[str], lines: Iterable[tuple[int, list[str]]], separator: str) -> Lines:
    headings, count = list(map(heading, header)), 0
    for line, cells in lines:
        if cells == [_END]:
            return
        if line > 10 * MAX_ROWS or count == MAX_ROWS:
            raise InputError(f"{path}: has more than the limit of {MAX_ROWS:,} rows.")
        if separator and any(_holds_rows(cell, separator, len(header)) for cell in cells if "\n" in cell):
            raise InputError(f"{path}: line {line} opens a quote that swallows the rows after it. Close or remove it.")
        cells = [cell.strip() for cell in cells]
        if any(cells[len(header) :]):
            raise InputError(f"{path}: line {line} has more cells than the header. Put quotes round text with commas.")
        cells = (cells + [""] * len(header))[: len(header)]
        if any(cells) and not all(heading(cell) == word for cell, word in zip(cells, headings, strict=True)):
            count += 1
            yield line, cells


def _holds_rows(cell: str, separator: str, width: int) -> bool:
    """Whether a cell of several lines is a run of rows. In prose, a space follows each comma."""
    bare = cell.count(separator) - cell.count(f"{separator} ")
    return _END in cell or bare >= max(width - 1, 1) or 0 < cell.count(separator) == (width - 1) * cell.count("\n")


def _separated(path: Path) -> Iterator[tuple[str, Lines]]:
    try:
        text = f"{path.read_text(encoding='utf-8-sig')}\n{_END}"
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.") from None
    for separator in ",;\t|" if text.strip(f" \n{_END}") else "":
        yield separator, enumerate(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), 1)


def _worksheets(path: Path) -> Iterator[tuple[str, Lines]]:
    import openpyxl

    for sheet in openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()  # some programs store a wrong size
        yield "", enumerate(([_as_shown(cell) for cell in row] for row in sheet.iter_rows()), 1)


def _as_shown(cell: Any) -> str:
    """A whole number keeps the leading zeros of its cell format, so the id 007 stays 007."""
    if type(cell.value) in (int, float) and cell.value == int(cell.value):
        return str(int(cell.value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    return "" if cell.value is None else str(cell.value)
