"""`evaluate`: a trained model's scores on data that it has not seen."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..artifacts.model_folder import Trained, load_model, recorded_name
from ..artifacts.provenance import read_seen
from ..artifacts.record import versions
from ..data.names import canonical, choose_positive, match_classes
from ..data.pixel_cache import PixelCache
from ..data.samples import Samples, open_samples
from ..data.summary import announce, describe, grouping
from ..devices import find_device
from ..errors import InputError
from ..scoring.metrics import score, subgroup_scores
from ..scoring.predictions import PREDICTIONS, save_predictions
from ..specs import Columns
from ..storage import check_output, output_folder, write_json
from .forward import predict_rows

FORMAT_VERSION = 1
EVALUATION = "evaluation.json"
USED = "the model's run used them, or others of their group"


def _check_kind(trained: Trained, samples: Samples) -> None:
    layout, prepared = trained.preprocess.layout, samples.listing.layout
    if samples.exams != bool(layout):
        has, needs = ("exams", "single images") if samples.exams else ("images", "exams (a manifest of clips)")
        hint = " If each row is one image, name its column with --image-column." * (samples.exams and not prepared)
        raise InputError(f"{samples.origin}: holds {has}, but the model was trained on {needs}.{hint}")
    if prepared not in (None, layout):
        raise InputError(f"{samples.origin}: was prepared as {prepared}, but the model reads {layout}.")
    own, given = trained.preprocess.scale, samples.scale
    if own and given and len(samples) >= 20 and own[1] - own[0] > 8 * (given[1] - given[0]):
        raise InputError(
            f"{samples.origin}: its deep images run from {given[0]:g} to {given[1]:g}, and the model's ran from "
            f"{own[0]:g} to {own[1]:g}, so they would be nearly black. Save them at that depth, or at 8 bits."
        )


def _model_classes(trained: Trained, samples: Samples, class_map: Mapping[str, str]) -> np.ndarray:
    """The model's index for each class of the data."""
    match_classes(list(class_map.values()), trained.classes, "--map")
    renamed = {canonical(theirs): ours for theirs, ours in class_map.items()}
    try:
        return match_classes(
            [renamed.get(canonical(name), name) for name in samples.classes], trained.classes, samples.origin
        )
    except InputError as error:
        raise InputError(f"{error} Match it with --map THEIRS=OURS.") from None


def _with_positive(trained: Trained, wanted: str | None) -> Trained:
    """Seen from the other class, a threshold makes the same calls."""
    positive = choose_positive(trained.classes, wanted or trained.positive_class)
    if positive == trained.positive_class:
        return trained
    threshold = None if trained.threshold is None else float(np.nextafter(1 - trained.threshold, 1))
    return dataclasses.replace(trained, positive_class=positive, threshold=threshold)


def _unseen_rows(trained: Trained, samples: Samples) -> np.ndarray:
    rows = np.flatnonzero(~read_seen(trained.folder).among(samples, reserved=True))
    if not len(rows):
        raise InputError(
            f"{samples.origin}: has nothing to score, since the model's run used all of it. "
            "After --folds, the cross-validated scores are in run.json."
        )
    return rows


def evaluate(
    model: str | os.PathLike[str] | Trained,
    data: Any,
    positive_class: str | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    by: str | Sequence[str] = (),
    class_map: Mapping[str, str] | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Scores with 95% intervals on the test split of `data`, or on all of it, less what the model's run used.

    Classes are matched by name, or by `class_map`. `by` adds `subgroups`. `out` keeps predictions, scores and a report.
    """
    if out is not None:
        check_output(Path(out).expanduser(), EVALUATION, overwrite)
    trained, target = _with_positive(load_model(model), positive_class), find_device(device)
    columns = Columns(image_column, label_column, group_column)
    samples = open_samples(data, columns, keep=trained.preprocess, only="test")
    _check_kind(trained, samples)
    classes, by = (
        _model_classes(trained, samples, class_map or {}),
        list(map(samples.column, [by] if isinstance(by, str) else by)),
    )
    rows = _unseen_rows(trained, samples)
    summary = ["The test split is scored."] * bool(samples.parts[0] == "test") + describe(samples, rows)
    left_out = {**samples.left_out, **({USED: len(samples) - len(rows)} if len(rows) < len(samples) else {})}
    announce(samples.origin, summary, left_out)

    trained.model.to(target)
    pixels = PixelCache()(samples, trained.preprocess, rows)
    test = predict_rows(trained, pixels, rows, classes)
    scores, subgroups = score(test, intervals=True), subgroup_scores(test, by)
    if out is not None:
        from ..scoring.report import save_report  # matplotlib is slow to load

        record = {
            "format_version": FORMAT_VERSION,
            "model": recorded_name(model if isinstance(model, str) else str(trained), trained.folder),
            "parameters": sum(parameter.numel() for parameter in trained.model.parameters()),
            "input_size": list(trained.preprocess.input_size),
            "threshold": trained.threshold,
            "data": {
                "classes": list(trained.classes),
                "positive_class": trained.positive_class,
                "exams": samples.exams,
                "summary": summary,
                "left_out": left_out,
                "grouping": grouping(samples),
                "class_map": dict(class_map or {}),
            },
            "test": scores,
            "subgroups": subgroups,
            "versions": versions(),
        }
        with output_folder(Path(out).expanduser(), EVALUATION, overwrite) as stage:
            save_predictions(stage / PREDICTIONS, {"test": test})
            save_report(stage, test, record, lambda at: pixels.take([rows[at]])[0].numpy())
            write_json(stage / EVALUATION, record)
    return scores | {"positive_class": trained.positive_class} | ({"subgroups": subgroups} if by else {})
