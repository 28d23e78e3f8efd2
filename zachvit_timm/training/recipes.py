"""Named training settings: the default and the papers'."""

import math
from dataclasses import dataclass

from ..errors import InputError
from ..specs import Layout, RunSpec, override


@dataclass(frozen=True)
class Recipe:
    """The defaults are the hZACH-ViT paper's."""

    optimizer: str = "adam"  # "adamw", or "muon" for the hidden matrices with AdamW for the rest
    lr: float = 1e-4
    head_lr: float | None = None  # of the classifier, if it differs
    weight_decay: float = 0.0
    schedule: bool = False  # warm up, then decay linearly to zero
    batch_size: int = 16
    epochs: int = 47
    scale_epochs: bool = False  # `epochs` is for 400 images; more images get fewer, fewer get more
    label_smoothing: float = 0.0
    cpu_bfloat16: bool = False  # where the processor has it; a GPU always uses it
    dropout: bool = True  # the model's own
    frozen: bool = False  # train the classifier alone
    standardise: bool = False  # by the training images' mean and deviation, unless the weights bring theirs
    augment: bool = False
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
    dropout=False,
    standardise=True,
    augment=True,
    patch_share=0.5,
    balance=True,
    keep_best=True,
    calibrate=True,
    ssda="random",
)
RECIPES = {
    "default": _OURS,
    "long": override(_OURS, lr=2e-3, epochs=108, patch_share=0.3),
    "fine-tune": override(_OURS, optimizer="adamw", lr=5e-4, head_lr=2e-3, epochs=15, cpu_bfloat16=True),
    "linear-probe": override(
        _OURS, optimizer="adamw", lr=3e-3, epochs=60, frozen=True, augment=False, patch_share=1.0, ssda="VIS"
    ),
    "paper-medmnist": Recipe(),
    "paper-lung": Recipe(epochs=23, keep_best=True, patience=10, layout=Layout("strides", floor=93), ssda="0_2"),
}


def named_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise InputError(f"recipe must be one of {', '.join(RECIPES)}, not {name!r}.")
    return RECIPES[name]


def resolve_recipe(spec: RunSpec, samples: int, repeats: int, backbone: bool, batch_norm: bool) -> Recipe:
    """The recipe with the user's overrides. `backbone` means large pretrained weights, which need a gentler one."""
    default = "fine-tune" if backbone else "long" if spec.teacher else "default"
    recipe = named_recipe(default if spec.recipe == "default" else spec.recipe)
    if recipe is RECIPES["fine-tune"] and not batch_norm:  # transformers and ConvNeXts forget at a CNN's rate
        recipe = override(recipe, lr=5e-5)
    if recipe.scale_epochs:
        recipe = override(recipe, epochs=math.ceil(recipe.epochs * (400 / samples) ** 0.25 / repeats))
    if spec.class_weights is not None:  # weights and balanced draws would correct the imbalance twice
        recipe = override(recipe, class_weights=spec.class_weights, balance=False)
    return override(recipe, epochs=spec.epochs, lr=spec.lr, batch_size=spec.batch_size)
