"""One image, from a file, bytes or an array, to the 8-bit pixels that a model takes."""

import functools
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from ...errors import InputError, blame
from ...specs import Preprocess

MAX_PIXELS = 80_000_000


def to_8_bit(pixels: np.ndarray) -> np.ndarray:
    """Scale deeper pixels by the range of their format (1, 8, 12 or 16 bits), so that images stay comparable.

    Only values outside all of those ranges are stretched from their lowest to their highest.
    """
    if pixels.dtype == np.uint8:
        return pixels
    low, high = float(pixels.min()), float(pixels.max())
    if not np.isfinite([low, high]).all():
        raise ValueError("it holds NaN or infinite values")
    ranges = (255, 4095, 65535) if pixels.dtype.kind in "iu" else (1, 255, 4095, 65535)
    if low >= 0 and high <= ranges[-1]:
        low, high = 0, next(top for top in ranges if high <= top)
    return np.rint((pixels.astype(np.float32) - low) * (255 / (high - low or 1))).astype(np.uint8)


def open_image(item: Any, name: object) -> Image.Image:
    """An upright grey or RGB image. Transparency is dropped, as in transformers' pipeline."""
    with blame(name, "cannot be read as an image"):
        if isinstance(item, np.ndarray):
            image = Image.fromarray(to_8_bit(item[..., 0] if item.shape[2:] == (1,) else item))
        elif isinstance(item, Image.Image):
            image = ImageOps.exif_transpose(item)
        else:
            image = _load(io.BytesIO(item) if isinstance(item, bytes) else Path(item), name)
        if image.mode.startswith(("I", "F")):
            return Image.fromarray(to_8_bit(np.asarray(image)))
        return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _load(file: Path | io.BytesIO, name: object) -> Image.Image:
    try:
        image = Image.open(file)
    except Image.UnidentifiedImageError:
        raise ValueError("it is damaged, or not a format such as PNG, JPEG or TIFF") from None
    with image:
        if image.width * image.height > MAX_PIXELS:
            raise InputError(f"{name}: is {image.width}x{image.height}; the limit is {MAX_PIXELS:,} pixels.")
        if image.format != "MPO" and getattr(image, "is_animated", False):
            raise InputError(f"{name}: holds several frames. Save one image per file, or list it in a manifest.")
        ImageOps.exif_transpose(image, in_place=True)  # also loads the pixels
        return image


@functools.cache
def _timm_resize(preprocess: Preprocess) -> Any:
    from timm.data import create_transform

    return create_transform(**preprocess.data_config(), normalize=False)


def fit_image(item: Any, name: object, preprocess: Preprocess) -> np.ndarray:
    """uint8 [channels, height, width], resized exactly as timm's transform does."""
    image, (channels, height, width) = open_image(item, name), preprocess.input_size
    mode = "L" if channels == 1 else "RGB"
    if (preprocess.crop_mode, preprocess.crop_pct, preprocess.interpolation) != ("squash", 1, "bilinear"):
        return _timm_resize(preprocess)(image.convert(mode)).numpy()
    if image.size != (width, height):
        image = image.resize((width, height), Image.Resampling.BILINEAR)
    bands = image.split() if image.mode == mode else [image.convert("L")] * channels
    return np.stack([np.asarray(band) for band in bands])
