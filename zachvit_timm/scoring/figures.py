"""A run's picture: learning curves, ROC curves and confusion matrix."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from .metrics import Predictions, confusion, roc_curves

_MOST_NAMED = 15  # classes; with more, names and counts would overlap


def shortened(name: str) -> str:
    return name if len(name) <= 24 else name[:23] + "…"


@contextlib.contextmanager
def drawing(path: Path, inches: tuple[float, float], **options: Any) -> Iterator[Figure]:
    """A figure that is saved at the end of the block. Users' text is never read as TeX."""
    with rc_context({"text.parse_math": False, "font.size": 9}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        yield (figure := Figure(inches, dpi=100, **options))
        figure.savefig(path)


def save_report(
    path: Path,
    history: Sequence[dict[str, Any]],
    test: Predictions,
    classes: Sequence[str],
    positive: int | None,
) -> None:
    test = test.by_patient()
    names = list(map(shortened, classes))
    with drawing(path, (14, 4.8)) as figure:
        curves, roc, matrix = (figure.add_axes((x, y, w, h)) for x, y, w, h in _PANELS)
        for key in ("train_loss", "validation_loss"):
            points = [(entry["epoch"], entry[key]) for entry in history if entry[key] is not None]
            curves.plot(*zip(*points, strict=True), marker=".", label=key.removesuffix("_loss"))
        curves.set(title="Learning curves", xlabel="epoch", ylabel="loss")
        curves.legend()
        lines = {names[label]: roc.plot(*curve)[0] for label, curve in roc_curves(test, positive).items()}
        roc.plot([0, 1], [0, 1], ":", color="grey")
        roc.set(title="Test ROC", xlabel="false positive rate", ylabel="true positive rate")
        if 0 < len(lines) <= _MOST_NAMED:
            roc.legend(lines.values(), lines.keys(), loc="lower right")
        _draw_confusion(matrix, confusion(test), names)


_PANELS = (0.05, 0.11, 0.25, 0.81), (0.36, 0.11, 0.26, 0.81), (0.765, 0.27, 0.225, 0.65)


def _draw_confusion(axes: Any, counts: np.ndarray, names: Sequence[str]) -> None:
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_title("Test confusion (true class by row)")
    if len(names) <= _MOST_NAMED:
        axes.set_xticks(range(len(names)), names, rotation=40, ha="right")
        axes.set_yticks(range(len(names)), names)
        for (row, column), count in np.ndenumerate(counts):
            axes.text(
                column,
                row,
                count,
                ha="center",
                va="center",
                color="white" if shares[row, column] > 0.5 else "black",
            )
