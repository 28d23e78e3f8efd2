"""A run's model and preprocessing, from its settings and its data."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch

from ..artifacts.model_folder import CONFIG, classifiers, create_model, stored_layout, stored_preprocess
from ..data.lung.regimes import Regime
from ..data.pixels import Decoded
from ..data.samples import Source
from ..errors import InputError, blame
from ..specs import Layout, Preprocess, RunSpec, override
from ..storage import read_json
from .recipes import named_recipe


def starts_pretrained(spec: RunSpec, where: Path | str) -> bool:
    """A folder, a Hub id or a tag such as `zachvit.blood` names weights, and two of the recipes need them."""
    return spec.pretrained or spec.recipe in ("fine-tune", "linear-probe") or isinstance(where, Path) or "." in where


def exam_settings(spec: RunSpec, source: Source, where: Path | str) -> tuple[Layout | None, Regime | None]:
    """Options win over a starting model's layout, and that over the recipe's. Prepared exams have theirs fixed."""
    if not source.exams:
        if given := [name for name in ("ssda", "layout", "roi", "floor") if getattr(spec, name) is not None]:
            raise InputError(f"{source.origin}: holds images, and --{given[0]} is for a manifest of clips.")
        return None, None
    recipe = named_recipe(spec.recipe)
    asked = {"kind": spec.layout, "roi": spec.roi, "floor": spec.floor, "size": spec.image_size}
    layout = override(source.layout or stored_layout(where) or recipe.layout, **asked)
    needed = spec.layout or (recipe.layout != Layout() and recipe.layout.kind) or layout.kind
    if source.layout and (layout != source.layout or layout.kind != needed):
        raise InputError(
            f"{source.origin}: was prepared as {source.layout}. Prepare it again, or train on its manifest."
        )
    return layout, Regime.parse(spec.ssda or source.ssda or recipe.ssda)


def build_model(
    spec: RunSpec, where: Path | str, classes: tuple[str, ...], layout: Layout | None
) -> tuple[Any, Preprocess]:
    recipe, pretrained = named_recipe(spec.recipe), starts_pretrained(spec, where)
    architecture = _describe(where)[0]
    check_curvature(spec, where)
    size = layout.size if layout else spec.image_size
    arguments = {"num_classes": len(classes), "curvature": spec.curvature, **size_arguments(where, size)}
    if not recipe.dropout and architecture.startswith(("zach", "hzach")):
        arguments["drop_rate"] = 0.0
    torch.manual_seed(spec.seed)
    model = create_model(where, pretrained, **arguments)
    if pretrained and tuple(model.pretrained_cfg.get("label_names") or ()) != classes:
        model.reset_classifier(len(classes))  # timm keeps a head of the same size, whatever its classes were
    if recipe.frozen:
        model.requires_grad_(False)
        for head in classifiers(model):
            head.requires_grad_(True)
    stored = stored_preprocess(model)
    channels, *sides = stored.input_size
    mean, std = (stored.mean, stored.std) if pretrained else ((0.0,) * channels, (1.0,) * channels)
    # The whole image is always used: a centre crop could cut off the finding.
    return model, Preprocess((channels, size or sides[0], size or sides[1]), mean, std, layout=layout)


def check_curvature(spec: RunSpec, where: Path | str) -> None:
    if spec.curvature is not None and not _describe(where)[0].startswith("hzachvit_"):
        raise InputError(f"{spec.model}: has no curvature; only the hzachvit_* models do.")


def size_arguments(where: Path | str, size: int | None) -> dict[str, Any]:
    """`img_size` for the models that need it, and for ours that check it."""
    architecture, fixed_size = _describe(where)
    takes_size = fixed_size or architecture.startswith(("zachvit", "hzachvit_", "zachbase_abmil"))
    return {"img_size": size} if takes_size else {}


def _describe(where: Path | str) -> tuple[str, bool]:
    """The architecture, and whether it must be told its image size."""
    with blame(where, "is not a timm model"):
        if isinstance(where, Path):
            config = read_json(where / CONFIG)
            return config["architecture"], config.get("pretrained_cfg", config).get("fixed_input_size", False)
        return where.partition(".")[0], getattr(timm.get_pretrained_cfg(where), "fixed_input_size", False)


def standardised(preprocess: Preprocess, decoded: Decoded, rows: np.ndarray) -> Preprocess:
    """With the mean and deviation of up to 256 of the training images."""
    pixels = decoded.take(rows[:: -(-len(rows) // 256)])[:, :, ::2, ::2].float() / 255
    std, mean = torch.std_mean(pixels, (0, 2, 3))
    mean_values, std_values = (tuple(round(x, 4) for x in values.tolist()) for values in (mean, std.clamp_min(0.02)))
    return dataclasses.replace(preprocess, mean=mean_values, std=std_values)
