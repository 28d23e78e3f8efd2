"""Writing and reading a folder of prepared exams."""

import dataclasses
import functools
import io
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import InputError, blame
from ...progress import track
from ...specs import Layout
from ...storage import check_format, output_folder, read_json, write_json
from ..names import encode_labels
from ..readers.tables import parquet_cells
from ..samples import Source
from .contact_sheet import EXAMS_PER_SHEET, exam_strip, save_sheet
from .exams import exam_keys, exam_source, pack_views, reduce_exams
from .layouts import Composer
from .manifest import Exam, read_manifest
from .ssda import SSDA

FORMAT_VERSION = 1
_TEXTS = [(name, pa.string()) for name in ("patient", "exam", "split")]
_EXAMS = pa.schema([*_TEXTS, ("label", pa.string()), ("key", pa.string()), ("views", pa.binary())])


def _image_schema(classes: Sequence[str]) -> pa.Schema:
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": list(classes)}}
    image = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    fields = [
        ("image", image),
        ("label", pa.int64()),
        *_TEXTS,
        ("order", pa.list_(pa.int64())),
        ("seed", pa.int64()),
    ]
    return pa.schema(fields, {"huggingface": json.dumps({"info": {"features": features}})})


def _encoded(image: Any) -> dict[str, bytes]:
    image.save(buffer := io.BytesIO(), image.format)
    return {"bytes": buffer.getvalue()}


def prepare(
    manifest: str | os.PathLike[str],
    out: str | os.PathLike[str],
    ssda: str = "VIS",
    overwrite: bool = False,
    **layout: Any,
) -> dict[str, Any]:
    """Decode a manifest's clips once, into the folder `out`, and return what its prepared.json says.

    `layout` are the options of `SSDA`: layout, roi, floor and size.
    """
    transform, exams = SSDA(ssda, **layout), read_manifest(Path(manifest))
    classes, labels = encode_labels([exam.label for exam in exams])
    with output_folder(Path(out), "prepared.json", overwrite, stale="contact_sheet*.jpg") as stage:
        keys, strips, count = exam_keys(exams), [], 0
        options = {"compression": "lz4", "use_dictionary": False, "write_statistics": False}
        with (
            pq.ParquetWriter(stage / "exams.parquet", _EXAMS, **options) as exam_file,
            pq.ParquetWriter(stage / "images.parquet", _image_schema(classes), **options) as image_file,
        ):
            reduced = track(reduce_exams(exams, transform.layout), "Preparing", total=len(exams), unit="exam")
            for at, (exam, views) in enumerate(reduced):
                frames = [view.frames for view in views]
                record = vars(exam) | {"key": keys[at], "views": pack_views(views)}
                exam_file.write_table(pa.Table.from_pylist([record], _EXAMS))
                rows = [
                    row | {"image": _encoded(row["image"]), "label": labels[at]}
                    for row in transform.images(exam, frames)
                ]
                image_file.write_table(pa.Table.from_pylist(rows, image_file.schema))
                count += len(rows)
                plain = Composer(frames, transform.layout).image(range(len(views)))
                strips.append(exam_strip(f"{exam.id}: {exam.label}", plain, views))
                if len(strips) == EXAMS_PER_SHEET or at == len(exams) - 1:
                    save_sheet(strips, stage, at // EXAMS_PER_SHEET)
                    strips = []
        summary = {
            "format_version": FORMAT_VERSION,
            "layout": dataclasses.asdict(transform.layout),
            "ssda": transform.regime.name,
            "classes": list(classes),
            "patients": len({exam.patient for exam in exams}),
            "exams": len(exams),
            "images": count,
        }
        write_json(stage / "prepared.json", summary)
    return summary


def prepared_source(folder: Path) -> Source:
    summary = check_format(read_json(folder / "prepared.json"), FORMAT_VERSION, folder / "prepared.json")
    table = folder / "exams.parquet"
    with blame(folder, "is not a whole folder of prepared exams"):
        layout, count = Layout(**summary["layout"]), summary["exams"]
        rows = pq.read_table(table, columns=_EXAMS.names[:-1]).to_pylist()
    if len(rows) != count:
        raise InputError(f"{table}: has {len(rows)} exams, but {count} were prepared.")
    keys = [row.pop("key") for row in rows]
    read = functools.partial(parquet_cells, table, "views")
    source = exam_source(folder, [Exam(paths=(), **row) for row in rows], keys, read, layout)
    return dataclasses.replace(source, ssda=None if summary["ssda"] == "vis" else summary["ssda"])
