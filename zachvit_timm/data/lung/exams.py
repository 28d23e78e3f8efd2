"""The exams of a manifest: as a `datasets.Dataset`, as a listing, and reduced to views."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ...extras import require
from ...specs import Layout, parse_region
from ...storage import digest, file_digest
from ..files import walk
from ..identity import Look, Mark, mark
from ..media.clips import ClipMemory, first_frame
from ..names import encode_labels
from ..parallel import in_threads
from ..readers.listing import Listing
from ..readers.sheets import Sheet
from .layouts import View, reduce_clip
from .manifest import Exam, read_manifest, sheet_exams

__all__ = ["Exam", "load_exams"]


def _clip_keys(exam: Exam) -> list[str]:
    return [digest([file_digest(file) for file in walk(Path(path))]) for path in exam.paths]


def _named_key(exam: Exam, clips: list[str]) -> str:
    """Changes with the exam's name, clips or regions. Format version 1 knew exams by it."""
    return digest(exam.id, clips, list(exam.regions))


def look_at_exam(exam: Exam) -> Look:
    """A clip is known by its bytes and, once it has been converted, by its first frame."""
    clips = _clip_keys(exam)
    marks = [mark(key, first_frame(Path(path)).image()) for key, path in zip(clips, exam.paths, strict=True)]
    return Look(digest(clips, list(exam.regions)), [*marks, Mark(_named_key(exam, clips))])


def load_exams(manifest: str | os.PathLike[str]) -> Any:
    """A `datasets.Dataset` with a row per exam. It holds paths; `SSDA` reads the clips."""
    datasets = require("datasets", "load_exams")

    def row(exam: Exam) -> dict[str, Any]:
        fields = {name: cell for name, cell in dataclasses.asdict(exam).items() if name != "others"}
        return fields | {"checksum": _named_key(exam, _clip_keys(exam))}  # so `datasets` sees a changed clip

    exams = read_manifest(Path(manifest), labelled=None)
    table = datasets.Dataset.from_list(list(in_threads(row, exams)))
    if not exams[0].label:
        return table.remove_columns("label")
    classes, labels = encode_labels([exam.label for exam in exams])
    return table.remove_columns("label").add_column("label", labels, feature=datasets.ClassLabel(names=list(classes)))


def exam_listing(
    origin: Path,
    exams: Sequence[Exam],
    read: Callable[[np.ndarray], Iterator[Any]],
    looks: Callable[[np.ndarray], Iterator[Look]],
) -> Listing:
    cells = {role: [getattr(exam, role) for exam in exams] for role in ("label", "split", "patient")}
    others = {name: [exam.others[name] for exam in exams] for name in exams[0].others}
    return Listing(str(origin), [exam.id for exam in exams], read, cells, others, exam_looks=looks)


def manifest_listing(sheet: Sheet, labelled: bool) -> Listing:
    exams = sheet_exams(sheet, labelled)

    def read(rows: np.ndarray) -> Iterator[Exam]:
        return (exams[row] for row in rows)

    return exam_listing(sheet.path, exams, read, lambda rows: in_threads(look_at_exam, read(rows)))


def reduce_exams(exams: Sequence[Exam], layout: Layout) -> Iterator[tuple[Exam, list[View]]]:
    """Each exam with its views. Clips are decoded on all cores, a few at a time."""
    memory = ClipMemory()
    clips = (
        (path, parse_region(region or layout.roi), layout, len(exam.paths), memory)
        for exam in exams
        for path, region in itertools.zip_longest(exam.paths, exam.regions)
    )
    views = in_threads(lambda clip: reduce_clip(*clip), clips)
    for exam in exams:
        yield exam, list(itertools.islice(views, len(exam.paths)))


def pack_views(views: Sequence[View]) -> bytes:
    return safetensors.numpy.save({str(at): view.frames for at, view in enumerate(views)})


def unpack_views(packed: bytes) -> list[np.ndarray]:
    views = safetensors.numpy.load(bytes(packed))
    return [views[str(at)] for at in range(len(views))]
