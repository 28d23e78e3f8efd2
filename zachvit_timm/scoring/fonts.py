"""Fonts for names in any script, in pictures that are made of pixels."""

import contextlib
import functools
from collections.abc import Sequence

from matplotlib import font_manager, ft2font

from .names import short_names, visible

DEFAULT = "DejaVu Sans"  # matplotlib's own


@functools.cache
def _letters(family: str) -> frozenset[int]:
    with contextlib.suppress(OSError, RuntimeError, ValueError):  # removed since it was listed, or not scalable
        path = font_manager.findfont(font_manager.FontProperties(family=[family]), fallback_to_default=False)
        return frozenset(ft2font.FT2Font(path).get_charmap())
    return frozenset()


@functools.cache
def _family_with(letter: str) -> str | None:
    if ord(letter) in _letters(DEFAULT):
        return DEFAULT
    fonts = font_manager.fontManager.ttflist
    installed = {font.name for font in fonts if (font.weight, font.style, font.stretch) == (400, "normal", "normal")}
    # A last-resort font has a box for every letter.
    families = sorted(name for name in installed if "lastresort" not in name.lower().replace(" ", ""))
    return next((family for family in families if ord(letter) in _letters(family)), None)


def families_for(text: str) -> list[str]:
    """The installed fonts that together have the text's letters."""
    return list(dict.fromkeys([DEFAULT, *filter(None, map(_family_with, text))]))


def drawable_names(names: Sequence[str]) -> list[str]:
    """Short, distinct names. A letter that no installed font has is given as its code point."""

    def spelled(name: str) -> str:
        return "".join(letter if _family_with(letter) else f"[{ord(letter):04X}]" for letter in visible(name))

    return short_names(list(map(spelled, names)))
