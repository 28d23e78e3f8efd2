"""What a command understood of its data, in a few lines."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from .samples import Samples

_MOST_NAMED = 12


def grouping(samples: Samples) -> str:
    return " and ".join(samples.grouping)


def describe(samples: Samples, rows: np.ndarray | None = None) -> list[str]:
    """Sentences on the classes, groups and columns of `rows`, or of all the samples."""
    rows = np.arange(len(samples)) if rows is None else rows
    counts = zip(samples.classes, np.bincount(samples.labels[rows], minlength=len(samples.classes)), strict=True)
    named = [f"{name} {count:,}" for name, count in counts if name]
    more = ", ..." * (len(named) > _MOST_NAMED)
    classes = (
        f" in {len(named)} class{'es' * (len(named) > 1)}: {', '.join(named[:_MOST_NAMED])}{more}" if named else ""
    )
    lines = [f"{len(rows):,} {'exams' if samples.exams else 'images'}{classes}."]
    if samples.grouping:
        lines.append(f"{len(np.unique(samples.groups[rows])):,} groups, which keep {grouping(samples)} together.")
    else:
        lines.append("No patients, videos or copies were found, so each image stands alone.")
    if samples.columns:
        lines.append(f"Other columns: {', '.join(samples.columns)}.")
    if samples.scale:
        lines.append(f"Images deeper than 8 bits run from {samples.scale[0]:g} to {samples.scale[1]:g}.")
    return [*lines, *samples.listing.notes]


def announce(origin: str, lines: Sequence[str], left_out: Mapping[str, int]) -> None:
    """What was left out is a warning, so that it shows even when notes do not."""
    log = logging.getLogger(__name__)
    log.info("%s", "\n  ".join([f"{origin}:", *lines]))
    for reason, count in left_out.items():
        log.warning("  Left out: %s (%s).", f"{count:,}", reason)
