"""What a user gives to `predict` or `explain`, as pixels. An input that cannot be read does not stop the others."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..data.files import entries, walk
from ..data.lung.manifest import MAX_VIEWS, Exam, is_manifest, read_manifest
from ..data.parallel import in_threads
from ..data.pixels import model_pixels
from ..data.readers.image_sheets import named_files, not_found
from ..data.readers.sheets import SHEET_SUFFIXES, read_sheet
from ..errors import InputError, blame
from ..specs import Columns, Preprocess


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    pixels: np.ndarray
    places: Sequence[tuple[Any, ...]] = ()  # of an exam's image: view, position in the clip, box


@dataclass(frozen=True)
class Failure:
    name: str
    error: InputError


def _check_exists(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")


def _sheet_images(path: Path, columns: Columns) -> list[tuple[str, Any]]:
    sheet = read_sheet(path, columns, ())
    if is_manifest(sheet, columns):
        raise InputError(
            f"{path}: lists exams, and this model reads single images. If it does not, add --image-column."
        )
    named = named_files(sheet)
    if blank := len(sheet.lines) - len(named):
        logging.getLogger(__name__).warning("%s: leaving out %d of its rows: no image file named.", path, blank)
    return [(name, file or InputError(f"{path}: {not_found(sheet, row)}.")) for row, (name, file) in named.items()]


def _images_at(path: Path, columns: Columns) -> list[tuple[str, Any]]:
    """Each image with its name. In place of what cannot be listed stands the error."""
    try:
        with blame(path, "cannot be read"):
            _check_exists(path)
            is_sheet = path.suffix.lower() in SHEET_SUFFIXES and path.is_file()
            found = _sheet_images(path, columns) if is_sheet else [(str(file), file) for file in walk(path)]
    except InputError as error:
        return [(str(path), error)]
    return found or [(str(path), InputError(f"{path}: holds no images."))]


def _images(inputs: list[Any], preprocess: Preprocess, columns: Columns) -> tuple[int, Iterator[Sample | Failure]]:
    def read(named: tuple[str, Any]) -> Sample | Failure:
        name, item = named
        if isinstance(item, InputError):
            return Failure(name, item)
        try:
            return Sample(name, model_pixels(item, item if isinstance(item, Path) else name, preprocess))
        except InputError as error:
            return Failure(name, error)

    items: list[tuple[str, Any]] = []
    for item in inputs:
        items += _images_at(item, columns) if isinstance(item, Path) else [(f"image {len(items)}", item)]
    return len(items), in_threads(read, items, 8)


def _exams_in(inputs: list[Any], columns: Columns) -> list[Exam]:
    """Manifests, or the clips of one exam. A lone folder stands for the list of its files."""
    if not all(isinstance(path, Path) for path in inputs):
        raise InputError("this model reads exams: give it a manifest, or the paths of one exam's clips.")
    for path in inputs:
        _check_exists(path)
    manifests = [path for path in inputs if path.suffix.lower() in SHEET_SUFFIXES]
    if manifests:
        if len(manifests) < len(inputs):
            raise InputError(f"{manifests[0]}: give manifests or one exam's clips, not both.")
        return [exam for path in manifests for exam in read_manifest(path, False, columns, missing_ok=True)]
    clips = entries(inputs[0]) if len(inputs) == 1 and inputs[0].is_dir() else inputs
    if not clips:
        raise InputError(f"{inputs[0]}: holds no clips.")
    if len(clips) > MAX_VIEWS:
        raise InputError(
            f"{len(clips)} clips were given as one exam; the limit is {MAX_VIEWS}. A folder of frames needs a manifest."
        )
    return [Exam(" + ".join(map(str, inputs)), [str(path) for path in clips], [path.name for path in clips])]


def _exams(inputs: list[Any], preprocess: Preprocess, columns: Columns) -> tuple[int, Iterator[Sample | Failure]]:
    from ..data.lung.exams import reduce_exams
    from ..data.lung.layouts import Composer

    exams, layout = _exams_in(inputs, columns), preprocess.layout
    assert layout

    def samples() -> Iterator[Sample | Failure]:
        reduced = reduce_exams(exams, layout)
        for at, exam in enumerate(exams):
            try:
                _, views = next(reduced)
            except InputError as error:
                reduced = reduce_exams(exams[at + 1 :], layout)  # the error ended the stream
                yield Failure(exam.id, error)
                continue
            composer = Composer([view.frames for view in views], layout)
            pixels = np.broadcast_to(composer.image(range(len(views))), preprocess.input_size)
            yield Sample(exam.id, pixels, [(exam.views[view], *rest) for view, *rest in composer.places()])

    return len(exams), samples()


def read_inputs(
    inputs: Any, preprocess: Preprocess, image_column: str | None = None
) -> tuple[int, Iterator[Sample | Failure]]:
    """The number of images or exams in `inputs`, and each of them as it is decoded."""
    several = isinstance(inputs, Iterable) and not isinstance(inputs, str | bytes | np.ndarray)
    given = [Path(item) if isinstance(item, str | os.PathLike) else item for item in (inputs if several else [inputs])]
    return (_exams if preprocess.layout else _images)(given, preprocess, Columns(image_column))
