"""`train`: data and settings in, a run folder out."""

import contextlib
import os
from pathlib import Path
from typing import Any

from ..artifacts.model_folder import save_model
from ..artifacts.provenance import save_seen
from ..artifacts.record import RECORD, RunRecord, current_record
from ..data.opening import list_rows
from ..data.samples import check
from ..data.summary import announce
from ..progress import shown
from ..scoring.predictions import PREDICTIONS, save_predictions
from ..specs import RunSpec
from ..storage import WORK, check_output, read_json, write_json
from .experiment import Experiment, Outcome
from .plan import exam_settings
from .processes import Processes
from .start import find_start
from .workspace import Workspace

_KEPT_ANYWAY = 2500  # images: up to here, pixels are kept while they are read, even if --shots will use few


def train(
    data: Any, out: str | os.PathLike[str], *, overwrite: bool = False, device: str | None = None, **settings: Any
) -> RunRecord:
    """Train a model on `data`, write the run folder `out`, and return its record.

    `settings` are the fields of `RunSpec`. A killed run goes on when the same call is made again.
    """
    out, spec = Path(out).expanduser(), RunSpec(**settings)
    check_output(out, RECORD, overwrite)
    processes = Processes.launched(device)
    with shown(False) if processes.rank else contextlib.nullcontext():
        listing = list_rows(data, spec.columns)
        start = find_start(spec, exams=bool(listing.exam_looks))
        exam_settings(spec, listing, start)  # a mistake in them is found before the data is read
        keep = start.form(spec.image_size) if not spec.shots or len(listing.ids) <= _KEPT_ANYWAY else None
        experiment = Experiment(spec, check(listing, spec.columns, keep=keep), Workspace(processes), start)
        with processes.writing(out, RECORD, overwrite, experiment.key) as stage:
            if stage:
                announce(listing.origin, experiment.holdout.summary, experiment.holdout.left_out)
            outcome = experiment.run(out / WORK)
            if stage:
                save_run(outcome, stage)
                _save_reports(outcome, stage)
    return current_record(read_json(out / RECORD), out / RECORD)


def save_run(outcome: Outcome, folder: Path) -> None:
    save_model(outcome.trained, folder)
    save_seen(folder, outcome.seen)
    save_predictions(folder / PREDICTIONS, {"validation": outcome.validation, "test": outcome.test})
    write_json(folder / RECORD, outcome.record)


def _save_reports(outcome: Outcome, folder: Path) -> None:
    from ..scoring.figures import save_overview  # matplotlib is slow to load
    from ..scoring.report import save_report

    save_overview(folder / "report.png", outcome.record["history"], outcome.test)
    save_report(
        folder, outcome.test, outcome.record, lambda at: outcome.pixels.take([outcome.test_rows[at]])[0].numpy()
    )
