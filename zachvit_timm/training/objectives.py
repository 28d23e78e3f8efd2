"""What the loop lowers: a batch's losses, and those of classifying."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..artifacts.model_folder import Trained, classifiers
from ..devices import working_on
from ..inference.forward import normalise
from ..progress import track
from . import augment
from .batches import Examples
from .recipes import Recipe

Forward = Callable[[Tensor], Any]


class Objective:
    """`model` is what the loop trains. Its `heads` and `stem` have rates of their own."""

    def __init__(self, trained: Trained, examples: Examples, recipe: Recipe) -> None:
        self.trained, self.examples, self.recipe = trained, examples, recipe
        self.model: nn.Module = trained.model
        self.heads = classifiers(trained.model)
        self.stem = trained.model.get_submodule(trained.traits.stem) if trained.traits.stem else None

    def _jittered(self, pixels: Tensor) -> Tensor:
        return augment.jitter(normalise(pixels, self.trained.preprocess), self.recipe.contrast)

    def _recoloured(self, pixels: Tensor) -> Tensor:
        return augment.recolour(pixels, self.recipe.colour)

    def batch(self, examples: np.ndarray, on_device: Tensor, rng: np.random.Generator) -> tuple[Tensor, ...]:
        """All of a step's work on the host. `on_device` repeats `examples`."""
        return (self.examples.pixels(examples, on_device, rng),)

    def losses(self, forward: Forward, *batch: Tensor) -> Tensor:
        """One for each example, by work on the device alone."""
        raise NotImplementedError


class Classifying(Objective):
    """Cross-entropy against a distribution for each sample: one-hot labels, or a teacher's probabilities."""

    def __init__(self, trained: Trained, examples: Examples, recipe: Recipe, targets: Tensor) -> None:
        super().__init__(trained, examples, recipe)
        labels = targets.argmax(1)
        counts = labels.bincount()
        weights = (
            len(labels) / (counts.count_nonzero() * counts[labels]) if recipe.class_weights else torch.ones(len(labels))
        )
        self.targets, self.weights = targets.to(examples.device), weights.to(examples.device)
        self.features: Tensor | None = None
        if recipe.frozen and examples.regime is None and isinstance(trained.model.get_classifier(), nn.Linear):
            self.features, self.model = self._embedded(), trained.model.get_classifier()

    @torch.no_grad()
    def _embedded(self) -> Tensor:
        """A frozen model's features, which then need computing only once."""
        model, count = self.trained.model.eval(), len(self.examples)
        chunks = track(np.array_split(np.arange(count), -(-count // 16)), "Embedding", unit="batch")
        inputs = (
            normalise(self.examples.stored(chunk).to(self.examples.device), self.trained.preprocess) for chunk in chunks
        )
        with working_on(self.examples.device):
            return torch.cat([model.forward_head(model.forward_features(x), pre_logits=True) for x in inputs])

    def _inputs(self, pixels: Tensor) -> Tensor:
        recipe, preprocess = self.recipe, self.trained.preprocess
        if not recipe.augment:
            return normalise(pixels, preprocess)
        if self.examples.regime is not None:
            return self._jittered(augment.mirror(pixels) if recipe.mirror else pixels)
        view = augment.View(pixels, recipe)
        order_free = self.trained.traits.order_free
        seen = view.patches(self.trained.model.patch_size, recipe.patch_share)[0] if order_free else view.whole()
        return self._jittered(augment.refocus(augment.retone(self._recoloured(seen), recipe.gamma), recipe.blur))

    def batch(self, examples: np.ndarray, on_device: Tensor, rng: np.random.Generator) -> tuple[Tensor, ...]:
        if self.features is not None:
            return self.features[on_device], on_device
        return self.examples.pixels(examples, on_device, rng), on_device

    def losses(self, forward: Forward, *batch: Tensor) -> Tensor:
        inputs, samples = (
            self._inputs(batch[0]) if self.features is None else batch[0],
            batch[1] // self.examples.repeats,
        )
        losses = F.cross_entropy(
            forward(inputs).float(),
            self.targets[samples],
            reduction="none",
            label_smoothing=self.recipe.label_smoothing,
        )
        return losses * self.weights[samples]
