"""One image, from a file, bytes or an array, to the 8-bit pixels that a model takes."""

import functools
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...errors import InputError, blame
from ...specs import Preprocess
from .formats import open_frames
from .frames import Still, checked_still
from .pictures import pillow_still

__all__ = ["Still", "fit_image", "read_still"]


def read_still(item: Any, name: object) -> Still:
    """From a path, a file's bytes, an array or a Pillow image. Transparency is dropped, as in transformers."""
    with blame(name, "cannot be read as an image"):
        if isinstance(item, np.ndarray):
            return checked_still(item)
        if isinstance(item, Image.Image):
            return pillow_still(item)
        path = None if isinstance(item, bytes) else Path(item)
        with path.open("rb") if path else io.BytesIO(item) as file:
            frames = open_frames(file, path)
            if frames.is_clip():
                raise InputError(f"{name}: holds several frames, where one image is expected.")
            return next(frames.read([0]))


@functools.cache
def _timm_resize(preprocess: Preprocess) -> Any:
    from timm.data import create_transform

    return create_transform(**preprocess.data_config(), normalize=False)


def fit_image(image: Image.Image, preprocess: Preprocess) -> np.ndarray:
    """uint8 [channels, height, width], resized exactly as timm's transform does."""
    channels, height, width = preprocess.input_size
    mode = "L" if channels == 1 else "RGB"
    if (preprocess.crop_mode, preprocess.crop_pct, preprocess.interpolation) != ("squash", 1, "bilinear"):
        return _timm_resize(preprocess)(image.convert(mode)).numpy()
    if image.size != (width, height):
        image = image.resize((width, height), Image.Resampling.BILINEAR)
    bands = image.split() if image.mode == mode else [image.convert("L")] * channels
    return np.stack([np.asarray(band) for band in bands])
