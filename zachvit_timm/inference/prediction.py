"""`predict`: a stream of labels and probabilities for new images or exams."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..artifacts.model_folder import Trained, load_model
from ..data.files import entries, walk
from ..data.lung.manifest import MAX_VIEWS, Exam, read_manifest
from ..data.parallel import in_threads
from ..data.pixels import model_pixels
from ..data.readers.sheets import SHEET_SUFFIXES
from ..errors import InputError
from ..progress import track
from ..scoring.predictions import decide
from ..specs import Preprocess
from .forward import batch_size, default_device, logits, probabilities


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    pixels: np.ndarray
    places: Sequence[tuple[Any, ...]] = ()  # of an exam's image: view, position in the clip, box


@dataclass(frozen=True)
class Prediction:
    input: str  # the file, or the patient (and exam) of a manifest
    label: str
    probabilities: dict[str, float]


def _paths(inputs: Sequence[Any]) -> list[Any]:
    paths = [Path(item) if isinstance(item, str | os.PathLike) else item for item in inputs]
    for path in paths:
        if isinstance(path, Path) and not path.exists():
            raise InputError(f"{path}: no such file or folder.")
    return paths


def _images(inputs: list[Any], preprocess: Preprocess) -> tuple[int, Iterator[Sample]]:
    items: list[Any] = []
    for item in inputs:
        found = list(walk(item)) if isinstance(item, Path) else [item]
        if not found:
            raise InputError(f"{item}: holds no images.")
        items += found
    names = [str(item) if isinstance(item, Path) else f"image {at}" for at, item in enumerate(items)]
    return len(items), map(
        Sample,
        names,
        in_threads(lambda pair: model_pixels(pair[0], pair[1], preprocess), zip(items, names, strict=True), 8),
    )


def _exams_in(inputs: list[Any]) -> list[Exam]:
    """Manifests, or the clips of one exam. A lone folder stands for the list of its files."""
    if not all(isinstance(path, Path) for path in inputs):
        raise InputError("this model reads exams: give it a manifest, or the paths of one exam's clips.")
    manifests = [path for path in inputs if path.suffix.lower() in SHEET_SUFFIXES]
    if manifests:
        if len(manifests) < len(inputs):
            raise InputError(f"{manifests[0]}: give manifests or one exam's clips, not both.")
        return [exam for path in manifests for exam in read_manifest(path, labelled=False)]
    clips = entries(inputs[0]) if len(inputs) == 1 and inputs[0].is_dir() else inputs
    if not clips:
        raise InputError(f"{inputs[0]}: holds no clips.")
    if len(clips) > MAX_VIEWS:
        raise InputError(
            f"{len(clips)} clips were given as one exam; the limit is {MAX_VIEWS}. A folder of frames needs a manifest."
        )
    return [Exam(" + ".join(map(str, inputs)), [str(path) for path in clips], [path.name for path in clips])]


def _exam_images(inputs: list[Any], preprocess: Preprocess) -> tuple[int, Iterator[Sample]]:
    from ..data.lung.exams import reduce_exams
    from ..data.lung.layouts import Composer

    exams, layout = _exams_in(inputs), preprocess.layout
    assert layout

    def samples() -> Iterator[Sample]:
        for exam, views in reduce_exams(exams, layout):
            composer = Composer([view.frames for view in views], layout)
            pixels = np.broadcast_to(composer.image(range(len(views))), preprocess.input_size)
            yield Sample(exam.id, pixels, [(exam.views[view], *rest) for view, *rest in composer.places()])

    return len(exams), samples()


def read_inputs(model: str | os.PathLike[str] | Trained, inputs: Any) -> tuple[Trained, int, Iterator[Sample]]:
    """The model on its device, the number of images or exams in `inputs`, and their pixels as they are decoded."""
    several = isinstance(inputs, Iterable) and not isinstance(inputs, str | bytes | np.ndarray)
    given, trained = _paths(list(inputs) if several else [inputs]), load_model(model)
    trained.model.to(default_device())
    return trained, *(_exam_images if trained.preprocess.layout else _images)(given, trained.preprocess)


def predict(model: str | os.PathLike[str] | Trained, inputs: Any) -> Iterator[Prediction]:
    """Predictions in the order of `inputs`: files, folders, PIL images or arrays; for exams, manifests or clips."""
    trained, count, samples = read_inputs(model, inputs)
    samples, size = iter(track(samples, "Predicting", total=count)), batch_size(default_device())
    # Decoding and the model each use every core, so they take turns, several batches at a time.
    while turn := list(itertools.islice(samples, 256)):
        batches = (np.stack([sample.pixels for sample in turn[at : at + size]]) for at in range(0, len(turn), size))
        rows = probabilities(torch.cat([logits(trained, torch.from_numpy(batch)) for batch in batches]))
        for sample, called, row in zip(
            turn, decide(rows, trained.positive, trained.threshold), rows.tolist(), strict=True
        ):
            yield Prediction(sample.name, trained.classes[called], dict(zip(trained.classes, row, strict=True)))
