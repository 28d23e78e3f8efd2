"""zachvit_plus: two narrow ZACH blocks on the first stages of MobileNetV3-small."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from .base import TokenClassifier
from .heads import Head
from .layers import Linear
from .zachvit import Block

STEM = "mobilenetv3_small_100.lamb_in1k"
PLUS_SIZE = 160
_PLACES = {"early.0": "conv_stem", "early.1": "bn1", "early.2": "blocks.0", "early.3": "blocks.1"}
_PLACES |= {"late.0": "blocks.2", "late.1": "blocks.3"}


class ConvStem(nn.Module):
    """Image to tokens, one for each 16 pixels. `early` has few weights and most of the memory traffic."""

    def __init__(self, in_chans: int, width: int, **place: Any) -> None:
        super().__init__()
        stock = timm.create_model(STEM.partition(".")[0], in_chans=in_chans, num_classes=0, **place)
        self.early, self.late = (
            nn.Sequential(*(stock.get_submodule(name) for own, name in _PLACES.items() if own.startswith(part)))
            for part in ("early", "late")
        )
        self.proj = Linear(48, width, **place)

    def forward(self, x: Tensor) -> Tensor:
        x = self.late(self.early(x.contiguous(memory_format=torch.channels_last)))
        return self.proj(x.flatten(2).transpose(1, 2))


class ZachViTPlus(TokenClassifier):
    """No positions and no class token. The blocks and the pooling ignore the order of tokens; the stem sees neighbours.

    It takes any image size, so `img_size` and `dynamic_img_size` change nothing.
    """

    def __init__(
        self,
        num_classes: int = 8,
        in_chans: int = 3,
        img_size: int | tuple[int, int] | None = None,
        global_pool: str = "avg",
        drop_rate: float = 0.0,
        geometry: str | None = None,
        curvature: float | None = None,
        device: Any = None,
        dtype: Any = None,
        drop_path_rate: float = 0.0,
        dynamic_img_size: bool = True,
    ) -> None:
        place: dict[str, Any] = {"device": device, "dtype": dtype}
        super().__init__(
            ConvStem(in_chans, 96, **place),
            [Block(96, 96, drop_rate, 64, **place), Block(96, 192, drop_rate, 64, drop_path_rate, **place)],
            (96, 96, 192),
            Head([192], num_classes, drop_rate, geometry, curvature, **place),
            in_chans=in_chans,
            num_classes=num_classes,
            patch_size=16,
            global_pool=global_pool,
        )


def adopt_stem_weights(weights: dict[str, Tensor], model: ZachViTPlus) -> dict[str, Tensor]:
    """Fit a MobileNetV3 checkpoint to the stem, and leave the rest of the model new. Others pass unchanged."""
    if "conv_stem.weight" not in weights:
        return weights
    return model.state_dict() | {
        f"patch_embed.{own}{key.removeprefix(name)}": value
        for key, value in weights.items()
        for own, name in _PLACES.items()
        if key.startswith(f"{name}.")
    }
