"""`predict`: a stream of labels and probabilities for new images or exams."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.decoded import fit_images
from ..data.folders import entries, walk
from ..data.manifest import MANIFEST_SUFFIXES, MAX_VIEWS, Exam, read_manifest
from ..errors import InputError
from ..progress import track
from ..specs import Preprocess
from .checkpoint import Trained, load_model
from .inference import batch_size, default_device, logits, probabilities

Named = tuple[str, np.ndarray]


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


def _images(inputs: list[Any], preprocess: Preprocess) -> tuple[int, Iterator[Named]]:
    items: list[Any] = []
    for item in inputs:
        found = list(walk(item)) if isinstance(item, Path) else [item]
        if not found:
            raise InputError(f"{item}: holds no images.")
        items += found
    names = [str(item) if isinstance(item, Path) else f"image {at}" for at, item in enumerate(items)]
    return len(items), zip(names, fit_images(zip(items, names, strict=True), preprocess), strict=True)


def _exams_in(inputs: list[Any]) -> list[Exam]:
    """Manifests, or the clips of one exam. A lone folder that holds clips rather than frames is that exam."""
    from ..data.clips import is_one_frame

    if not all(isinstance(path, Path) for path in inputs):
        raise InputError("this model reads exams: give it a manifest, or the paths of one exam's clips.")
    manifests = [path for path in inputs if path.suffix.lower() in MANIFEST_SUFFIXES]
    if manifests:
        if len(manifests) < len(inputs):
            raise InputError(f"{manifests[0]}: give manifests or one exam's clips, not both.")
        return [exam for path in manifests for exam in read_manifest(path, labelled=False)]
    clips = inputs
    if len(inputs) == 1 and inputs[0].is_dir() and (inside := entries(inputs[0])) and not is_one_frame(inside[0]):
        clips = inside
    if len(clips) > MAX_VIEWS:
        raise InputError(f"{len(clips)} clips were given as one exam; the limit is {MAX_VIEWS}. Use a manifest.")
    return [Exam(" + ".join(map(str, inputs)), [str(path) for path in clips])]


def _exam_images(inputs: list[Any], preprocess: Preprocess) -> tuple[int, Iterator[Named]]:
    from ..data.exams import reduce_exams
    from ..data.layouts import Composer

    exams, layout = _exams_in(inputs), preprocess.layout
    assert layout
    images = (
        (exam.id, Composer([view.frames for view in views], layout).image(range(len(views))))
        for exam, views in reduce_exams(exams, layout)
    )
    return len(exams), ((name, np.broadcast_to(image, preprocess.input_size)) for name, image in images)


def predict(model: str | os.PathLike[str] | Trained, inputs: Any) -> Iterator[Prediction]:
    """Predictions in the order of `inputs`: files, folders, PIL images or arrays; for exams, manifests or clips."""
    several = isinstance(inputs, Iterable) and not isinstance(inputs, str | bytes | np.ndarray)
    given, trained = _paths(list(inputs) if several else [inputs]), load_model(model)
    count, named = (_exam_images if trained.preprocess.layout else _images)(given, trained.preprocess)
    device = default_device()
    trained.model.to(device)
    named = iter(track(named, "Predicting", total=count))
    # Decoding and the model each use every core, so they take turns, several batches at a time.
    while turn := list(itertools.islice(named, 128)):
        pixels = torch.from_numpy(np.stack([image for _, image in turn]))
        rows = probabilities(torch.cat([logits(trained, batch) for batch in pixels.split(batch_size(device))]))
        for (name, _), row in zip(turn, rows, strict=True):
            yield Prediction(name, trained.classes[row.argmax()], dict(zip(trained.classes, row.tolist(), strict=True)))
