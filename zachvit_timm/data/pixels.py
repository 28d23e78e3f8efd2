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
from .media.images import fit_image, read_still
from .parallel import in_threads
from .samples import Source
from .store import SharedStore, Store


def fit_images(named: Iterable[tuple[Any, object]], preprocess: Preprocess) -> Iterator[np.ndarray]:
    """`fit_image` over (item, name) pairs on all cores, a few to a task to keep hand-overs rare."""
    remaining = iter(named)
    chunks = iter(lambda: list(itertools.islice(remaining, 8)), [])
    for fitted in in_threads(
        lambda chunk: [fit_image(read_still(*pair).image(), preprocess) for pair in chunk], chunks
    ):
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


def decoder(source: Source, preprocess: Preprocess, shared: Path | None = None) -> Decoded:
    """`shared` is a folder in which several processes keep the pixels together."""
    store = SharedStore(shared / digest(source.fingerprint, repr(preprocess))) if shared else Store()
    if source.exams:
        from .lung.pixels import DecodedExams  # the video and DICOM libraries are slow to load

        return DecodedExams(source, preprocess, store)
    return Decoded(source, preprocess, store)
