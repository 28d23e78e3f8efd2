"""ZACH-ViT: two width-changing transformer blocks with no positions and no class token."""

from typing import Any

from timm.layers import DropPath
from torch import Tensor, nn

from .base import TokenClassifier
from .heads import Head
from .layers import Linear, PatchEmbed, SelfAttention, dense, layer_norm


class Block(nn.Module):
    """Attention at the input width, then one linear layer to `units`; the skip path follows the width.

    The heads have `units` channels in all, unless `inner` says otherwise.
    """

    def __init__(
        self, width: int, units: int, drop_rate: float, inner: int | None = None, drop_path: float = 0.0, **place: Any
    ) -> None:
        super().__init__()
        self.attn = SelfAttention(width, inner or units, 8, drop_rate, drop_path, **place)
        self.norm = layer_norm(width, **place)
        self.mlp = dense(width, units, drop_rate, **place)
        self.skip = nn.Identity() if width == units else Linear(width, units, **place)
        self.drop_path = DropPath(drop_path)

    def forward(self, x: Tensor) -> Tensor:
        x = self.attn(x)
        return self.skip(x) + self.drop_path(self.mlp(self.norm(x)))


class ZachViT(TokenClassifier):
    """ZACH-ViT, or hZACH-ViT if a `geometry` is named.

    It takes any image size, so `img_size` and `dynamic_img_size` change nothing. As in timm, the rate at which paths
    are dropped rises from 0 in the first block to `drop_path_rate` in the last.
    """

    def __init__(
        self,
        num_classes: int = 8,
        in_chans: int = 3,
        img_size: int | tuple[int, int] | None = None,
        patch_size: int = 16,
        global_pool: str = "avg",
        drop_rate: float = 0.1,
        geometry: str | None = None,
        curvature: float | None = None,
        device: Any = None,
        dtype: Any = None,
        drop_path_rate: float = 0.0,
        dynamic_img_size: bool = True,
    ) -> None:
        place: dict[str, Any] = {"device": device, "dtype": dtype}
        super().__init__(
            PatchEmbed(in_chans, 128, patch_size, nn.ReLU(), **place),
            [
                Block(128, 128, drop_rate, **place),
                Block(128, 64, drop_rate, drop_path=drop_path_rate, **place),
            ],
            (128, 128, 64),
            Head((64, 128, 64), num_classes, drop_rate, geometry, curvature, **place),
            in_chans=in_chans,
            num_classes=num_classes,
            patch_size=patch_size,
            global_pool=global_pool,
        )
