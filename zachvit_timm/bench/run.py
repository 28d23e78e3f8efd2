"""One run of a suite: a run folder without the report, whose record also has what the leaderboard shows."""

from pathlib import Path

import numpy as np

from ..artifacts.record import RECORD, RunRecord
from ..scoring.metrics import roc_curves
from ..storage import WORK, output_folder
from ..training.experiment import Experiment
from ..training.run import save_run

ROC_POINTS = 41


def run_experiment(experiment: Experiment, dataset: str, folder: Path, sharing: int) -> RunRecord:
    with output_folder(folder, RECORD, overwrite=False) as stage:
        outcome = experiment.run(folder / WORK)
        rates = np.linspace(0, 1, ROC_POINTS)
        curves = roc_curves(outcome.test.by_patient()).values()
        outcome.record["bench"] = {
            "dataset": dataset,
            "sharing": sharing,
            # True positive rates at evenly spaced false positive rates, averaged over the classes.
            "roc": np.mean([np.interp(rates, *curve) for curve in curves], 0).round(3).tolist() if curves else None,
        }
        save_run(outcome, stage)
    return outcome.record
