"""The rows under the header of a CSV or xlsx table, as text."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...errors import InputError, blame
from ..names import canonical, listed

MAX_ROWS = 200_000
MAX_BYTES = 100 << 20
_TITLE_ROWS = 50
Row = tuple[int, dict[str, str]]  # the line as a spreadsheet numbers it, and its cells by column


def read_rows(path: Path, columns: Mapping[str, str], required: Sequence[str]) -> list[Row]:
    """`columns` maps each accepted heading, in lower case without separators, to the name of its column."""
    with blame(path, "cannot be read as a table"):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is larger than the limit of {MAX_BYTES >> 20} MB.")
        is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
        tables, closest = [], set[str]()
        for lines in _sheets(path) if is_workbook else _separated(path):
            numbered = enumerate(lines, 1)
            for _, cells in itertools.islice(numbered, _TITLE_ROWS):
                header = _headings(cells, columns)
                closest = max(closest, set(header), key=lambda found: len(found & set(required)))
                if set(required) <= set(header):
                    tables.append(_body(path, header, numbered, columns))
                    break
    if not tables:
        missing = listed(name for name in required if name not in closest)
        raise InputError(f"{path}: no header row has the columns {', '.join(required)}; missing: {missing}.")
    if len(tables) > 1:
        raise InputError(f"{path}: several sheets have these columns. Keep the table on one sheet.")
    return tables[0]


def _headings(cells: Sequence[str], columns: Mapping[str, str]) -> list[str]:
    return [columns.get(re.sub(r"[\W_]", "", canonical(cell)), "") for cell in cells]


def _body(
    path: Path, header: list[str], lines: Iterable[tuple[int, list[str]]], columns: Mapping[str, str]
) -> list[Row]:
    if twice := {name for name in header if name and header.count(name) > 1}:
        raise InputError(f"{path}: has more than one column for {listed(sorted(twice))}.")
    rows: list[Row] = []
    for line, cells in lines:
        if line > 10 * MAX_ROWS or len(rows) == MAX_ROWS:
            raise InputError(f"{path}: has more than the limit of {MAX_ROWS:,} rows.")
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{path}: line {line} has more cells than the header. Put quotes round text with commas.")
        row = {name: cell.strip() for name, cell in itertools.zip_longest(header, cells, fillvalue="") if name}
        if any(row.values()) and _headings(cells, columns) != header:
            rows.append((line, row))
    return rows


def _separated(path: Path) -> list[Iterable[list[str]]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.") from None
    return [csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True) for separator in ",;\t|"]


def _sheets(path: Path) -> list[Iterable[list[str]]]:
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs store a wrong size
    return [([_as_shown(cell) for cell in row] for row in sheet.iter_rows()) for sheet in book.worksheets]


def _as_shown(cell: Any) -> str:
    """A whole number keeps the leading zeros of its cell format, so the id 007 stays 007."""
    if type(cell.value) in (int, float) and cell.value == int(cell.value):
        return str(int(cell.value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    return "" if cell.value is None else str(cell.value)
