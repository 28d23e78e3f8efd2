"""Reading a folder of prepared exams."""

import dataclasses
import functools
import json
from pathlib import Path

import pyarrow.parquet as pq

from ...errors import InputError, blame
from ...specs import Layout
from ...storage import check_format, read_json
from ..identity import Look, Mark, marks_from_json
from ..readers.listing import Listing
from ..readers.tables import parquet_cells
from .exams import exam_listing
from .manifest import Exam

FORMAT_VERSION = 2
SUMMARY = "prepared.json"


def prepared_listing(folder: Path) -> Listing:
    summary = check_format(read_json(folder / SUMMARY), FORMAT_VERSION, folder / SUMMARY)
    table, exams, looks = folder / "exams.parquet", [], []
    with blame(folder, "is not a whole folder of prepared exams"):
        layout, count = Layout(**summary["layout"]), summary["exams"]
        for row in pq.read_table(table, columns=pq.read_schema(table).names[:-1]).to_pylist():
            key, marks = row.pop("key"), row.pop("marks", None)  # version 1 has no marks and no other columns
            looks.append(Look(key, marks_from_json(json.loads(marks)) if marks else [Mark(key)]))
            exams.append(Exam(paths=(), **row | {"others": json.loads(row.get("others", "{}"))}))
    if not exams or len(exams) != count:
        raise InputError(f"{table}: has {len(exams)} exams, but {count} were prepared.")
    read = functools.partial(parquet_cells, table, "views")
    listing = exam_listing(folder, exams, read, lambda rows: (looks[row] for row in rows))
    return dataclasses.replace(listing, layout=layout, ssda=None if summary["ssda"] == "vis" else summary["ssda"])
