"""One run of a suite: an ordinary run folder, whose record also has what the leaderboard shows."""

from pathlib import Path

import numpy as np
import torch

from ..artifacts.record import RECORD, RunRecord
from ..scoring.metrics import roc_curves
from ..storage import WORK, output_folder
from ..training.experiment import Experiment
from ..training.run import save_run
from .efficiency import inference_step, time_calls

ROC_POINTS = 41


def run_experiment(experiment: Experiment, dataset: str, folder: Path) -> RunRecord:
    with output_folder(folder, RECORD, overwrite=False) as stage:
        outcome = experiment.run(folder / WORK)
        trained, rates = outcome.trained, np.linspace(0, 1, ROC_POINTS)
        image = torch.zeros(1, *trained.preprocess.input_size, device=experiment.workspace.device)
        curves = roc_curves(outcome.test.by_patient()).values()
        outcome.record["bench"] = {
            "dataset": dataset,
            "latency_ms": 1e3 * time_calls(inference_step(trained.model, image), 0.05)[1],
            # True positive rates at evenly spaced false positive rates, averaged over the classes.
            "roc": np.mean([np.interp(rates, *curve) for curve in curves], 0).round(3).tolist() if curves else None,
        }
        save_run(outcome, stage)
    return outcome.record
