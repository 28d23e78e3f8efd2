"""`demo`: the whole lung pipeline on simulated exams."""

import os
from dataclasses import dataclass
from pathlib import Path

import timm

from ..artifacts.record import RunRecord
from ..data.lung.preparing import prepare
from ..data.lung.simulate import CLASSES, simulate_cohort
from ..inference.prediction import Prediction, predict
from ..storage import output_folder, write_json
from .run import train


@dataclass(frozen=True)
class Demo:
    record: RunRecord
    truth: str  # the class that the new patient was simulated with
    prediction: Prediction
    parameters: int  # of the model as timm reloads it


def demo(out: str | os.PathLike[str], *, device: str | None = None) -> Demo:
    """Simulate 32 patients in `out`, prepare, train, and predict for one more. An earlier demo is replaced."""
    out = Path(out).expanduser()
    with output_folder(out, "demo.json", overwrite=True) as stage:
        simulate_cohort(stage / "manifest.csv", [0, 1] * 16, seed=1)
        simulate_cohort(stage / "new_patient.csv", [1], seed=2, labelled=False)
        prepare(stage / "manifest.csv", stage / "prepared")
        record = train(stage / "prepared", stage / "run", device=device)
        (prediction,) = predict(stage / "run", stage / "new_patient.csv", device=device)
        model = timm.create_model(f"local-dir:{stage / 'run'}", pretrained=True)
        write_json(stage / "demo.json", {"simulated": True})
    return Demo(record, CLASSES[1], prediction, sum(parameter.numel() for parameter in model.parameters()))
