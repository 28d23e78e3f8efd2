"""A teacher's features, reduced to their leading components."""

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
from ..devices import has_bfloat16, working_on
from ..errors import InputError
from ..inference.forward import normalise
from ..progress import track
from ..storage import cache_folder, digest

VERSION = 1  # raise it when the stored features change
WIDTH = 128  # principal components that are kept
PROBE = 256  # images from which the tokens' components are found; the summaries' come from 16 times as many
_PROJECTION = -1  # its key in the store


def tokens_and_summary(model: Any, x: Tensor) -> tuple[Tensor, Tensor]:
    """Any timm model's last feature map as [images, cells, channels], and the vector that its classifier takes."""
    features = model.forward_features(x)
    summary = model.forward_head(features, pre_logits=True)
    if features.dim() == 3:
        return features[:, getattr(model, "num_prefix_tokens", 0) :], summary
    channels_last = getattr(model, "output_fmt", "NCHW") == "NHWC"
    return (features if channels_last else features.movedim(1, -1)).flatten(1, 2), summary


def components(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """The mean, and a projection on the leading components. It half whitens them, so that no few rule the loss."""
    mean = vectors.mean(0)
    variances, directions = torch.linalg.eigh(((vectors - mean).T @ (vectors - mean)).cpu().double())
    projection = (directions / variances.clamp_min(1e-6 * variances[-1] + 1e-12) ** 0.25)[:, -WIDTH:].float()
    projection = projection.to(vectors.device)
    return mean, projection / ((vectors - mean) @ projection).std().clamp_min(1e-12)


def as_maps(tokens: Tensor) -> Tensor:
    """[..., cells, channels] to [..., channels, side, side]."""
    return tokens.mT.unflatten(-1, (round(tokens.shape[-2] ** 0.5), -1))


class FeatureTeacher:
    def __init__(self, trained: Trained, device: torch.device) -> None:
        self.trained, self.device = trained, device
        self.batch_size = 8 if device.type == "cpu" else 128
        self._precision = torch.bfloat16 if has_bfloat16(device) else torch.float32

    @functools.cached_property
    def _model(self) -> Any:
        return self.trained.model.eval().to(self.device, self._precision)

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Tokens and summaries, from pixels of 0 to 255. Float pixels are used up."""
        inputs = normalise(pixels.to(self.device), self.trained.preprocess)
        tokens, summaries = tokens_and_summary(self._model, inputs.to(self._precision))
        return tokens.float(), summaries.float()

    def checked(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        with working_on(self.device):
            tokens, summaries = self(pixels)
        if round(tokens.shape[1] ** 0.5) ** 2 != tokens.shape[1] or not tokens.isfinite().all():
            raise InputError(f"{self.trained}: gives no square map of finite features, so it cannot teach.")
        return tokens, summaries


class KeptFeatures:
    """Those of the whole images in `rows`, computed once and kept in the cache folder.

    `weights` names the teacher's content.
    """

    def __init__(self, teacher: FeatureTeacher, weights: str, pixels: Pixels, rows: np.ndarray) -> None:
        self._teacher, self._pixels = teacher, pixels
        keys = pixels.samples.keys[rows].tolist()
        name = digest(VERSION, weights, repr(teacher.trained.preprocess), repr(pixels.preprocess), keys)
        self._rows, self._store = rows, SharedStore(cache_folder() / "teachers" / name)
        self._store.fill([_PROJECTION], lambda _: [self._projection()])
        self._store.fill(range(len(rows)), lambda missing: track(self._records(missing), "Teacher", total=len(missing)))
        probe = [self._read(at)["summary"] for at in range(min(len(rows), 16 * PROBE))]
        self._summary = components(torch.stack(probe))
        self.widths = len(self._read(0)["map"]), self._summary[1].shape[1]

    def _read(self, key: int) -> dict[str, Tensor]:
        return safetensors.torch.load(bytes(self._store.read(key)))

    def _features(self, places: list[int]) -> Iterator[tuple[Tensor, Tensor]]:
        for start in range(0, len(places), self._teacher.batch_size):
            self._pixels.load(rows := self._rows[places[start : start + self._teacher.batch_size]])
            tokens, summaries = self._teacher.checked(self._pixels.take(rows))
            yield from zip(tokens.cpu(), summaries.cpu(), strict=True)

    def _projection(self) -> bytes:
        tokens = torch.cat([tokens for tokens, _ in self._features(list(range(min(len(self._rows), PROBE))))])
        mean, matrix = components(tokens)
        return safetensors.torch.save({"mean": mean, "matrix": matrix.contiguous()})

    def _records(self, places: list[int]) -> Iterator[bytes]:
        projection = self._read(_PROJECTION)
        for tokens, summary in self._features(places):
            cells = as_maps((tokens - projection["mean"]) @ projection["matrix"])
            yield safetensors.torch.save({"map": cells.half().contiguous(), "summary": summary.clone()})

    def take(self, places: np.ndarray) -> tuple[Tensor, Tensor]:
        """For these places in `rows`: maps [images, channels, side, side] and summaries, of unit variance."""
        records, (mean, matrix) = [self._read(place) for place in places.tolist()], self._summary
        maps, summaries = (torch.stack([record[name] for record in records]) for name in ("map", "summary"))
        return maps, (summaries - mean) @ matrix
