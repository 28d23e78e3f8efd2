"""The objectives of pretraining: squared error against a teacher's features."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..artifacts.model_folder import Trained
from . import augment
from .batches import Examples
from .features import PROBE, FeatureTeacher, KeptFeatures, as_maps, components, tokens_and_summary
from .objectives import Forward, Objective
from .recipes import Recipe

WINDOW = 0.7  # of an image's side, which a view shows on average
BLENDED = 0.5  # of the views that a live teacher sees


class _Student(nn.Module):
    """A model with two linear layers, which take its tokens and its summary to the teacher's. They are thrown away."""

    def __init__(self, model: Any, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.model = model
        self.maps = nn.ModuleList(map(nn.Linear, (model.num_features, model.head_hidden_size), widths))
        for parameter in self.maps.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> list[Tensor]:
        return [layer(part) for layer, part in zip(self.maps, tokens_and_summary(self.model, x), strict=True)]


class _Matching(Objective):
    def __init__(self, trained: Trained, examples: Examples, recipe: Recipe, widths: tuple[int, ...]) -> None:
        super().__init__(trained, examples, recipe)
        student = _Student(trained.model, widths).to(examples.device)
        self.model, self.heads = student, [student.maps]


def _errors(tokens: Tensor, summaries: Tensor, wanted_tokens: Tensor, wanted_summaries: Tensor) -> Tensor:
    return (tokens - wanted_tokens).square().mean((1, 2)) + (summaries - wanted_summaries).square().mean(1)


class KeptMatching(_Matching):
    """The teacher saw each image once, whole, which a CPU can afford.

    The student sees a new view of a part of it at each step, and each of its tokens is compared with the teacher's
    map at the place that it came from.
    """

    def __init__(
        self, trained: Trained, examples: Examples, recipe: Recipe, features: KeptFeatures, window: float
    ) -> None:
        super().__init__(trained, examples, recipe, features.widths)
        self.features, self.window = features, window

    def batch(self, examples: np.ndarray, on_device: Tensor, rng: np.random.Generator) -> tuple[Tensor, ...]:
        wanted = (part.to(self.examples.device) for part in self.features.take(examples))
        return *super().batch(examples, on_device, rng), *wanted

    def losses(self, forward: Forward, *batch: Tensor) -> Tensor:
        images, maps, wanted = batch
        view = augment.View(images, self.recipe, self.window)
        if self.trained.traits.order_free:
            pixels, centres = view.patches(self.trained.model.patch_size, self.recipe.patch_share)
            tokens, summaries = forward(self._jittered(self._recoloured(pixels)))
        else:
            tokens, summaries = forward(self._jittered(self._recoloured(view.whole())))
            centres = view.centres(side := round(tokens.shape[1] ** 0.5), side)
        return _errors(tokens, summaries, augment.sample(maps, centres[:, None])[:, :, 0].mT, wanted)


class LiveMatching(_Matching):
    """The teacher sees each view that the student does, so a few thousand images never run out of new examples."""

    def __init__(self, trained: Trained, examples: Examples, recipe: Recipe, teacher: FeatureTeacher) -> None:
        self.trained, self.recipe, self.teacher = trained, recipe, teacher
        probe = np.arange(16 * min(len(examples), PROBE)) % len(examples)
        tokens, summaries = [], []
        for start in range(0, len(probe), teacher.batch_size):
            views = self._views(examples.stored(probe[start : start + teacher.batch_size]).to(examples.device))
            cells, summary = teacher.checked(self._for_teacher(views))
            tokens += [cells.flatten(0, 1)] * (start < PROBE)
            summaries.append(summary)
        self.projections = [components(torch.cat(parts)) for parts in (tokens, summaries)]
        super().__init__(trained, examples, recipe, tuple(matrix.shape[1] for _, matrix in self.projections))

    def _views(self, images: Tensor) -> Tensor:
        views = augment.View(images, self.recipe, WINDOW).whole(self.trained.preprocess.input_size[1:])
        return self._recoloured(augment.blend(views, BLENDED))

    def _for_teacher(self, views: Tensor) -> Tensor:
        channels, *size = self.teacher.trained.preprocess.input_size
        views = views if views.shape[1] == channels else views.mean(1, keepdim=True).expand(-1, channels, -1, -1)
        return F.interpolate(views, size, mode="bilinear")

    def losses(self, forward: Forward, *batch: Tensor) -> Tensor:
        views = self._views(batch[0])
        seen = zip(self.teacher(self._for_teacher(views)), self.projections, strict=True)
        cells, wanted = ((features - mean) @ matrix for features, (mean, matrix) in seen)
        tokens, summaries = forward(self._jittered(views))
        maps = F.interpolate(as_maps(cells), round(tokens.shape[1] ** 0.5), mode="bilinear")
        return _errors(tokens, summaries, maps.flatten(2).mT, wanted)
