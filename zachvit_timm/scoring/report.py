"""report.html: one self-contained page on a run or an evaluation. It holds ids and images, so it stays private."""

import base64
import dataclasses
import io
import re
from collections.abc import Callable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from ..storage import write_text
from . import tables
from .figures import save_figures
from .methods import methods, model_name
from .metrics import subgroup_scores
from .names import visible
from .predictions import Predictions

REPORT, FIGURES = "report.html", "figures"
MOST_ERRORS = 12
_THUMBNAIL = 320, 320
_TITLES = {"macro_f1": "Macro-F1", "roc_auc": "ROC-AUC", "ppv": "PPV", "npv": "NPV", "brier": "Brier score", "n": "n"}


def _title(name: str) -> str:
    return _TITLES.get(name, name.replace("_", " ").capitalize())


def _embedded(pixels: np.ndarray) -> str:
    image, file = Image.fromarray(pixels.transpose(1, 2, 0) if len(pixels) == 3 else pixels[0]), io.BytesIO()
    image.thumbnail(_THUMBNAIL)
    image.save(file, "png", compress_level=3)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _inline(path: Path) -> str:
    """Without the file's prologue, or the ids of its groups, which every figure repeats."""
    svg = path.read_text("utf-8")
    return re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])


def _worst_errors(test: Predictions, picture: Callable[[int], np.ndarray]) -> list[dict[str, Any]]:
    called, chances = test.called, test.probabilities[np.arange(len(test)), test.labels]
    wrong = np.flatnonzero(called != test.labels)
    return [
        {
            "image": _embedded(picture(row)),
            "id": test.ids[row],
            "patient": None if test.patients is None else test.patients[row],
            "truth": (test.classes[test.labels[row]], chances[row]),
            "call": (test.classes[called[row]], test.probabilities[row, called[row]]),
        }
        for row in wrong[np.argsort(chances[wrong], kind="stable")][:MOST_ERRORS].tolist()
    ]


def _fold_scores(test: Predictions) -> dict[str, Any]:
    if test.folds is None:
        return {}
    by_fold = subgroup_scores(dataclasses.replace(test, columns={"fold": test.folds}), ["fold"])["fold"]
    return {fold: by_fold[fold] for fold in dict.fromkeys(test.folds.tolist())}


def save_report(
    folder: Path, test: Predictions, record: Mapping[str, Any], picture: Callable[[int], np.ndarray]
) -> None:
    """Write the page and its figures. `picture` gives a test row's pixels, as uint8 [channels, height, width]."""
    (folder / FIGURES).mkdir(exist_ok=True)
    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"visible": visible, "score_title": _title}
    page = environment.from_string(resources.files(__package__).joinpath(REPORT).read_text("utf-8")).render(
        model=model_name(record),
        record=record,
        tables=tables,
        folds=_fold_scores(test),
        figures={name: _inline(path) for name, path in save_figures(folder / FIGURES, test).items()},
        samples=len(test),
        wrong=int((test.called != test.labels).sum()),
        errors=_worst_errors(test, picture),
        methods=methods(record),
    )
    write_text(folder / REPORT, page)
