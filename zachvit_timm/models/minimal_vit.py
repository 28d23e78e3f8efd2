"""The baseline with positions: eight ordinary transformer layers of width 64, mean-pooled."""

from typing import Any

import torch
from timm.layers import DropPath, calculate_drop_path_rates, resample_abs_pos_embed, to_2tuple
from torch import Tensor, nn

from .base import TokenClassifier
from .heads import Head
from .layers import Dropout, Linear, PatchEmbed, SelfAttention, cells, layer_norm

torch.fx.wrap("positions_for")

WIDTH = 64
HIDDEN = 416  # unstated in the paper; this gives its parameter count


def positions_for(table: Tensor, own: list[int], wanted: list[int], dynamic: bool) -> Tensor:
    if own[0] == wanted[0] and own[1] == wanted[1]:
        return table
    if not dynamic:
        raise ValueError("The image size differs from the model's img_size. Pass that size, or dynamic_img_size=True.")
    return resample_abs_pos_embed(table, wanted, own, num_prefix_tokens=0)


class Positions(nn.Module):
    def __init__(self, grid: list[int], dynamic: bool, **place: Any) -> None:
        super().__init__()
        self.grid, self.dynamic = grid, dynamic
        self.pos_embed = nn.Parameter(nn.init.normal_(torch.empty(1, grid[0] * grid[1], WIDTH, **place), std=0.02))

    def forward(self, x: Tensor, grid: list[int]) -> Tensor:
        return x + positions_for(self.pos_embed, self.grid, grid, self.dynamic)


class PositionedPatches(PatchEmbed):
    def forward(self, x: Tensor) -> Tensor:
        size = self.proj.stride[0]
        return self.after(self.proj(x), [cells(x.shape[2], size), cells(x.shape[3], size)])


class Layer(nn.Module):
    def __init__(self, drop_rate: float, drop_path: float, **place: Any) -> None:
        super().__init__()
        self.attn = SelfAttention(WIDTH, WIDTH, 4, drop_rate, drop_path, **place)
        self.mlp = nn.Sequential(
            layer_norm(WIDTH, **place),
            Linear(WIDTH, HIDDEN, **place),
            nn.GELU(),
            Linear(HIDDEN, WIDTH, **place),
            Dropout(drop_rate),
            DropPath(drop_path),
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
        drop_path_rate: float = 0.0,
        dynamic_img_size: bool = False,
    ) -> None:
        place = {"device": device, "dtype": dtype}
        positions = Positions([cells(side, patch_size) for side in to_2tuple(img_size)], dynamic_img_size, **place)
        super().__init__(
            PositionedPatches(in_chans, WIDTH, patch_size, positions, **place),
            [Layer(drop_rate, rate, **place) for rate in calculate_drop_path_rates(drop_path_rate, 8)],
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
