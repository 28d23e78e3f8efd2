"""`export`: a model as one ONNX file, checked against PyTorch."""

import contextlib
import dataclasses
import json
import logging
import math
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..artifacts.model_folder import Trained, load_model
from ..errors import InputError, blame
from ..extras import require
from ..scoring.predictions import decide
from ..storage import check_output_file, replacing
from .forward import logits, probabilities, with_both_classes

TOLERANCE = 1e-4  # on probabilities


def _log_odds(threshold: float) -> float:
    """In float32, probabilities near 1 all round to it, and their log-odds stay apart."""
    inside = min(max(threshold, math.ulp(0)), math.nextafter(1, 0))
    return math.log(inside) - math.log1p(-inside)


class _Deployed(nn.Module):
    def __init__(self, trained: Trained) -> None:
        super().__init__()
        self.model, self.positive, self.threshold = trained.model, trained.positive, trained.threshold
        self.mean, self.std = (
            nn.Buffer(255 * torch.tensor(values)[:, None, None])
            for values in (trained.preprocess.mean, trained.preprocess.std)
        )

    def _label(self, scores: Tensor) -> Tensor:
        """`decide` as a graph. `export` checks the two against each other."""
        if self.positive is None or self.threshold is None:
            return scores.argmax(1)
        found = scores[:, self.positive] - scores[:, 1 - self.positive] >= _log_odds(self.threshold)
        return (found if self.positive else ~found).long()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        scores = with_both_classes(self.model((pixels - self.mean) / self.std))
        return scores.softmax(1), scores, self._label(scores)


@contextlib.contextmanager
def _without_exporter_notes() -> Iterator[None]:
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def export(model: str | os.PathLike[str] | Trained, out: str | os.PathLike[str], overwrite: bool = False) -> float:
    """Write `out`, and return the largest difference between its probabilities and PyTorch's.

    It takes `pixels`, float32 [batch, channels, height, width] from 0 to 255, and gives `probabilities`, `logits`
    and `label`, the index of the class that `predict` calls.
    """
    check_output_file(out := Path(out), ".onnx", overwrite)
    onnxruntime, _ = (require(module, "exporting to ONNX") for module in ("onnxruntime", "onnxscript"))
    trained, generator = load_model(model), torch.Generator().manual_seed(0)
    channels, *size = trained.preprocess.input_size
    pixels = F.interpolate(255 * torch.rand(3, channels, 14, 14, generator=generator), size, mode="bilinear")
    with blame(model, "cannot be exported"), _without_exporter_notes():
        program = torch.onnx.export(
            _Deployed(trained).cpu().eval(),
            (pixels[:2],),
            input_names=["pixels"],
            output_names=["probabilities", "logits", "label"],
            dynamic_shapes=({0: "batch"},),
            dynamo=True,
            verbose=False,
        )
        assert program
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # stack traces, with this machine's paths
    described = {"labels": trained.classes, "preprocess": dataclasses.asdict(trained.preprocess)}
    for key, value in (described | {"positive_class": trained.positive_class, "threshold": trained.threshold}).items():
        program.model.metadata_props[key] = json.dumps(value)
    with replacing(out) as scratch:
        program.save(scratch, external_data=False)
        with blame(model, "was exported, but ONNX Runtime cannot run it"):
            session = onnxruntime.InferenceSession(scratch, providers=["CPUExecutionProvider"])
            answers = [session.run(None, {"pixels": batch.numpy()}) for batch in (pixels, pixels[:1])]
        expected = logits(trained, pixels.clone()).softmax(1).numpy()
        error = max(float(abs(answer - expected[: len(answer)]).max()) for answer, _, _ in answers)
        if not error <= TOLERANCE:
            raise InputError(f"{model}: its ONNX form differs from PyTorch by {error:.2g}, so {out} was not written.")
        for _, scores, labels in answers:
            if (labels != decide(probabilities(torch.from_numpy(scores)), trained.positive, trained.threshold)).any():
                raise InputError(f"{model}: its ONNX form calls other classes than predict, so {out} was not written.")
    return error
