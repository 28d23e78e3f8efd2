"""The decoded samples of a source, served as batches of pixels."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..progress import track
from ..specs import Preprocess
from ..storage import digest
from .images import fit_image
from .parallel import in_threads
from .regimes import Regime, Variant, random_variant
from .source import Source
from .store import SharedStore, Store


def fit_images(named: Iterable[tuple[Any, object]], preprocess: Preprocess) -> Iterator[np.ndarray]:
    """`fit_image` over (item, name) pairs on all cores, a few to a task to keep hand-overs rare."""
    remaining = iter(named)
    chunks = iter(lambda: list(itertools.islice(remaining, 8)), [])
    for fitted in in_threads(lambda chunk: [fit_image(item, name, preprocess) for item, name in chunk], chunks):
        yield from fitted


class Decoded:
    """Images by row number. Each row is decoded once, whichever splits and runs ask for it."""

    def __init__(self, source: Source, preprocess: Preprocess, store: Store) -> None:
        self.source, self.preprocess, self.store = source, preprocess, store

    def _records(self, rows: np.ndarray) -> Iterator[Any]:
        names = (f"{self.source.origin}: {self.source.ids[row]}" for row in rows)
        return fit_images(zip(self.source.read(rows), names, strict=True), self.preprocess)

    def load(self, rows: np.ndarray) -> None:
        def records(missing: list[int]) -> Iterator[Any]:
            return track(self._records(np.array(missing, np.int64)), "Decoding", total=len(missing))

        self.store.fill(np.unique(rows).tolist(), records)

    def take(self, rows: Sequence[int] | np.ndarray) -> torch.Tensor:
        """uint8 [rows, channels, height, width]."""
        batch = np.empty((len(rows), *self.preprocess.input_size), np.uint8)
        for image, row in zip(batch, rows, strict=True):
            self.store.read(int(row), image)
        return torch.from_numpy(batch)


class DecodedExams(Decoded):
    """Keeps each exam's views, and puts its images together on request."""

    def _records(self, rows: np.ndarray) -> Iterator[Any]:
        from .exams import pack_views, reduce_exams

        assert self.preprocess.layout
        if self.source.layout:
            return self.source.read(rows)
        return (pack_views(views) for _, views in reduce_exams(list(self.source.read(rows)), self.preprocess.layout))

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
        from .exams import unpack_views
        from .layouts import Composer

        assert self.preprocess.layout
        images = []
        for row, number in zip(rows, numbers, strict=True):
            views = unpack_views(self.store.read(int(row)))
            variant: Variant
            if regime.name == "random":
                variant = random_variant(len(views), rng)
            else:
                variants = regime.variants(len(views), self.source.ids[row])
                variant = variants[number if regime.seeds else rng.integers(len(variants))]
            images.append(Composer(views, self.preprocess.layout).image(*variant))
        return torch.from_numpy(np.stack(images))[:, None].expand(-1, self.preprocess.input_size[0], -1, -1)


def decoder(source: Source, preprocess: Preprocess, shared: Path | None = None) -> Decoded:
    """`shared` is a folder in which several processes keep the pixels together."""
    store = SharedStore(shared / digest(source.fingerprint, repr(preprocess))) if shared else Store()
    return (DecodedExams if source.exams else Decoded)(source, preprocess, store)
