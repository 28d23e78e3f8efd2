"""What every format is decoded to: a `Still`, or the `Frames` of a file."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from .scale import Scale, fit_scale, to_8_bit, value_range

MAX_PIXELS = 80_000_000
TRUNCATED = "it is truncated or damaged"


@dataclass(frozen=True, eq=False)
class Still:
    """One upright image, [height, width] or [height, width, 3].

    `pixels` are uint8 if the file says how they are shown. Otherwise they are its deep values, higher for brighter.
    """

    pixels: np.ndarray
    patient: str = ""  # the DICOM PatientID

    @property
    def range(self) -> tuple[float, float] | None:
        """Of deep pixels, hot and dead ones aside; None for uint8."""
        return None if self.pixels.dtype == np.uint8 else value_range(self.pixels)

    def image(self, scale: Scale | None = None) -> Image.Image:
        """An "L" or "RGB" image. Deep pixels are clipped to `scale`, or to one that is fitted to them alone."""
        if self.pixels.dtype == np.uint8:
            return Image.fromarray(self.pixels)
        scale = scale or fit_scale([value_range(self.pixels)])
        assert scale
        return Image.fromarray(to_8_bit(self.pixels, scale))


class PillowStill(Still):
    """An "L" or "RGB" image that Pillow holds. It is copied to NumPy only if its `pixels` are asked for."""

    def __init__(self, image: Image.Image) -> None:
        self._image = image

    @functools.cached_property
    def pixels(self) -> np.ndarray:  # type: ignore[override]
        return np.asarray(self._image)

    @property
    def range(self) -> None:
        return None

    def image(self, scale: Scale | None = None) -> Image.Image:
        return self._image


class Frames(ABC):
    """The frames of an open file. Nothing is decoded before `read`."""

    @abstractmethod
    def count(self) -> int:
        """How many the file really holds. Raises if it is truncated."""

    @abstractmethod
    def read(self, positions: Sequence[int]) -> Iterator[Still]:
        """The frames at these rising positions."""

    def is_clip(self) -> bool:
        return self.count() > 1


def checked_still(pixels: np.ndarray, patient: str = "") -> Still:
    """A still from an array of one to four channels, without its transparency."""
    if pixels.dtype.kind not in "buif":
        raise ValueError(f"its pixels are {pixels.dtype}, not real numbers")
    if pixels.ndim not in (2, 3) or not pixels.size or pixels.shape[2:] > (4,):
        raise ValueError(f"its shape is {pixels.shape}, not height, width and up to four channels")
    if pixels.ndim == 3:
        pixels = pixels[..., 0] if pixels.shape[2] < 3 else pixels[..., :3]
    if pixels.dtype.kind == "b":
        pixels = pixels * np.uint8(255)
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise ValueError("it holds NaN or infinite values")
    return Still(pixels.astype(pixels.dtype.newbyteorder("="), copy=False), patient)


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"it is {width}x{height}; the limit is {MAX_PIXELS:,} pixels")


def turned(pixels: np.ndarray, transpose: bool, flip_rows: bool, flip_columns: bool) -> np.ndarray:
    """Any of the eight orientations. The flips follow the transposition."""
    pixels = pixels.swapaxes(0, 1) if transpose else pixels
    return pixels[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1]
