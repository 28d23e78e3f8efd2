"""What the runs of one process share: its device, and whatever has been decoded."""

import functools
from pathlib import Path

from ..data.pixel_cache import PixelCache
from ..data.samples import Samples, open_samples
from ..errors import InputError
from .processes import Processes


def _open_unlabelled(name: str) -> Samples:
    """Images in any form, whose labels are ignored."""
    samples = open_samples(name, labelled=False)
    if samples.exams:
        raise InputError(f"{samples.origin}: holds exams. Unlabelled data must be images.")
    return samples


class Workspace:
    """`shared` is a folder in which several processes keep their pixels together."""

    def __init__(self, processes: Processes, shared: Path | None = None) -> None:
        self.processes, self.device = processes, processes.device
        self.pixels, self.unlabelled = PixelCache(shared), functools.cache(_open_unlabelled)
