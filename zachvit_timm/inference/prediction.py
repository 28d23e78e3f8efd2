"""`predict`: a stream of labels and probabilities for new images or exams."""

import itertools
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..artifacts.model_folder import Trained, load_model
from ..data.names import listed
from ..devices import find_device, working_on
from ..errors import InputError
from ..progress import track
from ..scoring.predictions import decide
from ..storage import replacing
from .forward import batch_size, device_of, logits, normalise, probabilities, with_both_classes
from .inputs import Failure, Sample, read_inputs


@dataclass(frozen=True)
class Prediction:
    input: str  # the file, or the patient (and exam) of a manifest
    label: str  # empty, as the probabilities are, for a model that has no classifier
    probabilities: dict[str, float]
    embedding: np.ndarray | None = field(default=None, compare=False, repr=False)  # what the classifier takes


class UnreadInputs(InputError):
    """Ends a stream of predictions that lacks some inputs. `failures` has the error of each, by its name."""

    failures: dict[str, InputError]


def _unread(failures: Sequence[Failure], count: int) -> UnreadInputs:
    names = listed(failure.name for failure in failures)
    error = UnreadInputs(
        str(failures[0].error) if count == 1 else f"{len(failures)} of {count} inputs could not be read: {names}."
    )
    error.failures = {failure.name: failure.error for failure in failures}
    return error


@torch.no_grad()
def _logits_and_embeddings(trained: Trained, pixels: torch.Tensor) -> tuple[torch.Tensor, np.ndarray]:
    model, device = trained.model, device_of(trained)
    with working_on(device):
        features = model.forward_features(normalise(pixels.to(device), trained.preprocess))
        scores, embeddings = model.forward_head(features), model.forward_head(features, pre_logits=True)
    return with_both_classes(scores.float().cpu()), embeddings.float().cpu().numpy()


def _batch(trained: Trained, samples: Sequence[Sample], embeddings: bool) -> list[Prediction]:
    pixels = torch.from_numpy(np.stack([sample.pixels for sample in samples]))
    vectors: Any = [None] * len(samples)
    scores, vectors = _logits_and_embeddings(trained, pixels) if embeddings else (logits(trained, pixels), vectors)
    if not trained.classes:
        return [Prediction(sample.name, "", {}, vector) for sample, vector in zip(samples, vectors, strict=True)]
    rows = probabilities(scores)
    calls = decide(rows, trained.positive, trained.threshold)
    return [
        Prediction(sample.name, trained.classes[called], dict(zip(trained.classes, row, strict=True)), vector)
        for sample, called, row, vector in zip(samples, calls, rows.tolist(), vectors, strict=True)
    ]


def predict(
    model: str | os.PathLike[str] | Trained,
    inputs: Any,
    *,
    embeddings: bool = False,
    image_column: str | None = None,
    device: str | None = None,
) -> Iterator[Prediction]:
    """Predictions in the order of `inputs`: files, folders, sheets, PIL images or arrays; or manifests or clips.

    An input that cannot be read is logged and left out, and `UnreadInputs` is raised after the last prediction.
    """
    trained = load_model(model, classifier=not embeddings)
    trained.model.to(find_device(device))
    count, read = read_inputs(inputs, trained.preprocess, image_column)
    read, size = iter(track(read, "Predicting", total=count)), batch_size(device_of(trained))
    failures: list[Failure] = []
    # Decoding and the model each use every core, so they take turns, several batches at a time.
    while turn := list(itertools.islice(read, 256)):
        for failure in (item for item in turn if isinstance(item, Failure)):
            failures.append(failure)
            if count > 1:
                logging.getLogger(__name__).warning("%s", failure.error)
        samples = [item for item in turn if isinstance(item, Sample)]
        batches = [_batch(trained, samples[at : at + size], embeddings) for at in range(0, len(samples), size)]
        yield from itertools.chain.from_iterable(batches)
    if failures:
        raise _unread(failures, count)


def save_embeddings(path: Path, predictions: Sequence[Prediction]) -> None:
    """An .npz file of `inputs` and `embeddings`, which loads without pickles."""
    inputs = np.array([row.input for row in predictions], str)
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, inputs=inputs, embeddings=np.array([row.embedding for row in predictions], np.float32))
