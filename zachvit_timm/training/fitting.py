"""One model fitted to one split."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from accelerate import Accelerator

from ..artifacts.model_folder import Trained, locate
from ..data.names import choose_positive
from ..data.pixels import Decoded, decoder
from ..data.samples import Source
from ..data.splits import Split
from ..errors import InputError
from ..inference.forward import predict_rows, row_logits
from ..specs import Preprocess, RunSpec, override
from .batches import Examples, Pool, repeats
from .calibration import calibrate, threshold_for
from .loop import Loop
from .plan import build_model, exam_settings, standardised, starts_pretrained
from .recipes import Recipe, resolve_recipe
from .resume import Progress


@dataclass(frozen=True, eq=False)
class Fit:
    trained: Trained
    recipe: Recipe
    progress: Progress
    examples: int  # per epoch
    temperature: float


class _ClassifierAlone(torch.nn.Sequential):
    def get_classifier(self) -> torch.nn.Module:
        return self[0]


class Fitter:
    """Fits models to one source, whose samples it decodes once for each image size."""

    def __init__(
        self, source: Source, device: torch.device, accelerator: Accelerator | None = None, shared: Path | None = None
    ) -> None:
        self.source, self.device, self.accelerator, self.shared = source, device, accelerator, shared
        self._decoded: dict[tuple[int, Preprocess], Decoded] = {}

    def decoded(self, preprocess: Preprocess, rows: np.ndarray, source: Source | None = None) -> Decoded:
        source = source or self.source
        key = id(source), dataclasses.replace(preprocess, mean=(), std=())
        if key not in self._decoded:
            self._decoded[key] = decoder(source, key[1], self.shared if source is self.source else None)
        self._decoded[key].load(rows)
        return self._decoded[key]

    def fit(
        self,
        spec: RunSpec,
        split: Split,
        checkpoint: Path | None,
        taught: Sequence[tuple[Source, np.ndarray, torch.Tensor]] = (),
        blind: bool = False,
    ) -> Fit:
        """`taught` are further rows with a teacher's probabilities. A `blind` fit makes no use of validation."""
        source, where = self.source, locate(spec.model)
        layout, regime = exam_settings(spec, source, where)
        positive = choose_positive(source.classes, spec.positive_class)
        if spec.sensitivity and (
            positive is None or source.classes.index(positive) not in source.labels[split.validation]
        ):
            raise InputError(f"{source.origin}: --sensitivity needs two classes, and positive cases in validation.")
        model, preprocess = build_model(spec, where, source.classes, layout)
        # Test images are decoded now too, so that a damaged one is found before the training, not after.
        decoded = self.decoded(preprocess, np.concatenate([split.train, split.validation, split.test]))
        labels = torch.from_numpy(source.labels)
        pools = [Pool(decoded, split.train, F.one_hot(labels[split.train], len(source.classes)).float())]
        pools += [Pool(self.decoded(preprocess, rows, other), rows, targets) for other, rows, targets in taught]

        pretrained, order_free = starts_pretrained(spec, where), getattr(model, "order_free", False)
        samples = sum(len(pool.rows) for pool in pools)
        batch_norm = any(isinstance(module, torch.nn.modules.batchnorm._BatchNorm) for module in model.modules())
        recipe = resolve_recipe(spec, samples, repeats(regime), pretrained and not order_free, batch_norm)
        recipe = override(recipe, layout=layout, ssda=regime and regime.name, patch_share=None if order_free else 1.0)
        if blind:
            recipe = dataclasses.replace(recipe, keep_best=False, patience=None, calibrate=False)
        if recipe.standardise and not pretrained:
            preprocess = standardised(preprocess, decoded, split.train)
        if batch_norm:  # convolutional networks run faster in this layout
            model.to(memory_format=torch.channels_last)
        trained = Trained(model.to(self.device), source.classes, preprocess, positive)
        examples = Examples(pools, recipe, preprocess, regime, model.patch_size if order_free else None, self.device)

        def validate() -> float:
            truth = labels[split.validation]
            counts = truth.bincount(minlength=len(source.classes)).clamp_min(1)
            weights = 1 / counts if recipe.balance or recipe.class_weights else None
            return float(F.cross_entropy(row_logits(trained, decoded, split.validation), truth, weights))

        learner = model
        if recipe.frozen and regime is None and isinstance(model.get_classifier(), torch.nn.Linear):
            examples.embed(model)
            learner = _ClassifierAlone(model.get_classifier())
        loop = Loop(learner, examples, recipe, spec.seed, self.accelerator)
        progress = loop.run(validate, 0 if blind else len(split.validation), checkpoint)
        temperature = calibrate(trained, decoded, split.validation) if recipe.calibrate else 1.0
        if spec.sensitivity and trained.positive is not None:
            validation = predict_rows(trained, decoded, split.validation)
            trained = override(trained, threshold=threshold_for(spec.sensitivity, validation, trained.positive))
        model.eval()
        return Fit(trained, recipe, progress, len(examples), temperature)
