"""The pixels of every table and image size that a process has asked for."""

import dataclasses
from pathlib import Path

import numpy as np

from ..specs import Preprocess
from ..storage import digest
from .lung.pixels import ExamPixels
from .pixels import Pixels
from .samples import Samples
from .store import SharedStore, Store


def _form(samples: Samples, preprocess: Preprocess) -> Preprocess:
    """What decides the pixels. A model that has never seen deep images takes the data's scale."""
    return dataclasses.replace(preprocess, mean=(), std=(), scale=samples.scale and (preprocess.scale or samples.scale))


class PixelCache:
    """`shared` is a folder in which several processes keep the pixels together."""

    def __init__(self, shared: Path | None = None) -> None:
        self.shared = shared
        self._known: dict[tuple[Samples, Preprocess], Pixels] = {}

    def _store(self, samples: Samples, form: Preprocess) -> Store:
        if samples.kept and _form(samples, samples.kept[0]) == form:
            return samples.kept[1]
        return SharedStore(self.shared / digest(samples.keys.tolist(), repr(form))) if self.shared else Store()

    def __call__(self, samples: Samples, preprocess: Preprocess, rows: np.ndarray) -> Pixels:
        """The table's pixels, with `rows` decoded."""
        form = _form(samples, preprocess)
        if (samples, form) not in self._known:
            kind = ExamPixels if samples.exams else Pixels
            self._known[samples, form] = kind(samples, form, self._store(samples, form))
        self._known[samples, form].load(rows)
        return self._known[samples, form]
