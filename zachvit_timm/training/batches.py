"""The training examples of a run: which to draw in an epoch, and each batch's pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.lung.regimes import ORDERS, Regime
from ..data.pixels import Pixels


@dataclass(frozen=True, eq=False)
class Pool:
    """Rows of one table."""

    pixels: Pixels
    rows: np.ndarray


def repeats(regime: Regime | None) -> int:
    """How often an epoch shows each exam: once for each variant of the regime."""
    return max(1, len(regime.seeds) * ORDERS) if regime else 1


class Examples:
    """Example `i` is variant `i % repeats` of sample `i // repeats`. Samples run through the pools in turn."""

    def __init__(
        self,
        pools: Sequence[Pool],
        device: torch.device,
        regime: Regime | None = None,
        balance: np.ndarray | None = None,
    ) -> None:
        """`balance` has each sample's class, if classes are to be drawn equally often."""
        self.pools, self.device, self.regime, self.balance = pools, device, regime, balance
        self.repeats = repeats(regime)
        self.owners = np.repeat(np.arange(len(pools)), [len(pool.rows) for pool in pools])
        self.rows = np.concatenate([pool.rows for pool in pools])
        on_device = [pool.pixels.resident(pool.rows, device) for pool in pools] if regime is None else []
        found = [pixels for pixels in on_device if pixels is not None]
        self.resident = (torch.cat(found) if pools[1:] else found[0]) if len(found) == len(pools) else None

    def __len__(self) -> int:
        return len(self.rows) * self.repeats

    def stored(self, samples: np.ndarray) -> Tensor:
        if len(self.pools) == 1:
            return self.pools[0].pixels.take(self.rows[samples])
        places = zip(self.owners[samples].tolist(), self.rows[samples].tolist(), strict=True)
        return torch.cat([self.pools[owner].pixels.take([row]) for owner, row in places])

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        """Every example once; or, if balanced, equally many of each class, repeating as few as possible."""
        if self.balance is None:
            return rng.permutation(len(self))
        labels = np.repeat(self.balance, self.repeats)
        classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        each = -(-len(self) // len(classes))
        drawn = np.concatenate([np.resize(rng.permutation(members), each) for members in classes])
        return rng.permutation(drawn)[: len(self)]

    def pixels(self, examples: np.ndarray, on_device: Tensor, rng: np.random.Generator) -> Tensor:
        """uint8, on the device. `on_device` repeats `examples`, so that a step copies nothing."""
        if self.resident is not None:
            return self.resident[on_device]
        if self.regime is None:
            return self.stored(examples).to(self.device, non_blocking=True)
        exams: Any = self.pools[0].pixels
        pixels = exams.augmented(self.rows[examples // self.repeats], examples % self.repeats, self.regime, rng)
        return pixels.to(self.device, non_blocking=True)
