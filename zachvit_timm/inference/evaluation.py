"""`evaluate`: a trained model's scores on test data."""

import dataclasses
import logging
import os
from typing import Any

import numpy as np

from ..artifacts.model_folder import Trained, load_model
from ..artifacts.provenance import among, read_seen
from ..data.names import choose_positive, match_classes
from ..data.opening import open_source
from ..data.pixels import decoder
from ..data.samples import Source
from ..errors import InputError
from ..scoring.metrics import score
from .forward import default_device, predict_rows


def check_kind(trained: Trained, source: Source) -> None:
    layout = trained.preprocess.layout
    if source.exams != bool(layout):
        has, needs = ("exams", "single images") if source.exams else ("images", "exams (a manifest of clips)")
        raise InputError(f"{source.origin}: holds {has}, but the model was trained on {needs}.")
    if source.layout not in (None, layout):
        raise InputError(f"{source.origin}: was prepared as {source.layout}, but the model reads {layout}.")


def _test_rows(trained: Trained, source: Source) -> np.ndarray:
    if len(rows := np.flatnonzero(source.parts == "test")):
        if count := int(among(source, read_seen(trained.folder, "trained"))[rows].sum()):
            logging.getLogger(__name__).warning(
                "%d of these test samples are also in the model's training data.", count
            )
        return rows
    rows = np.flatnonzero(~among(source, read_seen(trained.folder, "trained", "reserved")))
    if not len(rows):
        raise InputError(
            f"{source.origin}: has no test split, and the model's run used all of it. "
            "After --folds, the cross-validated scores are in run.json."
        )
    if len(rows) < len(source.ids):
        logging.getLogger(__name__).info(
            "Scoring the %d of %d samples that the run held out.", len(rows), len(source.ids)
        )
    return rows


def evaluate(model: str | os.PathLike[str] | Trained, data: Any, positive_class: str | None = None) -> dict[str, Any]:
    """Scores with 95% bootstrap intervals, on the test split of `data`. Classes are matched by name.

    Data without a test split is scored whole, less the samples that went into the model's run.
    """
    trained, source = load_model(model), open_source(data)
    check_kind(trained, source)
    classes = match_classes(source.classes, trained.classes, source.origin)
    positive = choose_positive(trained.classes, positive_class or trained.positive_class)
    rows, decoded = _test_rows(trained, source), decoder(source, trained.preprocess)
    decoded.load(rows)
    trained.model.to(default_device())
    predictions = predict_rows(trained, decoded, rows, classes)
    if positive != trained.positive_class:
        flipped = None if predictions.thresholds is None else 1 - predictions.thresholds
        predictions = dataclasses.replace(predictions, positive=trained.classes.index(positive), thresholds=flipped)
    scores = score(predictions, intervals=True)
    return scores | {"positive_class": positive}
