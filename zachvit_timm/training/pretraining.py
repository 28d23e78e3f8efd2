"""`pretrain`: a model learns a teacher's features from images that have no labels."""

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from ..artifacts.model_folder import described, save_model
from ..artifacts.provenance import Seen, marks_of, read_seen, save_seen
from ..artifacts.record import hardware, versions
from ..data.opening import list_rows
from ..data.samples import Samples, check, open_samples
from ..data.summary import announce, describe
from ..errors import InputError
from ..progress import shown
from ..specs import RunSpec, override
from ..storage import WORK, check_output, digest, read_json, write_json
from .batches import Examples, Pool
from .features import FeatureTargets
from .loop import Loop
from .objectives import Matching
from .plan import Plan
from .processes import Processes
from .recipes import PRETRAINING
from .start import Start, find_start, standardised
from .teacher import apart_from
from .workspace import Workspace

FORMAT_VERSION = 1
RECORD = "pretraining.json"
MAX_IMAGES = 200_000
TEACHER_SIZE = 224
_WINDOW = 0.7  # of the image's side, which a convolutional student sees in a step
_SETTINGS = (
    "model",
    "pretrained",
    "seed",
    "epochs",
    "lr",
    "batch_size",
    "image_size",
    "mirror",
    "image_column",
    "group_column",
)


def _rows(samples: Samples, exclude: Any) -> tuple[np.ndarray, dict[str, int]]:
    rows = offered = samples.training_rows()
    if exclude is not None:
        study = open_samples(exclude, labelled=False)
        rows = apart_from(samples, study, np.arange(len(study)))
    if len(rows) < 2:
        raise InputError(f"{samples.origin}: has {len(rows)} images to pretrain on, and needs at least 2.")
    counts = {
        "in a validation or test split": len(samples) - len(offered),
        "in the excluded data": len(offered) - len(rows),
    }
    return rows, {**samples.left_out, **{reason: count for reason, count in counts.items() if count}}


def _plan(spec: RunSpec, samples: Samples, start: Start) -> Plan:
    built = start.build((), spec.image_size, spec.seed, drop_rate=0.0 if start.traits.own else None)
    changes = {name: getattr(spec, name) for name in ("epochs", "lr", "batch_size", "mirror")}
    recipe = override(
        PRETRAINING, **changes, freeze_early=start.pretrained, stem_share=None if start.pretrained else 1.0
    )
    return Plan(spec, start, override(built, preprocess=override(built.preprocess, scale=samples.scale)), recipe)


def _window(plan: Plan) -> float:
    """Whole 16 px cells. Models that take one size only see it all, and order-free ones a share of the patches."""
    side = plan.template.preprocess.input_size[1]
    if plan.start.traits.order_free or described(plan.start.where)[1].get("fixed_input_size") or side <= 96:
        return 1.0
    return round(side * _WINDOW / 16) * 16 / side


def pretrain(
    data: Any,
    out: str | os.PathLike[str],
    teacher: str | os.PathLike[str],
    *,
    exclude: Any = None,
    overwrite: bool = False,
    device: str | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Write the model folder `out`, from which `train` can start, and return what its pretraining.json says.

    `exclude` is a study whose images, copies and patients stay out. A killed run goes on when the call is made again.
    """
    if unknown := settings.keys() - set(_SETTINGS):
        raise TypeError(f"pretrain() takes {', '.join(_SETTINGS)}, not {', '.join(unknown)}.")
    out, spec, processes = Path(out).expanduser(), RunSpec(**settings), Processes.launched(device)
    check_output(out, RECORD, overwrite)
    start, master = find_start(spec), find_start(RunSpec(str(teacher), pretrained=True))
    with shown(False) if processes.rank else contextlib.nullcontext(), processes.forked_rng():
        listing, workspace = list_rows(data, spec.columns, labelled=False), Workspace(processes)
        if listing.exam_looks or len(listing.ids) > MAX_IMAGES:
            raise InputError(f"{listing.origin}: pretraining takes up to {MAX_IMAGES:,} images, and no exams.")
        samples = check(listing, spec.columns, labelled=False, keep=start.form(spec.image_size))
        rows, left_out = _rows(samples, exclude)
        plan, model = _plan(spec, samples, start), master.build((), min(TEACHER_SIZE, master.input_size[1]), 0)
        key = digest(
            FORMAT_VERSION, start.label, spec.seed, plan.described(), master.content, samples.keys[rows].tolist()
        )
        with processes.writing(out, RECORD, overwrite, key) as stage:
            if stage:
                announce(samples.origin, describe(samples, rows)[:1], left_out)
            shown_to_teacher = workspace.pixels(samples, model.preprocess, rows[:0])
            targets = FeatureTargets(model, str(master.content), shown_to_teacher, rows, processes.device)
            trained = plan.fresh(processes.device)
            pixels = workspace.pixels(samples, trained.preprocess, rows)
            trained = trained if start.pretrained else standardised(trained, pixels, rows)
            objective = Matching(
                trained, Examples([Pool(pixels, rows)], processes.device), plan.recipe, targets, _window(plan)
            )
            progress = Loop(objective, plan.recipe, spec.seed, processes).run(out / WORK / f"{key}.safetensors")
            if stage:
                save_model(trained, stage)
                inherited = read_seen(master.where, start.where if start.pretrained else None)
                save_seen(stage, Seen(marks_of(samples, rows)) | inherited)
                record = {
                    "format_version": FORMAT_VERSION,
                    "settings": {name: getattr(spec, name) for name in _SETTINGS}
                    | {"model": start.label, "pretrained": start.pretrained, "teacher": master.label},
                    "recipe": dataclasses.asdict(plan.recipe),
                    "data": {"fingerprint": samples.fingerprint, "images": len(rows), "left_out": left_out},
                    "parameters": sum(parameter.numel() for parameter in trained.model.parameters()),
                    "history": progress.history,
                    "timing": {"train_seconds": progress.seconds},
                    "hardware": hardware(processes.device, processes.count),
                    "versions": versions(),
                }
                write_json(stage / RECORD, record)
    return read_json(out / RECORD)
