"""Clips to one image. Each clip is reduced once to a small `view`; images are then put together from views."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..errors import InputError
from ..specs import Layout, Region
from .clips import read_clip, spaced
from .regions import resolve_region

TILE_FRAMES = 24  # frames kept per clip for tiles, whatever its length


@dataclass(frozen=True, eq=False)
class View:
    """A reduced clip, with one whole frame and its region for the contact sheet."""

    frames: np.ndarray
    still: np.ndarray
    box: Region
    mask: np.ndarray | None


def _resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Area averaging, so that every pixel counts."""
    if pixels.shape == (height, width):
        return pixels
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BOX))


def tile_shape(size: int, views: int) -> tuple[int, int]:
    """Whole 16 px patches: three tiles to a side, or as many more as the views need."""
    side = size // 16 // max(3, math.ceil(math.sqrt(views))) * 16
    if not side:
        raise InputError(f"{views} views do not fit in a {size} px image: raise the image size.")
    return side, side


def reduce_clip(path: str, roi: Region | str, layout: Layout, views: int) -> View:
    """Read one of an exam's `views` clips, cut out its region, apply the floor and shrink the frames."""
    clip = read_clip(path, TILE_FRAMES if layout.kind == "tiles" else layout.size)
    box, mask = resolve_region(clip, roi, path)
    if layout.kind == "tiles":
        shape = tile_shape(layout.size, views)
    else:  # two columns for each column of the image
        shape = math.ceil(layout.size / views), math.ceil(2 * layout.size / len(clip))
    frames = np.empty((len(clip), *shape), np.uint8)
    for at, frame in enumerate(clip[:, box[1] : box[3], box[0] : box[2]]):
        frame = frame if mask is None else frame * mask
        frames[at] = _resize(frame * (frame >= layout.floor) if layout.floor else frame, *shape)
    return View(frames, clip[len(clip) // 2].copy(), box, mask)


class Composer:
    """Makes the images of one exam, whose `views` are the `frames` of its reduced clips."""

    def __init__(self, views: Sequence[np.ndarray], layout: Layout) -> None:
        self.views, self.layout = views, layout
        # Shuffles and spare tiles follow a view's content, not its place, so view order changes nothing else.
        self._marks = [zlib.crc32(np.ascontiguousarray(view).data) for view in views]
        self._strips: dict[tuple[int, int, int], np.ndarray] = {}

    def image(self, order: Sequence[int], seed: int = 0) -> np.ndarray:
        """uint8 [size, size] of the views in `order`. Any seed but 0 shuffles the frames inside each view."""
        if self.layout.kind == "tiles":
            return self._tiles(order, seed)
        size = self.layout.size
        rows = math.ceil(size / len(order))
        return _resize(np.concatenate([self._strip(view, seed, rows) for view in order]), size, size)

    def _frames(self, view: int, seed: int) -> np.ndarray:
        frames = self.views[view]
        return np.random.default_rng([seed, self._marks[view]]).permutation(frames) if seed else frames

    def _strip(self, view: int, seed: int, rows: int) -> np.ndarray:
        """The frames side by side, stretched to the full width: there is no padding."""
        if (view, seed, rows) not in self._strips:
            side_by_side = np.concatenate(self._frames(view, seed), 1)
            self._strips[view, seed, rows] = _resize(side_by_side, rows, self.layout.size)
        return self._strips[view, seed, rows]

    def _shares(self, order: Sequence[int]) -> list[int]:
        """How many tiles each view gets."""
        share, spare = divmod((self.layout.size // self.views[0].shape[1]) ** 2, len(order))
        favoured = sorted(order, key=self._marks.__getitem__)[:spare]
        return [share + (view in favoured) for view in order]

    def _tiles(self, order: Sequence[int], seed: int) -> np.ndarray:
        size, side = self.layout.size, self.views[0].shape[1]
        shares, across = zip(order, self._shares(order), strict=True), size // side
        tiles = np.concatenate([self._frames(view, seed)[spaced(len(self.views[view]), n)] for view, n in shares])
        image, used = np.zeros((size, size), np.uint8), across * side
        image[:used, :used] = tiles.reshape(across, across, side, side).swapaxes(1, 2).reshape(used, used)
        return image

    def places(self) -> list[tuple[int, float, Region]]:
        """The parts of the plain image: each one's view, its position in that clip from 0 to 1, and its box."""
        size, order = self.layout.size, range(len(self.views))
        if self.layout.kind == "tiles":
            width = height = float(self.views[0].shape[1])
            across, shares = size // int(width), self._shares(order)
        else:
            across, shares, width, height = 7, [7] * len(order), size / 7, size / len(order)
        places: list[tuple[int, float, Region]] = []
        for view, share in enumerate(shares):
            for at in range(share):
                row, column = divmod(len(places), across)
                box = round(column * width), round(row * height), round((column + 1) * width), round((row + 1) * height)
                places.append((view, (at + 0.5) / share, box))
        return places
