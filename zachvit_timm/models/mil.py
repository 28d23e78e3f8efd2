"""Multiple-instance baselines whose instances are patches: ABMIL (Ilse et al. 2018), TransMIL (Shao et al. 2021)."""

from typing import Any

import torch
from torch import Tensor, nn

from .base import TokenClassifier
from .heads import Head
from .layers import AttentionPool, PatchEmbed, SelfAttention, dense, layer_norm, no_paths_to_drop


class ABMIL(TokenClassifier):
    native_pool = "attention"

    def __init__(
        self,
        num_classes: int = 2,
        in_chans: int = 3,
        img_size: int | tuple[int, int] | None = None,
        patch_size: int = 16,
        global_pool: str = "attention",
        drop_rate: float = 0.1,
        device: Any = None,
        dtype: Any = None,
        drop_path_rate: float = 0.0,
        dynamic_img_size: bool = True,
    ) -> None:
        place = {"device": device, "dtype": dtype}
        no_paths_to_drop(drop_path_rate, "ABMIL")
        super().__init__(
            PatchEmbed(in_chans, 96, patch_size, nn.ReLU(), **place),
            [dense(96, 64, drop_rate, **place), dense(64, 64, drop_rate, **place)],
            (96, 64, 64),
            Head([64], num_classes, drop_rate, **place),
            in_chans=in_chans,
            num_classes=num_classes,
            patch_size=patch_size,
            global_pool=global_pool,
            pool=AttentionPool(64, 64, **place),
        )


class ClassToken(nn.Module):
    """ReLU on the patches, then a learned token in front of them."""

    def __init__(self, width: int, **place: Any) -> None:
        super().__init__()
        self.cls_token = nn.Parameter(nn.init.normal_(torch.empty(1, 1, width, **place), std=0.02))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.cls_token.expand(x.shape[0], -1, -1), torch.relu(x)], 1)


class PositionGenerator(nn.Module):
    """Adds depthwise 7x7, 5x5 and 3x3 convolutions of the patch grid; the class token goes round them."""

    def __init__(self, width: int, **place: Any) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv2d(width, width, size, padding=size // 2, groups=width, **place) for size in (7, 5, 3)
        )

    def forward(self, x: Tensor, rows: int) -> Tensor:
        total = patches = x[:, 1:].unflatten(1, (rows, -1)).contiguous().permute(0, 3, 1, 2)
        for conv in self.convs:
            total = total + conv(patches)
        return torch.cat([x[:, :1], total.flatten(2).transpose(1, 2)], 1)


class PositionedAttention(nn.Sequential):
    """A `PositionGenerator`, then attention."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__(*layers)
        self.takes_rows = True

    def forward(self, x: Tensor, rows: int | None = None) -> Tensor:
        if rows is None:  # a square, and the class token
            rows = int((x.shape[1] - 1) ** 0.5)
        return self[1](self[0](x, rows))


class FirstToken(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x[:, 0]


class TransMIL(TokenClassifier):
    """With exact attention: the Nystrom approximation is for bags of thousands of instances."""

    native_pool = "token"
    num_prefix_tokens = 1

    def __init__(
        self,
        num_classes: int = 2,
        in_chans: int = 3,
        img_size: int | tuple[int, int] | None = None,
        patch_size: int = 16,
        global_pool: str = "token",
        drop_rate: float = 0.1,
        device: Any = None,
        dtype: Any = None,
        drop_path_rate: float = 0.0,
        dynamic_img_size: bool = True,
    ) -> None:
        place = {"device": device, "dtype": dtype}
        positions = PositionGenerator(128, **place)
        first, second = (SelfAttention(128, 128, 8, drop_rate, rate, **place) for rate in (0.0, drop_path_rate))
        super().__init__(
            PatchEmbed(in_chans, 128, patch_size, ClassToken(128, **place), **place),
            [first, PositionedAttention(positions, second)],
            [128] * 3,
            Head([128, 128], num_classes, drop_rate, **place),
            in_chans=in_chans,
            num_classes=num_classes,
            patch_size=patch_size,
            global_pool=global_pool,
            norm=layer_norm(128, **place),
            pool=FirstToken(),
        )

    @torch.jit.ignore
    def no_weight_decay(self) -> set[str]:
        return {"patch_embed.after.cls_token"}
