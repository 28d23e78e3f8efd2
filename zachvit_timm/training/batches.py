"""The training examples of a run: which to draw in an epoch, and each batch's pixels and targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.lung.regimes import ORDERS, Regime
from ..data.pixels import Decoded
from ..inference.forward import normalise
from ..progress import track
from ..specs import Preprocess
from . import augment
from .recipes import Recipe


@dataclass(frozen=True, eq=False)
class Pool:
    """Rows of one source with a class distribution for each: one-hot labels, or a teacher's probabilities."""

    decoded: Decoded
    rows: np.ndarray
    targets: Tensor


def repeats(regime: Regime | None) -> int:
    """How often an epoch shows each exam: once for each variant of the regime."""
    return max(1, len(regime.seeds) * ORDERS) if regime else 1


class Examples:
    """Example `i` is variant `i % repeats` of sample `i // repeats`. Samples run through the pools in turn."""

    def __init__(
        self,
        pools: Sequence[Pool],
        recipe: Recipe,
        preprocess: Preprocess,
        regime: Regime | None,
        patch_size: int | None,
        device: torch.device,
    ) -> None:
        """`patch_size` is given for order-free models, which can train on a share of the patches."""
        self.pools, self.recipe, self.preprocess, self.regime = pools, recipe, preprocess, regime
        self.patch_size, self.device, self.repeats = patch_size, device, repeats(regime)
        self.owners = np.repeat(np.arange(len(pools)), [len(pool.rows) for pool in pools])
        self.rows = np.concatenate([pool.rows for pool in pools])
        targets = torch.cat([pool.targets for pool in pools])
        self.labels = targets.argmax(1).numpy()
        counts = np.bincount(self.labels)
        weights = len(self.labels) / (np.count_nonzero(counts) * counts[self.labels])
        self.targets = targets.to(device)
        self.weights = torch.tensor(weights if recipe.class_weights else np.ones_like(weights), dtype=torch.float32).to(
            device
        )
        self.features: Tensor | None = None
        self.resident = self._on_device() if device.type == "cuda" and regime is None else None

    def __len__(self) -> int:
        return len(self.rows) * self.repeats

    def _on_device(self) -> Tensor | None:
        shape = len(self.rows), *self.preprocess.input_size
        if np.prod(shape) > torch.cuda.mem_get_info(self.device)[0] // 4:
            return None
        pixels = torch.empty(shape, dtype=torch.uint8, device=self.device)
        for samples in np.array_split(np.arange(len(self.rows)), len(self.rows) // 256 + 1):
            pixels[samples[0] : samples[-1] + 1] = self._stored(samples)
        return pixels

    def _stored(self, samples: np.ndarray) -> Tensor:
        if len(self.pools) == 1:
            return self.pools[0].decoded.take(self.rows[samples])
        places = zip(self.owners[samples].tolist(), self.rows[samples].tolist(), strict=True)
        return torch.cat([self.pools[owner].decoded.take([row]) for owner, row in places])

    @torch.no_grad()
    def embed(self, model: Any) -> None:
        """Replace the images by a frozen model's features, which then need computing only once."""
        chunks = track(np.array_split(np.arange(len(self.rows)), -(-len(self.rows) // 16)), "Embedding", unit="batch")
        inputs = (normalise(self._stored(samples).to(self.device), self.preprocess) for samples in chunks)
        self.features = torch.cat(
            [model.eval().forward_head(model.forward_features(x), pre_logits=True) for x in inputs]
        )

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        """Every example once; or, if balanced, equally many of each class, repeating as few as possible."""
        if not self.recipe.balance:
            return rng.permutation(len(self))
        labels = np.repeat(self.labels, self.repeats)
        classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        each = -(-len(self) // len(classes))
        drawn = np.concatenate([np.resize(rng.permutation(members), each) for members in classes])
        return rng.permutation(drawn)[: len(self)]

    def batch(self, examples: np.ndarray, on_device: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Inputs, targets and loss weights. `on_device` repeats `examples`, so that a step copies nothing."""
        samples = on_device // self.repeats
        if self.features is not None:
            return self.features[samples], self.targets[samples], self.weights[samples]
        if self.resident is not None:
            pixels = self.resident[samples]
        elif self.regime is None:
            pixels = self._stored(examples)
        else:
            exams: Any = self.pools[0].decoded
            pixels = exams.augmented(self.rows[examples // self.repeats], examples % self.repeats, self.regime, rng)
        return (
            self._augmented(pixels.to(self.device, non_blocking=True)),
            self.targets[samples],
            self.weights[samples],
        )

    def _augmented(self, pixels: Tensor) -> Tensor:
        if not self.recipe.augment:
            return normalise(pixels, self.preprocess)
        if self.regime is not None:
            pixels = augment.mirror(pixels)
        elif self.patch_size:
            pixels = augment.warp(pixels, (self.patch_size, self.patch_size), self.recipe.patch_share)
        else:
            pixels = augment.warp(pixels, self.preprocess.input_size[1:], 1)
        return augment.jitter(normalise(pixels, self.preprocess))
