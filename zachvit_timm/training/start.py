"""The weights that a run starts from, or learns from."""

import contextlib
import dataclasses
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..artifacts.model_folder import (
    CONFIG,
    WEIGHTS,
    Trained,
    create_model,
    described,
    locate,
    recorded_name,
    size_arguments,
    stored_preprocess,
    stored_scale,
)
from ..data.pixels import Pixels
from ..errors import InputError
from ..models.traits import Traits
from ..specs import Preprocess, RunSpec
from ..storage import digest, file_digest
from .recipes import PAPERS, read_recipe


@dataclass(frozen=True)
class Start:
    name: str  # as it was typed
    where: Path | str
    pretrained: bool
    traits: Traits
    input_size: tuple[int, int, int]

    @property
    def label(self) -> str:
        return recorded_name(self.name, self.where if isinstance(self.where, Path) else None)

    @functools.cached_property
    def content(self) -> str | None:
        """Changes with the weights, wherever they are kept. Where timm has only an address, that has a checksum."""
        if not self.pretrained:
            return None
        if isinstance(self.where, Path):
            return digest(file_digest(self.where / WEIGHTS), file_digest(self.where / CONFIG))
        config = described(self.where)[1]
        file = config.get("file")
        if not file and config.get("hf_hub_id"):
            from huggingface_hub import hf_hub_download

            repo, _, revision = config["hf_hub_id"].partition("@")
            with contextlib.suppress(Exception):  # loading the model reports it
                file = hf_hub_download(repo, config.get("hf_hub_filename") or WEIGHTS, revision=revision or None)
        return digest(file_digest(Path(file)) if file else config.get("url"), config.get("mean"), config.get("std"))

    def form(self, size: int | None) -> Preprocess:
        """The whole image is always used: a centre crop could cut off the finding."""
        channels, height, width = self.input_size
        return Preprocess((channels, size or height, size or width))

    def build(self, classes: tuple[str, ...], size: int | None, seed: int, **arguments: Any) -> Trained:
        torch.manual_seed(seed)
        model = create_model(
            self.where, self.pretrained, num_classes=len(classes), **size_arguments(self.where, size), **arguments
        )
        if self.pretrained and classes and tuple(model.pretrained_cfg.get("label_names") or ()) != classes:
            model.reset_classifier(len(classes))  # timm keeps a head of the same size, whatever its classes were
        stored, form = stored_preprocess(model), self.form(size)
        channels = form.input_size[0]
        mean, std = (stored.mean, stored.std) if self.pretrained else ((0.0,) * channels, (1.0,) * channels)
        return Trained(model, classes, dataclasses.replace(form, mean=mean, std=std, scale=stored_scale(self.where)))


def find_start(spec: RunSpec, exams: bool = False) -> Start:
    """The papers' recipes mean the papers' network, from noise. Exams need a model that ignores the order of views.

    A folder, a Hub id or a tag such as `zachvit.blood` names weights, and some recipes need them.
    """
    recipe = read_recipe(spec.recipe)[0]
    name = spec.model or ("zachvit" if exams or recipe in PAPERS else "zachvit_plus")
    traits, config = described(where := locate(name))
    if spec.curvature is not None and not traits.curved:
        raise InputError(f"{name}: has no curvature; only the hzachvit_* models do.")
    named = isinstance(where, Path) or "." in where or recipe in ("fine-tune", "linear-probe", "adapt", "adapt-stem")
    pretrained = (named or (traits.general and recipe not in PAPERS)) if spec.pretrained is None else spec.pretrained
    channels, height, width = config.get("input_size") or (3, 224, 224)
    return Start(name, where, pretrained, traits, (channels, height, width))


def standardised(trained: Trained, pixels: Pixels, rows: np.ndarray) -> Trained:
    """With the mean and deviation of up to 256 of the training images."""
    std, mean = torch.std_mean(pixels.take(rows[:: -(-len(rows) // 256)])[:, :, ::2, ::2].float() / 255, (0, 2, 3))
    means, stds = (tuple(round(x, 4) for x in values.tolist()) for values in (mean, std.clamp_min(0.02)))
    return dataclasses.replace(trained, preprocess=dataclasses.replace(trained.preprocess, mean=means, std=stds))
