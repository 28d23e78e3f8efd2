"""A picture of what the network will see, beside the frames and regions it came from."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .layouts import View

EXAMS_PER_SHEET = 24
_SIDE, _CAPTION, _VIEWS = 224, 22, 8


def exam_strip(caption: str, image: np.ndarray, views: Sequence[View]) -> Image.Image:
    """The network's input, then a frame of each view (the first eight) with its region in green."""
    shown = views[:_VIEWS]
    strip = Image.new("RGB", ((_SIDE + 4) * (1 + len(shown)), _SIDE + _CAPTION), "white")
    ImageDraw.Draw(strip).text((2, 3), caption, "black", ImageFont.load_default(14))
    strip.paste(Image.fromarray(image).resize((_SIDE, _SIDE)), (0, _CAPTION))
    for at, view in enumerate(shown, 1):
        frame = Image.fromarray(view.still)
        region = Image.new("L", frame.size)
        region.paste(255 if view.mask is None else Image.fromarray(view.mask * 255), view.box)
        frame.thumbnail((_SIDE, _SIDE), Image.Resampling.BOX)
        inside = np.pad(np.asarray(region.resize(frame.size, Image.Resampling.NEAREST)) > 0, 1)
        core = inside[:-2, 1:-1] & inside[2:, 1:-1] & inside[1:-1, :-2] & inside[1:-1, 2:]
        marked = frame.convert("RGB")
        marked.paste((0, 255, 0), mask=Image.fromarray(inside[1:-1, 1:-1] & ~core))
        strip.paste(marked, (at * (_SIDE + 4), _CAPTION))
    return strip


def sheet_name(page: int) -> str:
    return f"contact_sheet_{page + 1}.jpg" if page else "contact_sheet.jpg"


def save_sheet(strips: Sequence[Image.Image], path: Path) -> None:
    """Strips flow left to right, so that exams with few views do not waste the page."""
    width, height = max(6 * (_SIDE + 4), *(strip.width for strip in strips)), _SIDE + _CAPTION
    places, x, y = [], 0, 0
    for strip in strips:
        if x + strip.width > width:
            x, y = 0, y + height
        places.append((x, y))
        x += strip.width
    sheet = Image.new("RGB", (width, y + height), "white")
    for strip, place in zip(strips, places, strict=True):
        sheet.paste(strip, place)
    sheet.save(path, quality=90)
