"""The baseline with positions: eight ordinary transformer layers of width 64, mean-pooled."""

from typing import Any

import torch
from torch import Tensor, nn

from .base import TokenClassifier
from .heads import Head
from .layers import Dropout, Linear, PatchEmbed, SelfAttention, layer_norm, patch_grid

WIDTH = 64
HIDDEN = 416  # unstated in the paper; this gives its parameter count


class Positions(nn.Module):
    def __init__(self, patches: int, **place: Any) -> None:
        super().__init__()
        self.pos_embed = nn.Parameter(nn.init.normal_(torch.empty(1, patches, WIDTH, **place), std=0.02))

    def forward(self, x: Tensor) -> Tensor:
        torch._assert(x.shape[1] == self.pos_embed.shape[1], "The image size differs from the model's img_size.")
        return x + self.pos_embed


class Layer(nn.Module):
    def __init__(self, drop_rate: float, **place: Any) -> None:
        super().__init__()
        self.attn = SelfAttention(WIDTH, WIDTH, 4, drop_rate, **place)
        self.mlp = nn.Sequential(
            layer_norm(WIDTH, **place),
            Linear(WIDTH, HIDDEN, **place),
            nn.GELU(),
            Linear(HIDDEN, WIDTH, **place),
            Dropout(drop_rate),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.attn(x)
        return x + self.mlp(x)


class MinimalViT(TokenClassifier):
    def __init__(
        self,
        num_classes: int = 2,
        in_chans: int = 3,
        img_size: int | tuple[int, int] = 224,
        patch_size: int = 16,
        global_pool: str = "avg",
        drop_rate: float = 0.1,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        place = {"device": device, "dtype": dtype}
        rows, columns = patch_grid(img_size, patch_size)
        super().__init__(
            PatchEmbed(in_chans, WIDTH, patch_size, Positions(rows * columns, **place), **place),
            [Layer(drop_rate, **place) for _ in range(8)],
            [WIDTH] * 9,
            Head([WIDTH], num_classes, drop_rate, **place),
            in_chans=in_chans,
            num_classes=num_classes,
            patch_size=patch_size,
            global_pool=global_pool,
            norm=layer_norm(WIDTH, **place),
        )

    @torch.jit.ignore
    def no_weight_decay(self) -> set[str]:
        return {"patch_embed.after.pos_embed"}
