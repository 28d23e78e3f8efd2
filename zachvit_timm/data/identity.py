"""When two samples are the same: keys from content, copies, and the groups that must stay whole."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

SIDE = 16  # of a thumbnail
_SHARE = 0.06  # of a thumbnail's contrast, by which a copy's may differ
_FLAT = 2.0  # grey levels of contrast, below which only identical pixels make a copy
_NEIGHBOURS = 8


@dataclass(frozen=True)
class Mark:
    """One picture. The key survives any lossless conversion; the thumbnail also compression and resizing."""

    key: str
    thumbnail: bytes = b""
    side: int = 0  # the picture's shorter one


@dataclass(frozen=True)
class Look:
    """What one look at a sample's content tells."""

    key: str
    marks: Sequence[Mark]  # of an image, or of each clip of an exam
    patient: str = ""  # from a DICOM header
    range: tuple[float, float] | None = None  # of pixels deeper than 8 bits


def pixel_key(pixels: np.ndarray) -> str:
    """Grey saved as RGB has the key of the grey."""
    if pixels.ndim == 3 and all((part[..., 1:] == part[..., :1]).all() for part in (pixels[::16, ::16], pixels)):
        pixels = pixels[..., 0]
    content = hashlib.sha256(str(pixels.shape).encode())
    content.update(np.ascontiguousarray(pixels, np.uint8 if pixels.dtype == np.uint8 else np.float32).data)
    return content.hexdigest()[:16]


def mark(key: str, image: Image.Image) -> Mark:
    thumbnail = image.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=8)
    return Mark(key, thumbnail.tobytes(), min(image.size))


def marks_as_json(marks: Iterable[Mark]) -> list[str]:
    return [f"{m.key} {m.side} {base64.b64encode(m.thumbnail).decode()}" if m.thumbnail else m.key for m in marks]


def marks_from_json(stored: Iterable[Any]) -> list[Mark]:
    fields = (text.split(" ") for text in stored)
    return [Mark(key, base64.b64decode(rest[1]), int(rest[0])) if rest else Mark(key) for key, *rest in fields]


def _thumbnails(marks: Sequence[Mark]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The places of the marks that have a telling thumbnail; those thumbnails, their contrast and their slack."""
    places = np.flatnonzero([bool(mark.thumbnail) for mark in marks])
    pixels = np.frombuffer(b"".join(mark.thumbnail for mark in marks), np.uint8).reshape(-1, SIDE * SIDE)
    contrast = pixels.std(1, dtype=np.float32) if len(pixels) else np.zeros(0)
    # Compression moves a thumbnail less the more pixels each of its cells averages.
    slack = 0.6 + 4 * SIDE / np.array([marks[at].side for at in places.tolist()])
    telling = contrast >= _FLAT
    return places[telling], pixels[telling], contrast[telling], slack[telling]


def _coarse(pixels: np.ndarray) -> np.ndarray:
    return pixels.reshape(-1, 4, SIDE // 4, 4, SIDE // 4).mean((2, 4)).reshape(-1, 16)


def copies(marks: Sequence[Mark], known: Sequence[Mark]) -> np.ndarray:
    """Pairs [mark, known mark] of one picture. A tree offers each mark a few candidates, so no step is quadratic."""
    from scipy.spatial import KDTree

    first = {mark.key: at for at, mark in enumerate(known)}
    found = [
        np.array([(at, first[mark.key]) for at, mark in enumerate(marks) if mark.key in first], np.int64).reshape(-1, 2)
    ]
    distinct = np.array(list(first.values()), np.int64)
    places, pixels, contrast, slack = _thumbnails(marks)
    known_places, known_pixels, known_contrast, known_slack = _thumbnails([known[at] for at in distinct])
    if len(places) and len(known_places):
        tree = KDTree(_coarse(known_pixels))
        count = min(_NEIGHBOURS, tree.n)
        for start in range(0, len(places), 4096):
            own = np.arange(start, min(start + 4096, len(places)))
            near = tree.query(_coarse(pixels[own]), range(1, count + 1), eps=1)[1]
            gaps = np.sqrt(np.square(pixels[own, None].astype(np.float32) - known_pixels[near]).mean(2))
            signs = (
                gaps <= np.maximum(slack[own, None], known_slack[near]),  # compression explains the gap
                gaps <= _SHARE * np.minimum(contrast[own, None], known_contrast[near]),
                gaps <= gaps.max(1, keepdims=True) / 3,  # the pair stands out, which look-alikes do not
            )
            rows, ranks = np.nonzero(np.sum(signs, 0) >= 2)
            found.append(np.stack([places[own[rows]], distinct[known_places[near[rows, ranks]]]], 1))
    return np.concatenate(found)


def flattened(looks: Iterable[Look]) -> tuple[np.ndarray, list[Mark]]:
    """All the marks, and the number of the look that each belongs to."""
    owned = [(at, mark) for at, look in enumerate(looks) for mark in look.marks]
    return np.array([at for at, _ in owned], np.int64), [mark for _, mark in owned]


def merged(count: int, pairs: np.ndarray, *names: Sequence[str]) -> np.ndarray:
    """A number for each of `count` rows: the same for those linked by `pairs`, or by a name that is not empty."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = [pairs]
    for column in names:
        first: dict[str, int] = {}
        named = [(row, first.setdefault(name, row)) for row, name in enumerate(column) if name]
        links.append(np.array(named, np.int64).reshape(-1, 2))
    ends = np.concatenate(links).T
    return connected_components(coo_array((np.ones(ends.shape[1]), ends), (count, count)), directed=False)[1]
