"""An explanation and its picture: the input, its evidence, and the classes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.patches import Rectangle

from ..scoring.figures import drawable_names, drawing


@dataclass(frozen=True, eq=False)
class Explanation:
    label: str  # the class that is explained
    probabilities: dict[str, float]
    relevance: np.ndarray  # [rows, columns]: the log-odds of the class that each patch adds
    distances: dict[str, float] | None  # to each class's prototype, for a curved head
    parts: list[dict[str, Any]]  # of an exam: view, position in its clip (0 to 1), box in the image, relevance


def save_evidence(path: Path, pixels: np.ndarray, evidence: np.ndarray, explanation: Explanation) -> None:
    image = np.broadcast_to(pixels, (3, *pixels.shape[1:])).transpose(1, 2, 0)
    strength = evidence / (np.abs(evidence).max() or 1)
    names = dict(zip(explanation.probabilities, drawable_names(list(explanation.probabilities)), strict=True))
    with drawing(path, (13, 4.4), layout="constrained") as figure:
        plain, marked, bars = figure.subplots(1, 3, width_ratios=(1, 1, 0.8))
        plain.imshow(image)
        marked.imshow(image.mean(2), cmap="gray", vmin=0, vmax=255)
        marked.imshow(colormaps["bwr"](0.5 + np.sign(strength) / 2, alpha=0.75 * np.abs(strength)))
        plain.set(title="What the model sees", xticks=[], yticks=[])
        marked.set(title=f"Evidence for {names[explanation.label]} (red) and against (blue)", xticks=[], yticks=[])
        views = list(dict.fromkeys(part["view"] for part in explanation.parts))
        for part in explanation.parts:
            left, top, right, bottom = part["box"]
            texts = f"#{views.index(part['view']) + 1} {part['position']:.0%}", f"{part['relevance']:+.2f}"
            for axes, text in zip((plain, marked), texts, strict=True):
                axes.add_patch(
                    Rectangle((left - 0.5, top - 0.5), right - left, bottom - top, fill=False, color="gold", lw=0.5)
                )
                axes.text(left + 1, top + 1, text, color="gold", va="top", size=7)
        if explanation.parts:
            plain.set_xlabel("each part's view, and how far through its clip it is")
            marked.set_xlabel("the log-odds that each part adds")
        likeliest = sorted(explanation.probabilities.items(), key=lambda item: item[1])[-12:]
        drawn = bars.barh(range(len(likeliest)), [p for _, p in likeliest], tick_label=[names[n] for n, _ in likeliest])
        distances = explanation.distances
        bars.bar_label(
            drawn, [f" {p:.2f}" + (f" ({distances[name]:.2f})" if distances else "") for name, p in likeliest]
        )
        bars.set(
            title="Probability (distance to prototype)" if distances else "Probability",
            xlim=(0, 1.4),
            xticks=[0, 0.5, 1],
        )
