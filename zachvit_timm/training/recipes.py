"""Named training settings: the default and the papers'."""

import dataclasses
import math
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..devices import has_bfloat16
from ..errors import InputError, blame
from ..models.traits import Traits
from ..specs import Layout, RunSpec, override


@dataclass(frozen=True)
class Recipe:
    """The defaults are the hZACH-ViT paper's."""

    optimizer: str = "adam"  # "adamw", or "muon" for the hidden matrices with AdamW for the rest
    lr: float = 1e-4
    head_lr: float | None = None  # of the classifier, if it differs
    stem_share: float = 1.0  # of the rate, for a convolutional stem
    weight_decay: float = 0.0
    schedule: bool = False  # warm up, then decay linearly to zero
    batch_size: int = 16
    epochs: int = 47
    scale_epochs: bool = False  # `epochs` is for 400 images; more images get fewer, fewer get more
    least_steps: int = 0  # that scaled epochs come to
    label_smoothing: float = 0.0
    bfloat16: bool = False  # on a GPU that has it
    cpu_bfloat16: bool = False  # on a processor that has it
    dropout: bool = True  # the model's own
    frozen: bool = False  # train the classifier alone
    freeze_early: bool = False  # keep the first layers of a convolutional stem as they are
    standardise: bool = False  # by the training images' mean and deviation, unless the weights bring theirs
    augment: bool = False
    mirror: bool = True  # as part of the augmentation
    degrees: float = 20.0  # of its rotation
    zoom: float = 0.15  # in log units
    stretch: float = 0.0  # of each side on its own, in log units
    contrast: float = 0.1  # in log units
    gamma: float = 0.0  # in log units
    blur: float = 0.0  # how far it blurs or sharpens; 1 is a whole 3x3 blur
    colour: float = 0.0  # how far the augmentation changes hue and saturation
    patch_share: float = 1.0  # of the patches that an order-free model sees in each step
    balance: bool = False  # draw each class equally often
    class_weights: bool = False
    keep_best: bool = False  # by validation loss; otherwise the last epoch
    patience: int | None = None
    calibrate: bool = False
    layout: Layout = Layout()  # noqa: RUF009 (frozen)
    ssda: str = "VIS"


_OURS = Recipe(
    optimizer="muon",
    lr=3e-3,
    weight_decay=0.05,
    schedule=True,
    epochs=36,
    scale_epochs=True,
    label_smoothing=0.1,
    bfloat16=True,
    dropout=False,
    standardise=True,
    augment=True,
    patch_share=0.5,
    balance=True,
    keep_best=True,
    calibrate=True,
    ssda="random",
)
# Another scanner frames, tones and resolves an image differently. Pretrained convolutions can learn to ignore that.
_TUNING = override(
    _OURS, optimizer="adamw", epochs=15, least_steps=200, zoom=0.35, stretch=0.15, gamma=0.4, blur=1.0, colour=0.4
)
RECIPES = {
    "default": _OURS,
    "long": override(_OURS, lr=2e-3, epochs=108, patch_share=0.3),
    "adapt": override(_OURS, lr=4e-3, colour=0.4),
    "adapt-stem": override(_TUNING, lr=1e-3, head_lr=5e-3, freeze_early=True),
    "fine-tune": override(_TUNING, lr=5e-4, head_lr=2e-3, cpu_bfloat16=True),
    "linear-probe": override(
        _OURS, optimizer="adamw", lr=3e-3, epochs=60, frozen=True, augment=False, patch_share=1.0, ssda="VIS"
    ),
    "paper-medmnist": Recipe(),
    "paper-lung": Recipe(epochs=23, keep_best=True, patience=10, layout=Layout("strides", floor=93), ssda="0_2"),
}


PRETRAINING = Recipe(
    optimizer="muon",
    lr=3e-3,
    stem_share=1 / 3,
    weight_decay=0.05,
    schedule=True,
    batch_size=32,
    epochs=30,
    bfloat16=True,
    dropout=False,
    standardise=True,
    augment=True,
    colour=0.3,
    patch_share=0.25,
)
LIVE_PRETRAINING = override(
    PRETRAINING, batch_size=128, epochs=100, zoom=0.4, degrees=45.0, colour=0.6, patch_share=1.0
)
PAPERS = ("paper-medmnist", "paper-lung")
_RANGES = dict.fromkeys(("lr", "head_lr", "stem_share"), (1e-12, 1e3)) | {
    "patch_share": (0.001, 1),
    "weight_decay": (0, 100),
}
_RANGES |= dict.fromkeys(("label_smoothing", "colour", "zoom", "stretch", "contrast", "gamma", "blur"), (0, 1))
_RANGES |= {"degrees": (0, 180)}
_COUNTS = {"batch_size": (1, 65536), "epochs": (1, 10**5), "least_steps": (0, 10**6), "patience": (1, 10**5)}
_SWITCHES = [field.name for field in dataclasses.fields(Recipe) if field.type is bool]


def _check_setting(key: str, value: Any) -> None:
    if key in _SWITCHES:
        fits, expected = isinstance(value, bool), "true or false"
    elif key in (limits := _RANGES | _COUNTS):
        (low, high), kinds = limits[key], (int,) if key in _COUNTS else (int, float)
        fits, expected = (
            type(value) in kinds and low <= value <= high,
            f"a {'whole ' * (key in _COUNTS)}number from {low} to {high}",
        )
    elif key in ("optimizer", "base"):
        choices = list(RECIPES) if key == "base" else ["adam", "adamw", "muon"]
        fits, expected = value in choices, f"one of {', '.join(choices)}"
    else:
        keys = ["base", "optimizer", *_RANGES, *_COUNTS, *_SWITCHES]
        raise InputError(f"has the unknown key {key!r}. The keys are {', '.join(keys)}.")
    if not fits:
        raise InputError(f"{key} must be {expected}, not {value!r}.")


def read_recipe(name: str) -> tuple[str, dict[str, Any]]:
    """The name of a recipe, and what a user's TOML file changes in it."""
    if name in RECIPES:
        return name, {}
    if not name.lower().endswith(".toml"):
        raise InputError(f"recipe must be one of {', '.join(RECIPES)} or a .toml file, not {name!r}.")
    with blame(name, "cannot be read as TOML"):
        changes = tomllib.loads(Path(name).expanduser().read_text("utf-8-sig"))
    try:
        for key, value in changes.items():
            _check_setting(key, value)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    return changes.pop("base", "default"), changes | (
        {"scale_epochs": changes.get("scale_epochs", False)} if "epochs" in changes else {}
    )


def can_freeze_early(traits: Traits, pretrained: bool) -> bool:
    return pretrained and bool(traits.early)


def resolve_recipe(spec: RunSpec, traits: Traits, pretrained: bool) -> Recipe:
    """The recipe that fits the model and its start, with the user's changes."""
    name, changes = read_recipe(spec.recipe)
    if name == "default":
        name = traits.tuning if pretrained else "long" if spec.teacher else "default"
    recipe = RECIPES[name]
    if name == "fine-tune" and not traits.batch_norm:  # transformers and ConvNeXts forget at a CNN's rate
        recipe = override(recipe, lr=5e-5)
    if traits.depthwise:  # their gradients are several times slower in bfloat16
        recipe = override(recipe, cpu_bfloat16=False)
    recipe = override(recipe, **changes)
    recipe = override(recipe, freeze_early=None if can_freeze_early(traits, pretrained) else False)
    if spec.class_weights is not None:  # weights and balanced draws would correct the imbalance twice
        recipe = override(recipe, class_weights=spec.class_weights, balance=False)
    recipe = override(
        recipe, patch_share=None if traits.order_free else 1.0, scale_epochs=False if spec.epochs else None
    )
    return override(recipe, epochs=spec.epochs, lr=spec.lr, batch_size=spec.batch_size, mirror=spec.mirror)


def precision(recipe: Recipe, device: torch.device) -> str:
    wanted = recipe.cpu_bfloat16 if device.type == "cpu" else recipe.bfloat16
    return "bfloat16" if wanted and has_bfloat16(device) else "float32"


def sized_recipe(recipe: Recipe, samples: int, repeats: int) -> Recipe:
    """With the epochs for this many samples, each of which an epoch shows `repeats` times."""
    if not recipe.scale_epochs:
        return recipe
    scaled, steps = recipe.epochs * (400 / samples) ** 0.25 / repeats, math.ceil(samples * repeats / recipe.batch_size)
    return override(recipe, epochs=math.ceil(max(scaled, recipe.least_steps / steps)))
