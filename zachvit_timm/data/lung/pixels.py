"""The reduced clips of a table's exams, served as batches of images."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ...specs import Preprocess
from ..pixels import Pixels
from ..samples import Samples
from ..store import Store
from .exams import pack_views, reduce_exams, unpack_views
from .layouts import Composer
from .regimes import Regime, random_variant


class ExamPixels(Pixels):
    """Keeps each exam's views, and puts its images together on request."""

    def __init__(self, samples: Samples, preprocess: Preprocess, store: Store) -> None:
        super().__init__(samples, preprocess, store)
        self._recent = functools.lru_cache(256)(self._composer)

    def _composer(self, row: int) -> Composer:
        assert self.preprocess.layout
        return Composer(unpack_views(self.store.read(row)), self.preprocess.layout)

    def _records(self, rows: np.ndarray) -> Iterator[Any]:
        assert self.preprocess.layout
        stored = self.samples.listing.read(self.samples.rows[rows])
        if self.samples.listing.layout:
            return stored
        return (pack_views(views) for _, views in reduce_exams(list(stored), self.preprocess.layout))

    def take(self, rows: Sequence[int] | np.ndarray) -> torch.Tensor:
        return self.augmented(rows, [0] * len(rows), Regime("vis"), np.random.default_rng(0))

    def augmented(
        self,
        rows: Sequence[int] | np.ndarray,
        numbers: Iterable[int],
        regime: Regime,
        rng: np.random.Generator,
    ) -> torch.Tensor:
        """Each exam in the numbered variant of a regime. Regimes without seeds draw theirs from `rng`."""
        images = []
        for row, number in zip(map(int, rows), numbers, strict=True):
            composer = self._recent(row)
            if regime.name == "random":
                composer.forget_shuffles()  # these seeds never come round again
                variant = random_variant(len(composer.views), rng)
            else:
                variants = regime.variants(len(composer.views), self.samples.keys[row])
                variant = variants[number if regime.seeds else rng.integers(len(variants))]
            images.append(composer.image(*variant))
        return torch.from_numpy(np.stack(images))[:, None].expand(-1, self.preprocess.input_size[0], -1, -1)
