"""The region of interest of a clip: given, the paper's, or the ultrasound sector found in the frames."""

import math

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from ...errors import InputError
from ...specs import PAPER_REGION, Region
from ..media.clips import spaced

_CELLS = 64  # the sector is found on a grid with this many cells along the longer side


def resolve_region(clip: np.ndarray, roi: Region | str, name: object) -> tuple[Region, np.ndarray | None]:
    """The box, and for a found sector a 0/1 mask of the box that blanks text in its corners."""
    height, width = clip.shape[1:]
    if roi == "auto" and (found := _find_sector(clip)):
        return found
    if roi in ("auto", "full"):
        return (0, 0, width, height), None
    box = PAPER_REGION if isinstance(roi, str) else roi
    if box[2] > width or box[3] > height:
        raise InputError(f"{name}: the region {box} does not fit in its {width}x{height} frames.")
    return box, None


def _solid_cells(active: np.ndarray, cell: int, thickness: int, share: float) -> np.ndarray:
    """The largest mostly active area and any that rival it. Letters, scales and traces are too thin to count."""
    cells = np.asarray(Image.fromarray(active.view(np.uint8) * np.uint8(255)).reduce(cell)) > 127
    labels, count = ndimage.label(ndimage.binary_opening(cells, np.ones((thickness, thickness))))
    areas = np.bincount(labels.ravel())[1:]
    return np.isin(labels, 1 + np.flatnonzero(areas >= share * areas.max())) if count else labels > 0


def _find_sector(clip: np.ndarray) -> tuple[Region, np.ndarray] | None:
    height, width = clip.shape[1:]
    step = max(1, max(height, width) // (3 * _CELLS))
    cell = math.ceil(max(height, width) / step / _CELLS)
    sample = clip[spaced(len(clip), min(len(clip), 12)), ::step, ::step]
    change = sample.max(0) - sample.min(0)
    sector = _solid_cells(change > max(2, 0.08 * np.percentile(change[::3, ::3], 95)), cell, 3, 0.15)
    if sector.mean() < 0.02:  # a still: speckle differs from its neighbours both ways, banners and text do not
        still = sample[0]
        sector = _solid_cells((still != np.roll(still, 1, 0)) & (still != np.roll(still, 1, 1)), cell, 7, 0.3)
    if sector.mean() < 0.02:
        return None
    edge = np.argwhere(sector & ~ndimage.binary_erosion(sector))[:, ::-1]
    corners = np.concatenate([edge + offset for offset in ((0, 0), (0, 1), (1, 0), (1, 1))]) * cell * step
    outline = np.minimum(corners[ConvexHull(corners).vertices], (width, height))
    (left, top), (right, bottom) = outline.min(0).tolist(), outline.max(0).tolist()
    mask = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(mask).polygon((outline - (left, top)).ravel().tolist(), fill=1)
    return (left, top, right, bottom), np.asarray(mask)
