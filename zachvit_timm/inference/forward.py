"""Pixels to logits and probabilities."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from ..artifacts.model_folder import Trained
from ..data.pixels import Pixels
from ..devices import working_on
from ..progress import track
from ..scoring.predictions import Predictions
from ..specs import Preprocess


def device_of(trained: Trained) -> torch.device:
    return next(trained.model.parameters()).device


def batch_size(device: torch.device) -> int:
    """For inference. On a CPU, larger batches fall out of the cache."""
    return 16 if device.type == "cpu" else 64


@functools.cache
def _gain_and_offset(preprocess: Preprocess, device: torch.device) -> tuple[Tensor, Tensor]:
    mean, std = (torch.tensor(values)[:, None, None] for values in (preprocess.mean, preprocess.std))
    return (1 / (255 * std)).to(device), (-mean / std).to(device)


def normalise(pixels: Tensor, preprocess: Preprocess) -> Tensor:
    """Pixels from 0 to 255 as the model takes them. Float input is changed in place."""
    gain, offset = _gain_and_offset(preprocess, pixels.device)
    scaled = pixels.float().mul_(gain)
    return scaled.add_(offset) if any(preprocess.mean) else scaled


@torch.no_grad()
def _batched_logits(trained: Trained, batches: Iterable[Tensor]) -> Tensor:
    """The host waits for the device once, at the end."""
    device = device_of(trained)
    with working_on(device):
        outs = [trained.model(normalise(pixels.to(device), trained.preprocess)) for pixels in batches]
    return with_both_classes(torch.cat(outs).float().cpu())


def logits(trained: Trained, pixels: Tensor) -> Tensor:
    """[images, classes] on the CPU, in float32 whatever the training precision was."""
    return _batched_logits(trained, [pixels])


def with_both_classes(out: Tensor) -> Tensor:
    """One logit z stands for the two logits (0, z)."""
    return torch.cat([torch.zeros_like(out), out], 1) if out.shape[1] == 1 else out


def probabilities(logits: Tensor) -> np.ndarray:
    return logits.double().softmax(1).numpy()


def row_logits(trained: Trained, pixels: Pixels, rows: np.ndarray) -> Tensor:
    trained.model.eval()
    size, resident = batch_size(device_of(trained)), pixels.resident(rows, device_of(trained))
    starts = track(range(0, len(rows), size), "Scoring", unit="batch", leave=False)
    spans = (slice(start, start + size) for start in starts)
    return _batched_logits(trained, (pixels.take(rows[span]) if resident is None else resident[span] for span in spans))


def predict_rows(
    trained: Trained, pixels: Pixels, rows: np.ndarray, classes: Sequence[int] | np.ndarray | None = None
) -> Predictions:
    """`classes` gives the model's index for each of the table's classes, if they differ."""
    samples, rows = pixels.samples, np.sort(rows)
    labels = samples.labels[rows] if classes is None else np.asarray(classes)[samples.labels[rows]]
    patients = None if samples.patients is None else samples.patients[rows]
    chances = probabilities(row_logits(trained, pixels, rows))
    ids = [samples.ids[row] for row in rows]
    return Predictions(
        classes=trained.classes,
        ids=ids,
        labels=labels,
        probabilities=chances,
        keys=samples.keys[rows].tolist(),
        groups=samples.groups[rows].astype(str),
        patients=patients,
        columns={name: cells[rows] for name, cells in samples.columns.items()},
        positive=trained.positive,
        thresholds=None if trained.threshold is None else np.full(len(rows), trained.threshold),
    )
