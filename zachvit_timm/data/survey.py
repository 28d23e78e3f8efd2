"""The one pass over a data set's images that finds what each of them is."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..progress import track
from ..specs import Preprocess
from .identity import Look, mark, pixel_key
from .media.images import fit_image, read_still
from .parallel import in_threads
from .readers.listing import Listing
from .store import Store


def named_items(listing: Listing, rows: np.ndarray) -> Iterator[tuple[Any, str]]:
    """Each row's content, with what a message would call it."""
    return zip(listing.read(rows), (f"{listing.origin}: {listing.ids[row]}" for row in rows), strict=True)


def survey(listing: Listing, rows: np.ndarray, keep: Preprocess | None) -> tuple[list[Look], Store | None]:
    """A look at each row and, to save decoding them again, their pixels as `keep` asks for them.

    Deep images cannot be kept: their scale is known only when all have been seen.
    """
    if listing.exam_looks:
        return list(track(listing.exam_looks(rows), "Checking clips", total=len(rows), unit="exam")), None

    def look(named: tuple[Any, str]) -> tuple[Look, np.ndarray | None]:
        still = read_still(*named)
        key, image, span = pixel_key(still.pixels), still.image(), still.range
        return Look(key, [mark(key, image)], still.patient, span), fit_image(image, keep) if keep and not span else None

    looks, store = [], Store()
    for at, (seen, pixels) in enumerate(
        track(in_threads(look, named_items(listing, rows), 8), "Reading", total=len(rows))
    ):
        looks.append(seen)
        keep = None if pixels is None else keep
        if keep:
            store.add(at, pixels)
    return looks, store if keep else None
