"""The region of interest of a clip: given, the paper's, or the ultrasound sector found in the frames."""

import math

import numpy as np
import scipy  # its parts load when first used
from PIL import Image, ImageDraw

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


def _solid_cells(active: np.ndarray, cell: int, thickness: int) -> np.ndarray:
    """The mostly active areas, numbered from 1. Letters, scales and traces are too thin to count."""
    cells = np.asarray(Image.fromarray(active.view(np.uint8) * np.uint8(255)).reduce(cell)) > 127
    return scipy.ndimage.label(scipy.ndimage.binary_opening(cells, np.ones((thickness, thickness))))[0]


def _largest(labels: np.ndarray, share: float) -> np.ndarray:
    """The largest area and any that rival it."""
    areas = np.bincount(labels.ravel())[1:]
    return np.isin(labels, 1 + np.flatnonzero(areas >= share * areas.max(initial=0)))


def _lit(still: np.ndarray) -> np.ndarray:
    """What differs from the background, apart from banners."""
    rim = np.concatenate([still[0], still[-1], still[:, 0], still[:, -1]])
    background = min(np.bincount(values.ravel()).argmax() for values in (still, rim))
    lit = np.abs(still - background) > 2
    for turns in range(4):  # each side in turn is the top
        rows, kept = np.rot90(still, turns), np.rot90(lit, turns)
        plain = rows == np.median(rows, axis=1, keepdims=True)
        banner = np.logical_and.accumulate(plain[:, 0] & plain[:, -1] & kept[:, 0])
        if turns == 0:  # a far field can be as plain as a banner; a near field never is
            top = len(rows) // 5
            banner[:top] |= (plain & kept)[:top].mean(1) > 0.5
        kept[banner] = False
    return lit


def _still_sector(still: np.ndarray, cell: int) -> np.ndarray:
    """Speckle differs from its neighbours both ways; banners and text do not. The fan is the lit area around it."""
    speckled, lit = (still != np.roll(still, 1, 0)) & (still != np.roll(still, 1, 1)), _lit(still)
    core = _largest(_solid_cells(speckled, cell, 7), 0.3) | _largest(_solid_cells(lit, cell, 7), 0.15)
    areas = _solid_cells(lit, cell, 3)
    return core | np.isin(areas, areas[core & (areas > 0)])


def _find_sector(clip: np.ndarray) -> tuple[Region, np.ndarray] | None:
    height, width = clip.shape[1:]
    step = max(1, max(height, width) // (3 * _CELLS))
    cell = math.ceil(max(height, width) / step / _CELLS)
    sample = clip[spaced(len(clip), min(len(clip), 12)), ::step, ::step]
    change = sample.max(0) - sample.min(0)
    sector = _largest(_solid_cells(change > max(2, 0.08 * np.percentile(change[::3, ::3], 95)), cell, 3), 0.15)
    if sector.mean() < 0.02:  # nothing moves
        sector = _still_sector(sample[0], cell)
    if sector.mean() < 0.02:
        return None
    edge = np.argwhere(sector & ~scipy.ndimage.binary_erosion(sector))[:, ::-1]
    corners = np.concatenate([edge + offset for offset in ((0, 0), (0, 1), (1, 0), (1, 1))]) * cell * step
    outline = np.minimum(corners[scipy.spatial.ConvexHull(corners).vertices], (width, height))
    (left, top), (right, bottom) = outline.min(0).tolist(), outline.max(0).tolist()
    mask = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(mask).polygon((outline - (left, top)).ravel().tolist(), fill=1)
    return (left, top, right, bottom), np.asarray(mask)
