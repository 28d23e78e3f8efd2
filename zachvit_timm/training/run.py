"""`train`: data and settings in, a run folder out."""

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from ..artifacts.model_folder import save_model
from ..artifacts.provenance import save_seen
from ..artifacts.record import RECORD
from ..data.opening import open_source
from ..errors import InputError
from ..progress import shown
from ..scoring.figures import save_overview
from ..scoring.predictions import pooled, save_predictions
from ..specs import RunSpec
from ..storage import WORK, check_output, output_folder, read_json, write_json
from .experiment import Experiment, Outcome
from .fitting import Fitter
from .loop import start_accelerator


def train(data: Any, out: str | os.PathLike[str], *, overwrite: bool = False, **settings: Any) -> dict[str, Any]:
    """Train a model on `data`, write the run folder `out`, and return its record.

    `settings` are the fields of `RunSpec`. A killed run goes on when the same call is made again.
    """
    out, spec = Path(out).expanduser(), RunSpec(**settings)
    check_output(out, RECORD, overwrite)
    accelerator = start_accelerator()
    with contextlib.nullcontext() if accelerator.is_main_process else shown(False):
        experiment = Experiment(spec, open_source(data))
        fitter, work = Fitter(experiment.source, accelerator.device, accelerator), out / WORK
        others = [path for path in work.glob("[!.]*.safetensors") if not path.name.startswith(experiment.key)]
        if others and not overwrite:
            raise InputError(
                f"{out}: holds an unfinished run with other settings or data. Repeat its command to finish it, "
                "or pass --overwrite."
            )
        accelerator.wait_for_everyone()
        if accelerator.is_main_process:
            with output_folder(out, RECORD, overwrite) as stage:
                save_run(experiment.run(fitter, work), stage)
        else:
            experiment.run(fitter, work)
    accelerator.wait_for_everyone()
    return read_json(out / RECORD)


def save_run(outcome: Outcome, folder: Path) -> None:
    save_model(outcome.trained, folder)
    save_seen(folder, outcome.trained_on, outcome.reserved)
    folds = [dataclasses.replace(part, folds=np.full(len(part), str(at))) for at, part in enumerate(outcome.test, 1)]
    test = pooled(folds if outcome.record["folds"] else outcome.test)
    save_predictions(folder / "predictions.csv", {"validation": outcome.validation, "test": test})
    save_overview(folder / "report.png", outcome.record["history"], test)
    write_json(folder / RECORD, outcome.record)
