"""One model fitted to one split."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..artifacts.model_folder import Trained
from ..data.pixels import Pixels
from ..data.samples import Samples
from ..data.splits import Split
from ..inference.forward import predict_rows, row_logits
from ..specs import override
from .batches import Examples, Pool, repeats
from .calibration import calibrate, threshold_for
from .loop import Loop
from .objectives import Classifying
from .plan import Plan
from .recipes import Recipe, sized_recipe
from .resume import Progress
from .start import standardised
from .workspace import Workspace


@dataclass(frozen=True, eq=False)
class Lesson:
    """Rows of a table with a class distribution for each: their labels, or a teacher's probabilities."""

    samples: Samples
    rows: np.ndarray
    targets: Tensor


@dataclass(frozen=True, eq=False)
class Fit:
    trained: Trained
    recipe: Recipe
    progress: Progress
    examples: int  # per epoch
    temperature: float
    taught: int


def _objective(plan: Plan, trained: Trained, lessons: Sequence[Lesson], workspace: Workspace) -> Classifying:
    pools = [Pool(workspace.pixels(lesson.samples, trained.preprocess, lesson.rows), lesson.rows) for lesson in lessons]
    targets = torch.cat([lesson.targets for lesson in lessons])
    recipe = sized_recipe(plan.recipe, len(targets), repeats(plan.regime))
    examples = Examples(pools, workspace.device, plan.regime, targets.argmax(1).numpy() if recipe.balance else None)
    return Classifying(trained, examples, recipe, targets)


def _validation_loss(trained: Trained, pixels: Pixels, rows: np.ndarray, recipe: Recipe) -> float:
    truth = torch.from_numpy(pixels.samples.labels[rows])
    counts = truth.bincount(minlength=len(trained.classes)).clamp_min(1)
    weights = 1 / counts if recipe.balance or recipe.class_weights else None
    return float(F.cross_entropy(row_logits(trained, pixels, rows), truth, weights))


def _with_threshold(trained: Trained, sensitivity: float | None, pixels: Pixels, rows: np.ndarray) -> Trained:
    if not sensitivity or trained.positive is None:
        return trained
    return override(
        trained, threshold=threshold_for(sensitivity, predict_rows(trained, pixels, rows), trained.positive)
    )


def fit(
    plan: Plan,
    samples: Samples,
    split: Split,
    workspace: Workspace,
    checkpoint: Path | None,
    taught: Sequence[Lesson] = (),
) -> Fit:
    """Train on the split and on what was `taught`, then calibrate and choose the threshold on its validation rows."""
    trained = plan.fresh(workspace.device)
    pixels = workspace.pixels(samples, trained.preprocess, np.concatenate([split.train, split.validation]))
    if plan.recipe.standardise and not plan.start.pretrained:
        trained = standardised(trained, pixels, split.train)
    labels = F.one_hot(torch.from_numpy(samples.labels[split.train]), len(samples.classes)).float()
    objective = _objective(plan, trained, [Lesson(samples, split.train, labels), *taught], workspace)
    recipe = objective.recipe

    loop = Loop(objective, recipe, plan.spec.seed, workspace.processes)
    progress = loop.run(
        checkpoint, lambda: _validation_loss(trained, pixels, split.validation, recipe), len(split.validation)
    )

    trained.model.eval()
    temperature = calibrate(trained, pixels, split.validation) if recipe.calibrate else 1.0
    trained = _with_threshold(trained, plan.spec.sensitivity, pixels, split.validation)
    return Fit(
        trained, recipe, progress, len(objective.examples), temperature, sum(len(lesson.rows) for lesson in taught)
    )


def fit_blind(plan: Plan, samples: Samples, split: Split, workspace: Workspace, checkpoint: Path | None) -> Fit:
    """A fit that makes no use of validation."""
    recipe = dataclasses.replace(plan.recipe, keep_best=False, patience=None, calibrate=False)
    return fit(
        override(plan, recipe=recipe), samples, override(split, validation=split.validation[:0]), workspace, checkpoint
    )
