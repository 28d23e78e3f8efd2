"""One run of a suite: an ordinary run folder, whose record also has what the leaderboard shows."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..artifacts.record import RECORD
from ..scoring.metrics import roc_curves
from ..scoring.predictions import pooled
from ..storage import WORK, output_folder
from ..training.experiment import Experiment
from ..training.fitting import Fitter
from ..training.run import save_run
from .efficiency import inference_step, time_calls

ROC_POINTS = 41


def run_experiment(experiment: Experiment, fitter: Fitter, dataset: str, folder: Path) -> dict[str, Any]:
    with output_folder(folder, RECORD, overwrite=False) as stage:
        outcome = experiment.run(fitter, folder / WORK)
        trained, rates = outcome.trained, np.linspace(0, 1, ROC_POINTS)
        image = torch.zeros(1, *trained.preprocess.input_size, device=fitter.device)
        curves = roc_curves(pooled(outcome.test).by_patient()).values()
        outcome.record["bench"] = {
            "dataset": dataset,
            "latency_ms": 1e3 * time_calls(inference_step(trained.model, image), 0.05)[1],
            # True positive rates at evenly spaced false positive rates, averaged over the classes.
            "roc": np.mean([np.interp(rates, *curve) for curve in curves], 0).round(3).tolist() if curves else None,
        }
        save_run(outcome, stage)
    return outcome.record
