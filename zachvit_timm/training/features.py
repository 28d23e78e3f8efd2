"""A teacher's features for each image. They are computed once, and kept in the cache folder."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from ..artifacts.model_folder import Trained
from ..data.pixels import Pixels
from ..data.store import SharedStore
from ..devices import has_bfloat16
from ..errors import InputError
from ..inference.forward import normalise
from ..progress import track
from ..storage import cache_folder, digest

VERSION = 1  # raise it when the stored features change
WIDTH = 128  # principal components that are kept
_PROBE = 256  # images from which the tokens' components are found
_PROJECTION = -1  # its key in the store


def tokens_and_summary(model: Any, x: Tensor) -> tuple[Tensor, Tensor]:
    """Any timm model's last feature map as [images, cells, channels], and the vector that its classifier takes."""
    features = model.forward_features(x)
    summary = model.forward_head(features, pre_logits=True)
    if features.dim() == 3:
        return features[:, getattr(model, "num_prefix_tokens", 0) :], summary
    channels_last = getattr(model, "output_fmt", "NCHW") == "NHWC"
    return (features if channels_last else features.movedim(1, -1)).flatten(1, 2), summary


def _components(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """The mean, and a projection on the leading components. It half whitens them, so that no few rule the loss."""
    mean = vectors.mean(0)
    variances, directions = torch.linalg.eigh(((vectors - mean).T @ (vectors - mean)).double())
    projection = (directions / variances.clamp_min(1e-6 * variances[-1] + 1e-12) ** 0.25)[:, -WIDTH:].float()
    return mean, projection / ((vectors - mean) @ projection).std().clamp_min(1e-12)


class FeatureTargets:
    """For rows of `pixels`. `weights` names the teacher's content."""

    def __init__(self, teacher: Trained, weights: str, pixels: Pixels, rows: np.ndarray, device: torch.device) -> None:
        self._teacher, self._pixels, self._device = teacher, pixels, device
        self._precision = torch.bfloat16 if has_bfloat16(device) else torch.float32
        keys = pixels.samples.keys[rows].tolist()
        name = digest(VERSION, weights, repr(teacher.preprocess), repr(pixels.preprocess), keys)
        self._rows, self._places = rows, dict(zip(rows.tolist(), range(len(rows)), strict=True))
        self._store = SharedStore(cache_folder() / "teachers" / name)
        self._store.fill([_PROJECTION], lambda _: [self._projection()])
        self._store.fill(range(len(rows)), lambda missing: track(self._records(missing), "Teacher", total=len(missing)))
        probe = [self._read(at)["summary"] for at in range(min(len(rows), 16 * _PROBE))]
        self._summary = _components(torch.stack(probe).float())
        self.widths = len(self._read(0)["map"]), self._summary[1].shape[1]

    def _read(self, key: int) -> dict[str, Tensor]:
        return safetensors.torch.load(bytes(self._store.read(key)))

    @functools.cached_property
    def _model(self) -> Any:
        return self._teacher.model.eval().to(self._device, self._precision)

    def _features(self, places: list[int]) -> Iterator[tuple[Tensor, Tensor]]:
        size = 8 if self._device.type == "cpu" else 128
        for start in range(0, len(places), size):
            rows = self._rows[places[start : start + size]]
            self._pixels.load(rows)
            inputs = normalise(self._pixels.take(rows).to(self._device), self._teacher.preprocess)
            with torch.no_grad():
                tokens, summaries = tokens_and_summary(self._model, inputs.to(self._precision))
            if round(tokens.shape[1] ** 0.5) ** 2 != tokens.shape[1] or not tokens.isfinite().all():
                raise InputError(f"{self._teacher}: gives no square map of finite features, so it cannot teach.")
            yield from zip(tokens.float().cpu(), summaries.float().cpu(), strict=True)

    def _projection(self) -> bytes:
        tokens = torch.cat([tokens for tokens, _ in self._features(list(range(min(len(self._rows), _PROBE))))])
        mean, matrix = _components(tokens)
        return safetensors.torch.save({"mean": mean, "matrix": matrix.contiguous()})

    def _records(self, places: list[int]) -> Iterator[bytes]:
        projection = self._read(_PROJECTION)
        for tokens, summary in self._features(places):
            cells = ((tokens - projection["mean"]) @ projection["matrix"]).T.unflatten(
                1, (round(len(tokens) ** 0.5), -1)
            )
            yield safetensors.torch.save({"map": cells.half().contiguous(), "summary": summary.clone()})

    def take(self, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """Maps [rows, channels, height, width] and summaries [rows, channels], of unit variance."""
        records, (mean, matrix) = [self._read(self._places[row]) for row in rows.tolist()], self._summary
        maps, summaries = (torch.stack([record[name] for record in records]) for name in ("map", "summary"))
        return maps, (summaries - mean) @ matrix
