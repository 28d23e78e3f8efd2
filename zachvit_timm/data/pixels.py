"""The decoded samples of a table, kept once and served as batches."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ..progress import track
from ..specs import Preprocess
from .media.images import fit_image, read_still
from .parallel import in_threads
from .samples import Samples
from .store import Store
from .survey import named_items

_KEPT_ON_DEVICE = 4  # sets of rows: a run has three, and the runs of a sweep share two of them


def model_pixels(item: Any, name: object, preprocess: Preprocess) -> np.ndarray:
    """uint8 [channels, height, width] from a file, bytes, an array or a PIL image."""
    still, scale = read_still(item, name), preprocess.scale
    if scale and still.range and still.range[1] - scale[0] > 3 * (scale[1] - scale[0]):
        scale = None  # it has more bits than the others, and would be white throughout
    return fit_image(still.image(scale), preprocess)


class Pixels:
    """Images by row number. Each row is decoded once, whichever splits and runs ask for it."""

    def __init__(self, samples: Samples, preprocess: Preprocess, store: Store) -> None:
        self.samples, self.preprocess, self.store = samples, preprocess, store
        self._resident: dict[tuple[bytes, torch.device], torch.Tensor] = {}

    def _records(self, rows: np.ndarray) -> Iterator[Any]:
        named = named_items(self.samples.listing, self.samples.rows[rows])
        return in_threads(lambda pair: model_pixels(pair[0], pair[1], self.preprocess), named, 8)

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

    def resident(self, rows: np.ndarray, device: torch.device) -> torch.Tensor | None:
        """`take(rows)` on a CUDA card, where they stay for the next call. None elsewhere, or if they are too many."""
        key, shape = (rows.tobytes(), device), (len(rows), *self.preprocess.input_size)
        if (pixels := self._resident.pop(key, None)) is None:
            if device.type != "cuda" or np.prod(shape) > torch.cuda.mem_get_info(device)[0] // 8:
                return None
            pixels = torch.empty(shape, dtype=torch.uint8, device=device)
            for start in range(0, len(rows), 512):
                pixels[start : start + 512] = self.take(rows[start : start + 512])
        self._resident = dict([*self._resident.items(), (key, pixels)][-_KEPT_ON_DEVICE:])
        return pixels
