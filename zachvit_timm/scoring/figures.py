"""Learning curves, ROC, precision-recall, calibration and confusion figures."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from .fonts import drawable_names, families_for
from .metrics import Curves, calibration_curve, confusion, precision_recall_curves, roc_curves
from .names import short_names, shortened, width
from .predictions import Predictions

__all__ = ["drawable_names", "drawing", "save_figures", "save_overview", "shortened"]

MOST_NAMED = 15  # classes; with more, names and counts would overlap
_STYLE = {"text.parse_math": False, "font.size": 9, "svg.fonttype": "none", "legend.frameon": False}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_TICKS = [0, 0.25, 0.5, 0.75, 1]
_DASHES = ["-", "--", "-."]
_LETTER = 0.078  # inches


@contextlib.contextmanager
def drawing(path: Path, inches: tuple[float, float], **options: Any) -> Iterator[Figure]:
    """A figure that is saved at the end of the block. Users' text is never read as TeX.

    An SVG file keeps text as text, for the viewer's fonts. For other files, pass names through `drawable_names`.
    """
    with style.context(["default", _STYLE | {"svg.hashsalt": path.name}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield (figure := Figure(inches, dpi=100, **options))
        if path.suffix == ".svg":
            figure.savefig(path, metadata=_NO_METADATA)
            return
        for text in figure.findobj(Text):
            if not text.get_text().isascii():
                text.set_fontfamily(families_for(text.get_text()))
        figure.savefig(path)


def _room_for(names: Sequence[str]) -> tuple[float, float]:
    """Inches left of a confusion matrix and below it. A layout engine would draw everything twice."""
    longest = _LETTER * max(map(width, names)) if len(names) <= MOST_NAMED else 0.3
    return 0.45 + longest, 0.55 + 0.7 * longest


def save_overview(path: Path, history: Sequence[Mapping[str, Any]], test: Predictions) -> None:
    """One picture with no ids or images, which can be published."""
    test, names = test.by_patient(), drawable_names(test.classes)
    left, below = _room_for(names)
    wide, high = 12.5 + left, 3.9 + below
    panels = (0.8, 0.55, 3.5), (5.1, 0.55, 3.5), (8.8 + left, below, 3.5)  # from the left and the bottom, and width
    with drawing(path, (wide, high)) as figure:
        learning, roc, matrix = (
            figure.add_axes((x / wide, y / high, across / wide, 1 - (y + 0.4) / high)) for x, y, across in panels
        )
        for key in ("train_loss", "validation_loss"):
            if points := [(entry["epoch"], entry[key]) for entry in history if entry[key] is not None]:
                learning.plot(*zip(*points, strict=True), marker=".", label=key.removesuffix("_loss"))
        learning.set(xlabel="epoch", ylabel="loss")
        if learning.lines:
            learning.legend(loc="upper right")
        _draw_roc(roc, test, names, loc="lower right")
        _draw_confusion(matrix, test, names)
        for axes, title in ((learning, "Learning curves"), (roc, "Test ROC"), (matrix, "Test confusion")):
            axes.set_title(title, y=1)  # a given height saves measuring every label


def save_figures(folder: Path, test: Predictions) -> dict[str, Path]:
    """One SVG file for each figure, by name."""
    test, names = test.by_patient(), short_names(test.classes)
    named, columns = len(names) <= MOST_NAMED, 2 if max(map(width, names)) <= 16 else 1
    legend = {"loc": "upper left", "bbox_to_anchor": (-0.18, -0.15), "ncols": columns}
    lines = 0 if not named else 1 if test.positive is not None else -(-len(names) // columns)
    paths = {name: folder / f"{name}.svg" for name in ("roc", "precision_recall", "calibration", "confusion")}

    @contextlib.contextmanager
    def square(name: str, left: float, below: float, side: float = 3.1) -> Iterator[Axes]:
        wide, high = left + side + 0.2, below + side + 0.1
        with drawing(paths[name], (wide, high)) as figure:
            yield figure.add_axes((left / wide, below / high, side / wide, side / high))

    with square("roc", 0.7, 0.65 + 0.2 * lines) as axes:
        _draw_roc(axes, test, names, **legend)
    with square("precision_recall", 0.7, 0.65 + 0.2 * lines) as axes:
        _draw_precision_recall(axes, test, names, **legend)
    with square("calibration", 0.7, 0.55) as axes:
        _draw_calibration(axes, test, names)
    left, below = _room_for(names)
    with square("confusion", left, below, max(3.8 - left, 0.36 * len(names) * named)) as axes:
        _draw_confusion(axes, test, names)
    return paths


def _unit_square(axes: Axes, across: str, up: str) -> None:
    axes.set(xlabel=across, ylabel=up, xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xticks=_TICKS, yticks=_TICKS)


def _draw_curves(axes: Axes, curves: Curves, names: Sequence[str], legend: Mapping[str, Any]) -> None:
    if not curves:
        axes.text(0.5, 0.6, "undefined: only one class is present", ha="center")
    elif len(names) > MOST_NAMED:
        grid = np.linspace(0, 1, 201)
        mean = np.mean([np.interp(grid, *curve) for curve in curves.values()], 0)
        axes.legend(axes.plot(grid, mean), [f"mean of {len(curves)} classes"], loc="lower center")
    else:
        lines = [
            axes.plot(*curve, color=f"C{at}", linestyle=_DASHES[at % 3])[0] for at, curve in enumerate(curves.values())
        ]
        # Set afterwards, since a legend may leave out a label that begins with an underscore.
        for text, label in zip(axes.legend(lines, ["x"] * len(lines), **legend).get_texts(), curves, strict=True):
            text.set_text(names[label])


def _draw_roc(axes: Axes, test: Predictions, names: Sequence[str], **legend: Any) -> None:
    axes.plot([0, 1], [0, 1], ":", color="grey")
    _draw_curves(axes, roc_curves(test), names, legend)
    _unit_square(axes, "false positive rate", "true positive rate")


def _draw_precision_recall(axes: Axes, test: Predictions, names: Sequence[str], **legend: Any) -> None:
    steps = {  # the area under these is the average precision
        label: (np.r_[0, recall.repeat(2)[:-1]], precision.repeat(2))
        for label, (recall, precision) in precision_recall_curves(test).items()
    }
    _draw_curves(axes, steps, names, legend)
    _unit_square(axes, "recall", "precision")


def _draw_calibration(axes: Axes, test: Predictions, names: Sequence[str]) -> None:
    predicted, observed, counts = calibration_curve(test)
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.plot(predicted, observed, linewidth=0.8)
    axes.scatter(predicted, observed, 8 + 110 * counts / counts.max(), clip_on=False)
    subject = "the likeliest class" if test.positive is None else names[test.positive]
    _unit_square(axes, f"probability of {subject}", "observed share")


def _draw_confusion(axes: Axes, test: Predictions, names: Sequence[str]) -> None:
    counts = confusion(test)
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axes.set(xlabel="predicted class", ylabel="true class")
    if len(names) > MOST_NAMED:
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        return
    places = np.arange(len(names))
    axes.pcolormesh(places, places, shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(aspect="equal", ylim=(len(names) - 0.5, -0.5))
    axes.set_xticks(places, names, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(places, names)
    for row, column in np.argwhere((counts > 0) | (len(names) <= 4)):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
