"""A teacher's probabilities for the images that have no label."""

import logging
from pathlib import Path

import numpy as np
import torch

from ..artifacts.model_folder import Trained, load_model, stored_settings
from ..artifacts.provenance import Seen, marks_of
from ..data.names import canonical, listed, match_classes
from ..data.samples import Samples
from ..data.splits import Split
from ..errors import InputError
from ..inference.forward import probabilities, row_logits
from ..specs import RunSpec
from ..storage import read_json
from .fitting import Lesson, fit_blind
from .plan import Plan, make_plan
from .start import find_start
from .workspace import Workspace

MAX_UNLABELLED = 50_000  # from each of the two origins; more are sampled down to this
_LOG = logging.getLogger(__name__)


def apart_from(offered: Samples, samples: Samples, held_out: np.ndarray) -> np.ndarray:
    """The training rows of `offered`, by content, less the copies, groups and patients of the `held_out` samples."""
    near = Seen(marks_of(samples, held_out)).among(offered, reserved=False)
    if offered.patients is not None and samples.patients is not None:
        patients = set(map(canonical, samples.patients[held_out]))
        near |= np.array([canonical(patient) in patients for patient in offered.patients])
    return offered.training_rows(near)


class Teacher:
    """A finished run teaches as it is; any other model is first fitted to the labelled training images."""

    def __init__(self, spec: RunSpec, samples: Samples, workspace: Workspace) -> None:
        if samples.exams:
            raise InputError(f"{samples.origin}: holds exams. Distillation works on images.")
        self.samples, self.workspace, self.seed = samples, workspace, spec.seed
        own = RunSpec(
            spec.teacher, seed=spec.seed, pretrained=True, image_size=spec.image_size or 224, mirror=spec.mirror
        )
        self.start, where = (start := find_start(own)), start.where
        self.unlabelled = workspace.unlabelled(spec.unlabelled) if spec.unlabelled else None
        finished = stored_settings(where) and read_json(Path(where, "config.json"))["num_classes"]
        self.model: Trained | Plan = self._loaded() if finished else make_plan(own, samples, start)

    def _loaded(self) -> Trained:
        teacher, classes = load_model(self.start.where), self.samples.classes
        match_classes(teacher.classes, classes, self.start.name)
        if teacher.preprocess.layout or len(teacher.classes) != len(classes):
            raise InputError(f"{self.start.name}: a teacher must read images and know {listed(classes)}.")
        teacher.model.to(self.workspace.device)
        return teacher

    def _offered(self, split: Split) -> list[tuple[Samples, np.ndarray]]:
        """The training images that the few-shot draw left over, and the unlabelled ones, without what is held out."""
        samples, held_out = self.samples, np.concatenate([split.validation, split.test])
        offered = [(samples, split.spare[~np.isin(samples.groups[split.spare], samples.groups[held_out])])]
        if self.unlabelled:
            offered.append((self.unlabelled, rows := apart_from(self.unlabelled, samples, held_out)))
            if count := len(self.unlabelled) - len(rows):
                _LOG.info(
                    "%s: leaving out %d images that are, or match, validation or test data.",
                    self.unlabelled.origin,
                    count,
                )
        rng = np.random.default_rng([self.seed, 5])
        if chosen := [(table, rng.permutation(rows)[:MAX_UNLABELLED]) for table, rows in offered if len(rows)]:
            return chosen
        _LOG.info("There are no unlabelled images: the teacher labels the training images.")
        return [(samples, split.train)]

    def teach(self, split: Split, checkpoint: Path | None) -> list[Lesson]:
        teacher = self.model
        if isinstance(teacher, Plan):
            teacher = fit_blind(teacher, self.samples, split, self.workspace, checkpoint).trained
        columns, lessons = match_classes(self.samples.classes, teacher.classes, self.start.name), []
        for table, rows in self._offered(split):
            logits = row_logits(teacher, self.workspace.pixels(table, teacher.preprocess, rows), rows)
            lessons.append(Lesson(table, rows, torch.from_numpy(probabilities(logits)[:, columns]).float()))
        return lessons
