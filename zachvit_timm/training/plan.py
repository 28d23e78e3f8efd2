"""Everything about a fit that is settled before any training: the model, its input and its recipe."""

import copy
import dataclasses
from dataclasses import dataclass
from typing import Any

import torch

from ..artifacts.model_folder import Trained, classifiers, stored_layout
from ..data.lung.regimes import Regime
from ..data.names import choose_positive, listed
from ..data.readers.listing import Listing
from ..data.samples import Samples
from ..errors import InputError
from ..models.traits import with_layers
from ..specs import Layout, RunSpec, override
from .recipes import RECIPES, Recipe, read_recipe, resolve_recipe
from .start import Start


@dataclass(frozen=True, eq=False)
class Plan:
    spec: RunSpec
    start: Start
    template: Trained  # never trained itself: each fold takes a copy
    recipe: Recipe  # with its epochs not yet scaled to a split
    regime: Regime | None = None

    def fresh(self, device: torch.device) -> Trained:
        model = copy.deepcopy(self.template.model)
        if self.recipe.frozen:
            model.requires_grad_(False)
            for head in classifiers(model):
                head.requires_grad_(True)
        if self.recipe.freeze_early and self.start.traits.early and self.start.pretrained:
            model.get_submodule(self.start.traits.early).requires_grad_(False)
        if with_layers(self.start.traits, model).batch_norm:  # convolutional networks run faster in this layout
            model.to(memory_format=torch.channels_last)
        return dataclasses.replace(self.template, model=model.to(device, non_blocking=device.type == "cuda"))

    def described(self) -> dict[str, Any]:
        """All that decides the weights, the data aside."""
        return {
            "start": self.start.content,
            "recipe": dataclasses.asdict(self.recipe),
            "input": repr(self.template.preprocess),
        }


def exam_settings(spec: RunSpec, listing: Listing, start: Start) -> tuple[Layout | None, Regime | None]:
    """Options win over a starting model's layout, and that over the recipe's. Prepared exams have theirs fixed."""
    if not listing.exam_looks:
        if given := [name for name in ("ssda", "layout", "roi", "floor") if getattr(spec, name) is not None]:
            raise InputError(f"{listing.origin}: holds images, and --{given[0]} is for a manifest of clips.")
        return None, None
    recipe = RECIPES[read_recipe(spec.recipe)[0]]
    asked = {"kind": spec.layout, "roi": spec.roi, "floor": spec.floor, "size": spec.image_size}
    layout = override(listing.layout or stored_layout(start.where) or recipe.layout, **asked)
    needed = spec.layout or (recipe.layout != Layout() and recipe.layout.kind) or layout.kind
    if listing.layout and (layout != listing.layout or layout.kind != needed):
        raise InputError(
            f"{listing.origin}: was prepared as {listing.layout}. Prepare it again, or train on its manifest."
        )
    return layout, Regime.parse(spec.ssda or listing.ssda or recipe.ssda)


def _positive_class(spec: RunSpec, samples: Samples) -> str | None:
    positive = choose_positive(samples.classes, spec.positive_class)
    if spec.sensitivity and len(samples.classes) != 2:
        raise InputError(f"{samples.origin}: --sensitivity needs two classes, and there are {len(samples.classes)}.")
    if spec.sensitivity and positive is None:
        raise InputError(
            f"{samples.origin}: --sensitivity must know which of {listed(samples.classes)} is the finding. "
            "Name it with --positive-class."
        )
    return positive


def make_plan(spec: RunSpec, samples: Samples, start: Start) -> Plan:
    layout, regime = exam_settings(spec, samples.listing, start)
    positive = _positive_class(spec, samples)
    plain = start.traits.own and not resolve_recipe(spec, start.traits, start.pretrained).dropout
    size = layout.size if layout else spec.image_size
    built = start.build(samples.classes, size, spec.seed, curvature=spec.curvature, drop_rate=0.0 if plain else None)
    recipe = resolve_recipe(spec, with_layers(start.traits, built.model), start.pretrained)
    template = override(
        built, preprocess=override(built.preprocess, layout=layout, scale=samples.scale), positive_class=positive
    )
    return Plan(spec, start, template, override(recipe, layout=layout, ssda=regime and regime.name), regime)
