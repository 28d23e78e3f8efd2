"""A teacher's probabilities for the images that have no label."""

import dataclasses
import logging
from pathlib import Path

import numpy as np
import torch

from ..artifacts.model_folder import Trained, load_model, locate, stored_settings
from ..data.files import walk
from ..data.names import listed, match_classes
from ..data.opening import open_source
from ..data.samples import Source
from ..data.splits import Split
from ..errors import InputError
from ..inference.forward import probabilities, row_logits
from ..specs import Preprocess, RunSpec
from .fitting import Fitter

MAX_UNLABELLED = 50_000  # from each of the two origins; more are sampled down to this
_THUMBNAIL = Preprocess((1, 16, 16))


def open_unlabelled(name: str) -> tuple[Source, np.ndarray]:
    """A folder of images at any depth, or a data set whose labels are ignored; and the rows to use."""
    path = Path(name).expanduser()
    files = list(walk(path)) if path.is_dir() else []
    if path.is_dir() and not any(file.suffix.lower() in (".parquet", ".arrow") for file in files):
        ids, blank = [str(file.relative_to(path)) for file in files], np.zeros(len(files), np.int64)
        source = Source(name, ("",), ids, blank, np.full(len(files), ""), ids, lambda rows: (files[at] for at in rows))
    else:
        source = open_source(name, labelled=False)
    if source.exams:
        raise InputError(f"{name}: holds exams. Unlabelled data must be images.")
    return source, np.flatnonzero(np.isin(source.parts, ("train", "")))


def _without_held_out(fitter: Fitter, split: Split, source: Source, rows: np.ndarray) -> np.ndarray:
    """Drop held-out patients, and copies of held-out images even if they were renamed or compressed again."""
    held_out = np.concatenate([split.validation, split.test])
    if source.patients is not None and fitter.source.patients is not None:
        rows = rows[~np.isin(source.patients[rows], fitter.source.patients[held_out])]
    if not len(held_out) or not len(rows):
        return rows
    known = fitter.decoded(_THUMBNAIL, held_out).take(held_out).flatten(1).float()
    offered = fitter.decoded(_THUMBNAIL, rows, source).take(rows).flatten(1).float()
    nearest = torch.cat([torch.cdist(chunk, known).amin(1) for chunk in offered.split(1024)])
    kept = rows[(nearest > 16).numpy()]  # more than one grey level apart, as a root mean square
    if len(kept) < len(rows):
        message = "%s: leaving out %d unlabelled images that match validation or test images."
        logging.getLogger(__name__).info(message, source.origin, len(rows) - len(kept))
    return kept


def _teacher(fitter: Fitter, spec: RunSpec, split: Split, checkpoint: Path | None) -> Trained:
    """A finished run teaches as it is; any other model is first fitted to the labelled training images."""
    where = locate(str(spec.teacher))
    if stored_settings(where):
        teacher = load_model(where)
        match_classes(teacher.classes, fitter.source.classes, spec.teacher)
        if teacher.preprocess.layout or len(teacher.classes) != len(fitter.source.classes):
            raise InputError(f"{spec.teacher}: a teacher must read images and know {listed(fitter.source.classes)}.")
        return dataclasses.replace(teacher, model=teacher.model.to(fitter.device))
    settings = RunSpec(str(spec.teacher), seed=spec.seed, pretrained=True, image_size=spec.image_size or 224)
    return fitter.fit(settings, split, checkpoint, blind=True).trained


def teach(
    fitter: Fitter, spec: RunSpec, split: Split, checkpoint: Path | None
) -> list[tuple[Source, np.ndarray, torch.Tensor]]:
    """The training images that the few-shot draw left over, and `spec.unlabelled`, with their targets."""
    if fitter.source.exams:
        raise InputError(f"{fitter.source.origin}: holds exams. Distillation works on images.")
    offered = [(fitter.source, split.spare), *([open_unlabelled(spec.unlabelled)] if spec.unlabelled else [])]
    rng, chosen = np.random.default_rng([spec.seed, 5]), []
    for source, rows in offered:
        rows = np.sort(rng.permutation(rows)[:MAX_UNLABELLED])
        if len(rows := _without_held_out(fitter, split, source, rows)):
            chosen.append((source, rows))
    if not chosen:
        logging.getLogger(__name__).info("There are no unlabelled images: the teacher labels the training images.")
        chosen = [(fitter.source, split.train)]
    teacher = _teacher(fitter, spec, split, checkpoint)
    columns = match_classes(fitter.source.classes, teacher.classes, spec.teacher)
    taught = []
    for source, rows in chosen:
        logits = row_logits(teacher, fitter.decoded(teacher.preprocess, rows, source), rows)
        taught.append((source, rows, torch.from_numpy(probabilities(logits)[:, columns]).float()))
    return taught
