"""`prepare`: writing a folder of prepared exams."""

import dataclasses
import io
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...progress import track
from ...specs import Columns
from ...storage import check_output, output_folder, read_json, write_json
from ..identity import marks_as_json
from ..readers.sheets import read_sheet
from ..samples import check
from ..summary import announce, describe
from .contact_sheet import EXAMS_PER_SHEET, exam_strip, save_sheet, sheet_name
from .exams import manifest_listing, pack_views, reduce_exams
from .layouts import Composer
from .prepared import FORMAT_VERSION, SUMMARY
from .ssda import SSDA

_TEXTS = [(name, pa.string()) for name in ("patient", "exam", "split")]
_EXAMS = pa.schema(
    [
        *_TEXTS,
        ("label", pa.string()),
        *((name, pa.string()) for name in ("key", "marks", "others")),
        ("views", pa.binary()),
    ]
)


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


def _earlier_sheets(out: Path) -> list[str]:
    """The contact sheets that the last call wrote, which no other file is taken for."""
    exams = read_json(out / SUMMARY).get("exams", 0) if (out / SUMMARY).exists() else 0
    return [sheet_name(page) for page in range(-(-exams // EXAMS_PER_SHEET))]


def prepare(
    manifest: str | os.PathLike[str],
    out: str | os.PathLike[str],
    ssda: str = "VIS",
    overwrite: bool = False,
    label_column: str | None = None,
    group_column: str | None = None,
    **layout: Any,
) -> dict[str, Any]:
    """Decode a manifest's clips once, into the folder `out`, and return what its prepared.json says.

    `layout` are the options of `SSDA`: layout, roi, floor and size.
    """
    transform, out, columns = SSDA(ssda, **layout), Path(out), Columns(label=label_column, group=group_column)
    check_output(out, SUMMARY, overwrite)
    samples = check(manifest_listing(read_sheet(Path(manifest), columns, ["patient", "label"]), True), columns)
    announce(samples.origin, describe(samples), samples.left_out)
    exams, classes, labels = list(samples.listing.read(samples.rows)), samples.classes, samples.labels
    with output_folder(out, SUMMARY, overwrite, stale=_earlier_sheets(out)) as stage:
        strips, count = [], 0
        options = {"compression": "lz4", "use_dictionary": False, "write_statistics": False}
        with (
            pq.ParquetWriter(stage / "exams.parquet", _EXAMS, **options) as exam_file,
            pq.ParquetWriter(stage / "images.parquet", _image_schema(classes), **options) as image_file,
        ):
            reduced = track(reduce_exams(exams, transform.layout), "Preparing", total=len(exams), unit="exam")
            for at, (exam, views) in enumerate(reduced):
                frames = [view.frames for view in views]
                record = vars(exam) | {"key": samples.looks[at].key, "views": pack_views(views)}
                record |= {
                    "marks": json.dumps(marks_as_json(samples.looks[at].marks)),
                    "others": json.dumps(exam.others),
                }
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
                    save_sheet(strips, stage / sheet_name(at // EXAMS_PER_SHEET))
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
        write_json(stage / SUMMARY, summary)
    return summary
