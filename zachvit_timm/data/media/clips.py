"""A clip, in any of its forms, as 8-bit grey frames."""

import contextlib
import math
import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ...errors import InputError, blame
from ..files import entries
from .formats import open_frames
from .frames import Frames, Still
from .scale import Scale, fit_scale

MAX_FRAMES = 100_000
MAX_BYTES = 8 << 30  # of the frames that one call returns
_SCALE_FRAMES = 16  # a deep clip's scale is fitted to this many, whichever frames are asked for


def spaced(count: int, most: int) -> list[int]:
    """`most` evenly spaced positions among `count`; some repeat if there are fewer."""
    return [(2 * at + 1) * count // (2 * most) for at in range(most)]


class ClipMemory(threading.local):
    """Room for one clip in each thread. Fresh memory for a long clip costs a third as much time as decoding it."""

    def __init__(self) -> None:
        self._room = np.empty(0, np.uint8)

    def take(self, *shape: int) -> np.ndarray:
        """It overwrites what this thread took before."""
        if self._room.size < math.prod(shape):
            self._room = np.empty(math.prod(shape), np.uint8)
        return self._room[: math.prod(shape)].reshape(shape)


def read_clip(
    path: str | os.PathLike[str], max_frames: int | None = None, *, memory: ClipMemory | None = None
) -> np.ndarray:
    """uint8 [frames, height, width] from DICOM, video, GIF, TIFF, one image, or a folder of numbered frames.

    With `max_frames`, a longer clip gives that many evenly spaced frames, and only those are held in memory.
    """
    with _opened(Path(path)) as frames:
        count = frames.count()
        if count > MAX_FRAMES:
            raise InputError(f"{path}: has {count:,} frames; the limit is {MAX_FRAMES:,}.")
        planned = min(count, max_frames or count)
        clip, filled, scale = np.empty(0, np.uint8), 0, None
        for still in frames.read(spaced(count, planned)):
            if scale is None and count > 1 and still.range:
                sample = frames.read(spaced(count, min(count, _SCALE_FRAMES)))
                scale = fit_scale(filter(None, (each.range for each in sample)))
            frame = _grey(still, scale)
            if not filled:
                if planned * frame.size > MAX_BYTES:
                    raise InputError(f"{path}: its frames take more than {MAX_BYTES >> 30} GB. Pass max_frames.")
                clip = (memory or ClipMemory()).take(planned, *frame.shape)
            if frame.shape != clip.shape[1:]:
                raise ValueError(f"its frames differ in size: {clip.shape[1:]} and {frame.shape}")
            clip[filled] = frame
            filled += 1
        if not filled:
            raise ValueError("it has no frames")
        return clip[:filled]


def first_frame(path: str | os.PathLike[str]) -> Still:
    """In 8-bit grey, with the DICOM patient. The rest of the clip is neither decoded nor checked."""
    with _opened(Path(path)) as frames:
        for still in frames.read([0]):
            return Still(_grey(still), still.patient)
        raise ValueError("it has no frames")


def is_clip(path: str | os.PathLike[str]) -> bool:
    """Whether this is a video, a file of several frames or a folder. Nothing is decoded.

    A file whose header cannot be read is not a clip; reading it as an image then gives the cause.
    """
    path = Path(path)
    with contextlib.suppress(InputError), blame(path, "cannot be opened"):
        if path.is_dir():
            return True
        with path.open("rb") as file:
            return open_frames(file, path).is_clip()
    return False


def _grey(still: Still, scale: Scale | None = None) -> np.ndarray:
    if still.pixels.ndim == 2 and still.pixels.dtype == np.uint8:
        return still.pixels
    return np.asarray(still.image(scale).convert("L"))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Frames]:
    with blame(path, "cannot be read as a clip"):
        if path.is_dir():
            yield _FolderFrames(path)
        else:
            with path.open("rb") as file:
                yield open_frames(file, path, as_clip=True)


class _FolderFrames(Frames):
    def __init__(self, folder: Path) -> None:
        self.files = entries(folder)
        if not self.files:
            raise ValueError("it has no frames")

    def count(self) -> int:
        return len(self.files)

    def read(self, positions: Sequence[int]) -> Iterator[Still]:
        for path in (self.files[at] for at in positions):
            with _opened(path) as frames:
                if path.is_dir() or frames.count() != 1:
                    raise InputError(
                        f"{path}: is not a single frame, so {path.parent} is not one clip. Name each clip instead."
                    )
                (still,) = frames.read([0])
            yield still
