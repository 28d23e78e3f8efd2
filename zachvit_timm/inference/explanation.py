"""`explain`: where the evidence for a class is, in an image or an exam."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from ..artifacts.model_folder import Trained, load_model
from ..data.names import match_classes
from ..devices import find_device
from ..errors import InputError
from ..models.heads import Prototypes
from ..scoring.predictions import decide
from ..storage import check_output_file, replacing
from .evidence_picture import Explanation, save_evidence
from .forward import logits, probabilities
from .inputs import Failure, read_inputs
from .relevance import cell_of_pixel, relevance


def explain(
    model: str | os.PathLike[str] | Trained,
    inputs: Any,
    out: str | os.PathLike[str] | None = None,
    label: str | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> Explanation:
    """Explain one image or exam, for `label` or else the predicted class, and draw it in the PNG file `out`."""
    if out is not None:
        check_output_file(Path(out), ".png", overwrite)
    trained = load_model(model)
    trained.model.to(find_device(device))
    count, samples = read_inputs(inputs, trained.preprocess)
    if count != 1:
        raise InputError(f"explain takes one image or one exam, and was given {count}.")
    sample = next(samples)
    if isinstance(sample, Failure):
        raise sample.error
    pixels = torch.tensor(sample.pixels)
    scores = logits(trained, pixels[None])
    chances = probabilities(scores)
    target = int(
        decide(chances, trained.positive, trained.threshold)[0]
        if label is None
        else match_classes([label], trained.classes, "label")[0]
    )
    evidence, cells = relevance(trained, pixels, target).numpy(), cell_of_pixel(trained).numpy()
    per_pixel = (evidence.ravel() / np.bincount(cells.ravel()))[cells]
    parts = [
        {
            "view": view,
            "position": position,
            "box": box,
            "relevance": float(per_pixel[box[1] : box[3], box[0] : box[2]].sum()),
        }
        for view, position, box in sample.places
    ]
    head, distances = trained.model.get_classifier(), None
    if isinstance(head, Prototypes) and head.out_features > 1:
        distances = dict(zip(trained.classes, (-scores[0] / F.softplus(head.raw_scale).item()).tolist(), strict=True))
    named = dict(zip(trained.classes, chances[0].tolist(), strict=True))
    explanation = Explanation(trained.classes[target], named, evidence, distances, parts)
    if out is not None:
        with replacing(Path(out)) as scratch:
            save_evidence(scratch, sample.pixels, per_pixel, explanation)
    return explanation
