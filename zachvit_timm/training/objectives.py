"""What the loop lowers: a batch's losses, for classifying and for matching a teacher's features."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..artifacts.model_folder import Trained, classifiers
from ..inference.forward import normalise
from ..progress import track
from . import augment
from .batches import Examples
from .features import FeatureTargets, tokens_and_summary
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
        return augment.jitter(normalise(augment.recolour(pixels, self.recipe.colour), self.trained.preprocess))

    def losses(self, forward: Forward, examples: np.ndarray, on_device: Tensor, rng: np.random.Generator) -> Tensor:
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
        return torch.cat([model.forward_head(model.forward_features(x), pre_logits=True) for x in inputs])

    def _inputs(self, pixels: Tensor) -> Tensor:
        recipe, preprocess = self.recipe, self.trained.preprocess
        if not recipe.augment:
            return normalise(pixels, preprocess)
        if self.examples.regime is not None:
            return augment.jitter(normalise(augment.mirror(pixels) if recipe.mirror else pixels, preprocess))
        view = augment.View(pixels, recipe.mirror)
        if self.trained.traits.order_free:
            return self._jittered(view.patches(self.trained.model.patch_size, recipe.patch_share)[0])
        return self._jittered(view.whole())

    def losses(self, forward: Forward, examples: np.ndarray, on_device: Tensor, rng: np.random.Generator) -> Tensor:
        samples = on_device // self.examples.repeats
        inputs = (
            self._inputs(self.examples.pixels(examples, on_device, rng))
            if self.features is None
            else self.features[samples]
        )
        losses = F.cross_entropy(
            forward(inputs).float(),
            self.targets[samples],
            reduction="none",
            label_smoothing=self.recipe.label_smoothing,
        )
        return losses * self.weights[samples]


class _Student(nn.Module):
    """A model with two linear layers, which take its tokens and its summary to the teacher's. They are thrown away."""

    def __init__(self, model: Any, widths: tuple[int, int]) -> None:
        super().__init__()
        self.model = model
        self.maps = nn.ModuleList(map(nn.Linear, (model.num_features, model.head_hidden_size), widths))
        for parameter in self.maps.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> list[Tensor]:
        return [layer(part) for layer, part in zip(self.maps, tokens_and_summary(self.model, x), strict=True)]


class Matching(Objective):
    """Squared error against a teacher's features.

    The teacher saw each image once, whole. The student sees a new view of a part of it at each step, and each of its
    tokens is compared with the teacher's map at the place that it came from.
    """

    def __init__(
        self, trained: Trained, examples: Examples, recipe: Recipe, targets: FeatureTargets, window: float
    ) -> None:
        super().__init__(trained, examples, recipe)
        self.targets, self.window = targets, window
        student = _Student(trained.model, targets.widths).to(examples.device)
        self.model, self.heads = student, [student.maps]

    def losses(self, forward: Forward, examples: np.ndarray, on_device: Tensor, rng: np.random.Generator) -> Tensor:
        view = augment.View(self.examples.pixels(examples, on_device, rng), self.recipe.mirror, self.window)
        if self.trained.traits.order_free:
            pixels, centres = view.patches(self.trained.model.patch_size, self.recipe.patch_share)
            tokens, summary = forward(self._jittered(pixels))
        else:
            tokens, summary = forward(self._jittered(view.whole()))
            centres = view.centres(side := round(tokens.shape[1] ** 0.5), side)
        maps, summaries = (part.to(tokens.device) for part in self.targets.take(self.examples.rows[examples]))
        wanted = augment.sample(maps, centres[:, None])[:, :, 0].mT
        return (tokens.float() - wanted).square().mean((1, 2)) + (summary.float() - summaries).square().mean(1)
