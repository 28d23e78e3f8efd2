"""The exams of a manifest: as a `datasets.Dataset`, as a `Source`, and reduced to views."""

import dataclasses
import functools
import itertools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ...progress import track
from ...specs import Layout, parse_region
from ...storage import digest, file_digest
from ..files import walk
from ..names import encode_labels
from ..parallel import in_threads
from ..samples import Source
from .layouts import View, reduce_clip
from .manifest import Exam, read_manifest

__all__ = ["Exam", "load_exams"]


def exam_keys(exams: Sequence[Exam]) -> list[str]:
    """For each exam, a name for the content of its clips and their regions."""

    @functools.cache
    def content(path: str) -> str:
        return digest([file_digest(file) for file in walk(Path(path))])

    contents = in_threads(lambda exam: [content(path) for path in exam.paths], exams)
    owners: dict[str, str] = {}
    keys, shared = [], []
    for exam, clips in zip(exams, track(contents, "Checking clips", total=len(exams), unit="exam"), strict=True):
        shared += [
            (owners[clip], exam.patient) for clip in clips if owners.setdefault(clip, exam.patient) != exam.patient
        ]
        keys.append(digest(exam.id, clips, list(exam.regions)))
    if shared:
        message = "Patients %s and %s have an identical clip (%d such clips). If they are one person, use one id."
        logging.getLogger(__name__).warning(message, *shared[0], len(shared))
    return keys


def load_exams(manifest: str | os.PathLike[str]) -> Any:
    """A `datasets.Dataset` with a row per exam. It holds paths; `SSDA` reads the clips."""
    import datasets

    exams = read_manifest(Path(manifest), labelled=None)
    # The checksum makes `datasets` see a changed clip as changed data.
    rows = [dataclasses.asdict(exam) | {"checksum": key} for exam, key in zip(exams, exam_keys(exams), strict=True)]
    table = datasets.Dataset.from_list(rows)
    if not exams[0].label:
        return table.remove_columns("label")
    classes, labels = encode_labels([exam.label for exam in exams])
    return table.remove_columns("label").add_column("label", labels, feature=datasets.ClassLabel(names=list(classes)))


def exam_source(
    origin: Path,
    exams: Sequence[Exam],
    keys: Sequence[str],
    read: Callable[[np.ndarray], Iterator[Any]],
    layout: Layout | None = None,
) -> Source:
    classes, labels = encode_labels([exam.label for exam in exams])
    parts, patients = np.array([exam.split for exam in exams]), np.array([exam.patient for exam in exams])
    return Source(str(origin), classes, [exam.id for exam in exams], labels, parts, keys, read, patients, True, layout)


def manifest_source(path: Path) -> Source:
    exams = read_manifest(path)
    return exam_source(path, exams, exam_keys(exams), lambda rows: (exams[row] for row in rows))


def reduce_exams(exams: Sequence[Exam], layout: Layout) -> Iterator[tuple[Exam, list[View]]]:
    """Each exam with its views. Clips are decoded on all cores, a few at a time."""
    clips = (
        (path, parse_region(region or layout.roi), layout, len(exam.paths))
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
