"""`pretrain`: a model learns a teacher's features from images that have no labels."""

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from ..artifacts.licences import data_licence, flattened
from ..artifacts.model_folder import Trained, described, save_model, stored_licences
from ..artifacts.provenance import Seen, marks_of, read_seen, save_seen
from ..artifacts.record import hardware, versions
from ..data.opening import list_rows
from ..data.samples import Samples, check, open_samples
from ..data.summary import announce, describe
from ..errors import InputError
from ..progress import shown
from ..specs import Preprocess, RunSpec, override
from ..storage import WORK, check_output, digest, read_json, write_json
from .batches import Examples, Pool
from .features import FeatureTeacher, KeptFeatures
from .loop import Loop
from .matching import WINDOW, KeptMatching, LiveMatching
from .objectives import Objective
from .plan import Plan
from .processes import Processes
from .recipes import LIVE_PRETRAINING, PRETRAINING, can_freeze_early, precision
from .start import Start, find_start, standardised
from .teacher import apart_from
from .workspace import Workspace

FORMAT_VERSION = 1
RECORD = "pretraining.json"
MAX_IMAGES = 200_000
TEACHER_SIZE = 224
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


def _plan(spec: RunSpec, samples: Samples, start: Start, live: bool) -> Plan:
    built = start.build((), spec.image_size, spec.seed, drop_rate=0.0 if start.traits.own else None)
    changes = {name: getattr(spec, name) for name in ("epochs", "lr", "batch_size", "mirror")}
    recipe = override(
        LIVE_PRETRAINING if live else PRETRAINING,
        **changes,
        freeze_early=can_freeze_early(start.traits, start.pretrained),
        stem_share=None if start.pretrained else 1.0,
    )
    return Plan(spec, start, override(built, preprocess=override(built.preprocess, scale=samples.scale)), recipe)


def _window(plan: Plan) -> float:
    """Whole 16 px cells. Models that take one size only see it all, and order-free ones a share of the patches."""
    side = plan.template.preprocess.input_size[1]
    if plan.start.traits.order_free or described(plan.start.where)[1].get("fixed_input_size") or side <= 96:
        return 1.0
    return round(side * WINDOW / 16) * 16 / side


def _stored_form(start: Start, size: int | None, live: bool) -> Preprocess:
    """Live views are cut from a larger image, as they zoom in."""
    return start.form(round((size or start.input_size[1]) / WINDOW / 16) * 16 if live else size)


def _objective(
    plan: Plan, teacher: Trained, weights: str, live: bool, samples: Samples, rows: np.ndarray, workspace: Workspace
) -> Objective:
    trained, device = plan.fresh(workspace.device), workspace.device
    form = override(_stored_form(plan.start, plan.spec.image_size, live), scale=samples.scale)
    pixels = workspace.pixels(samples, form, rows)
    trained = trained if plan.start.pretrained else standardised(trained, pixels, rows)
    examples, features = Examples([Pool(pixels, rows)], device), FeatureTeacher(teacher, device)
    if live:
        return LiveMatching(trained, examples, plan.recipe, features)
    kept = KeptFeatures(features, weights, workspace.pixels(samples, teacher.preprocess, rows[:0]), rows)
    return KeptMatching(trained, examples, plan.recipe, kept, _window(plan))


def _save_student(folder: Path, trained: Trained, origins: list[Start], samples: Samples, rows: np.ndarray) -> None:
    """It inherits the licences of the weights that it learned from, and counts as having seen what they have."""
    licences = {origin.name: stored_licences(origin.where) for origin in origins}
    save_model(override(trained, licences=flattened(licences | {"": (data_licence(samples.listing.credit),)})), folder)
    save_seen(folder, Seen(marks_of(samples, rows)) | read_seen(*(origin.where for origin in origins)))


def pretrain(
    data: Any,
    out: str | os.PathLike[str],
    teacher: str | os.PathLike[str],
    *,
    exclude: Any = None,
    live: bool = False,
    teacher_size: int | None = None,
    overwrite: bool = False,
    device: str | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Write the model folder `out`, from which `train` can start, and return what its pretraining.json says.

    `exclude` is a study whose images, copies and patients stay out. A `live` teacher sees every view;
    otherwise it sees each image once. A killed run goes on when the call is made again.
    """
    if unknown := settings.keys() - set(_SETTINGS):
        raise TypeError(f"pretrain() takes {', '.join(_SETTINGS)}, not {', '.join(unknown)}.")
    out, spec, processes = Path(out).expanduser(), RunSpec(**settings), Processes.launched(device)
    check_output(out, RECORD, overwrite)
    start, master = find_start(spec), find_start(RunSpec(str(teacher), pretrained=True, image_size=teacher_size))
    teaching = {"teacher": master.label, "live": live}
    teaching["teacher_size"] = size = teacher_size or min(TEACHER_SIZE, master.input_size[1])
    with shown(False) if processes.rank else contextlib.nullcontext(), processes.forked_rng():
        listing, workspace = list_rows(data, spec.columns, labelled=False), Workspace(processes)
        if listing.exam_looks or len(listing.ids) > MAX_IMAGES:
            raise InputError(f"{listing.origin}: pretraining takes up to {MAX_IMAGES:,} images, and no exams.")
        samples = check(listing, spec.columns, labelled=False, keep=_stored_form(start, spec.image_size, live))
        rows, left_out = _rows(samples, exclude)
        plan, model = _plan(spec, samples, start, live), master.build((), size, 0)
        keys = samples.keys[rows].tolist()
        key = digest(FORMAT_VERSION, start.label, spec.seed, plan.described(), master.content, live, size, keys)
        with processes.writing(out, RECORD, overwrite, key) as stage:
            if stage:
                announce(samples.origin, describe(samples, rows)[:1], left_out)
            objective = _objective(plan, model, str(master.content), live, samples, rows, workspace)
            progress = Loop(objective, plan.recipe, spec.seed, processes).run(out / WORK / f"{key}.safetensors")
            if stage:
                _save_student(stage, objective.trained, [master, *[start] * start.pretrained], samples, rows)
                record = {
                    "format_version": FORMAT_VERSION,
                    "settings": {name: getattr(spec, name) for name in _SETTINGS}
                    | {"model": start.label, "pretrained": start.pretrained, **teaching},
                    "recipe": dataclasses.asdict(plan.recipe),
                    "data": {"fingerprint": samples.fingerprint, "images": len(rows), "left_out": left_out},
                    "parameters": sum(parameter.numel() for parameter in objective.trained.model.parameters()),
                    "precision": precision(plan.recipe, processes.device),
                    "history": progress.history,
                    "timing": {"train_seconds": progress.seconds},
                    "hardware": hardware(processes.device, processes.count),
                    "versions": versions(),
                }
                write_json(stage / RECORD, record)
    return read_json(out / RECORD)
