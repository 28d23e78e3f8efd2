"""Clips to one image. Each clip is reduced once to a small `view`; images are then put together from views."""

import functools
import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ...errors import InputError
from ...specs import Layout, Region
from ..media.clips import ClipMemory, read_clip
from .regions import resolve_region

TILE_FRAMES = 16  # frames kept per clip for tiles, whatever its length
_CACHED = 1 << 20  # pixels that are shrunk at a time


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


def _resize_each(frames: np.ndarray, height: int, width: int) -> np.ndarray:
    """`_resize` for many frames in two calls: across with the frames stacked, then down with them side by side."""
    count, rows, _ = frames.shape
    narrow = _resize(frames.reshape(count * rows, -1), count * rows, width).reshape(count, rows, width)
    small = _resize(narrow.swapaxes(0, 1).reshape(rows, -1), height, count * width)
    return np.ascontiguousarray(small.reshape(height, count, width).swapaxes(0, 1))


def tile_shape(size: int, views: int) -> tuple[int, int]:
    """Whole 16 px patches: three tiles to a side, or as many more as the views need."""
    side = size // 16 // max(3, math.ceil(math.sqrt(views))) * 16
    if not side:
        raise InputError(f"{views} views do not fit in a {size} px image: raise the image size.")
    return side, side


@functools.cache
def _tile_boxes(size: int, side: int) -> tuple[list[Region], list[Region]]:
    """The grid of full tiles, and smaller tiles for the margin that it leaves on the right and below."""
    used, small = size // side * side, size % side
    full = [(x, y, x + side, y + side) for y in range(0, used, side) for x in range(0, used, side)]
    if not small:
        return full, []
    corners = [(used, y) for y in range(0, size - small + 1, small)] + [
        (x, used) for x in range(0, used - small + 1, small)
    ]
    return full, [(x, y, x + small, y + small) for x, y in corners]


def reduce_clip(path: str, roi: Region | str, layout: Layout, views: int, memory: ClipMemory | None = None) -> View:
    """Read one of an exam's `views` clips, cut out its region, apply the floor and shrink the frames."""
    clip = read_clip(path, TILE_FRAMES if layout.kind == "tiles" else layout.size, memory=memory)
    box, mask = resolve_region(clip, roi, path)
    if layout.kind == "tiles":
        shape = tile_shape(layout.size, views)
    else:  # two columns for each column of the image
        shape = math.ceil(layout.size / views), math.ceil(2 * layout.size / len(clip))
    region, parts = clip[:, box[1] : box[3], box[0] : box[2]], []
    for frames in np.array_split(region, min(len(clip), -(-region.size // _CACHED))):
        frames = frames if mask is None else frames * mask
        parts.append(_resize_each(frames * (frames >= layout.floor) if layout.floor else frames, *shape))
    return View(np.concatenate(parts), clip[len(clip) // 2].copy(), box, mask)


class Composer:
    """Makes the images of one exam, whose `views` are the `frames` of its reduced clips."""

    def __init__(self, views: Sequence[np.ndarray], layout: Layout) -> None:
        self.views, self.layout = views, layout
        # Shuffles and spare tiles follow a view's content, not its place, so view order changes nothing else.
        self._marks = [zlib.crc32(np.ascontiguousarray(view).data) for view in views]
        self._strips: dict[tuple[int, int, int], np.ndarray] = {}
        self._tiles_made: dict[tuple[int, int, int], np.ndarray] = {}
        self._shuffles: dict[tuple[int, int], np.ndarray] = {}

    def image(self, order: Sequence[int], seed: int = 0) -> np.ndarray:
        """uint8 [size, size] of the views in `order`. Any seed but 0 shuffles the frames inside each view."""
        if self.layout.kind == "tiles":
            return self._tiles(order, seed)
        size = self.layout.size
        rows = math.ceil(size / len(order))
        return _resize(np.concatenate([self._strip(view, seed, rows) for view in order]), size, size)

    def forget_shuffles(self) -> None:
        """Free what is kept for each seed. Tiles stay: there are only so many."""
        self._shuffles.clear()
        self._strips.clear()

    def _shuffled(self, view: int, seed: int) -> np.ndarray:
        """The numbers of a view's frames."""
        if (view, seed) not in self._shuffles:
            frames, rng = np.arange(len(self.views[view])), np.random.default_rng([seed, self._marks[view]])
            self._shuffles[view, seed] = rng.permutation(frames) if seed else frames
        return self._shuffles[view, seed]

    def _strip(self, view: int, seed: int, rows: int) -> np.ndarray:
        """The frames side by side, stretched to the full width: there is no padding."""
        if (view, seed, rows) not in self._strips:
            side_by_side = np.concatenate(self.views[view][self._shuffled(view, seed)], 1)
            self._strips[view, seed, rows] = _resize(side_by_side, rows, self.layout.size)
        return self._strips[view, seed, rows]

    def _tile_places(self, order: Sequence[int]) -> Iterator[tuple[int, float, Region]]:
        """Each size of tile is shared among the views in turn, and a view's share is spread over its clip."""
        for boxes in _tile_boxes(self.layout.size, self.views[0].shape[1]):
            share, spare = divmod(len(boxes), len(order))
            favoured, free = sorted(order, key=self._marks.__getitem__)[:spare], iter(boxes)
            for view in order:
                count = share + (view in favoured)
                yield from ((view, (at + 0.5) / count, next(free)) for at in range(count))

    def _tiles(self, order: Sequence[int], seed: int) -> np.ndarray:
        image = np.zeros((self.layout.size, self.layout.size), np.uint8)
        shuffled = {view: self._shuffled(view, seed).tolist() for view in order}
        for view, position, (left, top, right, bottom) in self._tile_places(order):
            frames = shuffled[view]
            key = view, frames[int(position * len(frames))], right - left
            if key not in self._tiles_made:
                self._tiles_made[key] = _resize(self.views[view][key[1]], bottom - top, right - left)
            image[top:bottom, left:right] = self._tiles_made[key]
        return image

    def places(self) -> list[tuple[int, float, Region]]:
        """The parts of the plain image: each one's view, its position in that clip from 0 to 1, and its box."""
        size, count = self.layout.size, len(self.views)
        if self.layout.kind == "tiles":
            return list(self._tile_places(range(count)))
        return [
            (
                view,
                (at + 0.5) / 7,
                (at * size // 7, view * size // count, (at + 1) * size // 7, (view + 1) * size // count),
            )
            for view in range(count)
            for at in range(7)
        ]
