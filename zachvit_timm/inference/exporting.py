"""`export`: a model as one ONNX file, checked against PyTorch."""

import contextlib
import dataclasses
import json
import logging
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import onnxruntime
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..artifacts.model_folder import Trained, load_model
from ..errors import InputError, blame
from ..storage import check_output_file, replacing
from .forward import logits, with_both_classes

TOLERANCE = 1e-4  # on probabilities


class _Deployed(nn.Module):
    def __init__(self, trained: Trained) -> None:
        super().__init__()
        self.model = trained.model
        self.mean, self.std = (
            nn.Buffer(255 * torch.tensor(values)[:, None, None])
            for values in (trained.preprocess.mean, trained.preprocess.std)
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        scores = with_both_classes(self.model((pixels - self.mean) / self.std))
        return scores.softmax(1), scores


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

    It takes `pixels`, float32 [batch, channels, height, width] from 0 to 255, and gives `probabilities` and `logits`.
    """
    check_output_file(out := Path(out), ".onnx", overwrite)
    trained, generator = load_model(model), torch.Generator().manual_seed(0)
    channels, *size = trained.preprocess.input_size
    pixels = F.interpolate(255 * torch.rand(3, channels, 14, 14, generator=generator), size, mode="bilinear")
    with blame(model, "cannot be exported"), _without_exporter_notes():
        program = torch.onnx.export(
            _Deployed(trained).cpu().eval(),
            (pixels[:2],),
            input_names=["pixels"],
            output_names=["probabilities", "logits"],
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
            answers = [session.run(["probabilities"], {"pixels": batch.numpy()})[0] for batch in (pixels, pixels[:1])]
        expected = logits(trained, pixels.clone()).softmax(1).numpy()
        error = max(float(abs(answer - expected[: len(answer)]).max()) for answer in answers)
        if not error <= TOLERANCE:
            raise InputError(f"{model}: its ONNX form differs from PyTorch by {error:.2g}, so {out} was not written.")
    return error
