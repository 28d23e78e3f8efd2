"""PNG, JPEG, TIFF and the other formats that Pillow opens."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ...extras import require
from .frames import TRUNCATED, Frames, PillowStill, Still, check_size, checked_still, turned

_TAG = ExifTags.Base


class PictureFrames(Frames):
    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        try:
            self.image: Any = Image.open(file)
        except Image.UnidentifiedImageError:
            raise ValueError("it is damaged, or not a format such as PNG, JPEG, TIFF or DICOM") from None

    @functools.cached_property
    def _pages(self) -> Sequence[int]:
        """Without the previews that cameras and scanners add."""
        image = self.image
        if image.format == "MPO" or not getattr(image, "is_animated", False):
            return [0]
        if image.format != "TIFF":
            return range(image.n_frames)
        pages = []
        try:
            for page in range(image.n_frames):
                image.seek(page)
                if not image.tag_v2.get(_TAG.NewSubfileType, 0) & 1:
                    pages.append(page)
        except (TypeError, SyntaxError, KeyError):  # what Pillow raises for a page with tags missing
            raise ValueError(TRUNCATED) from None
        return pages or [0]

    def count(self) -> int:
        return len(self._pages)

    def read(self, positions: Sequence[int]) -> Iterator[Still]:
        image = self.image
        for at in positions:
            if self._pages[at] != image.tell():
                image.seek(self._pages[at])
            check_size(*image.size)
            if _has_deep_colour(image):
                yield checked_still(self._deep_colour())
            elif self.count() > 1:  # the next page would overwrite this one
                yield pillow_still(image)
            else:
                ImageOps.exif_transpose(image, in_place=True)  # also loads the pixels
                yield _upright_still(image, _white_is_zero(image))

    def _deep_colour(self) -> np.ndarray:
        """Pillow would keep the high byte of each value, which leaves 12-bit content almost black."""
        image, imagecodecs = self.image, require("imagecodecs", "reading 16-bit colour")
        orientation = image.getexif().get(_TAG.Orientation, 1)
        if image.format == "PNG":
            pixels = imagecodecs.png_decode(self._content)
        else:
            pixels = imagecodecs.tiff_decode(self._content, index=image.tell())
            if image.tag_v2.get(_TAG.PlanarConfiguration) == 2:
                pixels = np.moveaxis(pixels, 0, -1)
        return turned(pixels, orientation in (5, 6, 7, 8), orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7))

    @functools.cached_property
    def _content(self) -> bytes:
        self.file.seek(0)
        return self.file.read()


def pillow_still(image: Image.Image) -> Still:
    """A copy of the image's current frame."""
    return _upright_still(ImageOps.exif_transpose(image), _white_is_zero(image))


def _upright_still(image: Image.Image, white_is_zero: bool) -> Still:
    if image.mode.startswith(("I", "F")):
        pixels = np.asarray(image)
        return checked_still(~pixels if white_is_zero else pixels)
    return PillowStill(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def _white_is_zero(image: Any) -> bool:
    """Pillow inverts such a TIFF only up to 8 bits."""
    return image.mode.startswith("I;16") and getattr(image, "tag_v2", {}).get(_TAG.PhotometricInterpretation) == 0


def _has_deep_colour(image: Any) -> bool:
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return max(image.tag_v2.get(_TAG.BitsPerSample, (8,))) > 8
    return image.format == "PNG" and not image.is_animated and any(";16" in tile[3] for tile in image.tile)
