"""Baselines made of a stock timm backbone and the paper's head."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from .base import Classifier
from .heads import Head
from .layers import AttentionPool, enlarged

torch.fx.wrap("enlarged")


class BackboneClassifier(Classifier):
    """Backbone, global pool, a 128-wide hidden layer, classifier.

    With `global_pool='attention'` it is CNN-ABMIL: each feature cell goes through a 512-wide layer, and the
    cells are pooled by attention. Images are stretched to `smallest` pixels, below which some backbones run out of
    cells. Any other size works as it is, so `img_size` and `dynamic_img_size` change nothing.
    """

    def __init__(
        self,
        backbone: str,
        hidden: int = 128,
        num_classes: int = 2,
        in_chans: int = 3,
        global_pool: str = "avg",
        drop_rate: float = 0.1,
        drop_path_rate: float | None = None,
        device: Any = None,
        dtype: Any = None,
        img_size: int | tuple[int, int] | None = None,
        dynamic_img_size: bool = True,
        smallest: int = 1,
    ) -> None:
        super().__init__()
        place = {"device": device, "dtype": dtype}
        self.backbone = timm.create_model(
            backbone, num_classes=0, in_chans=in_chans, drop_path_rate=drop_path_rate, **place
        )
        self.in_chans, self.num_classes, self.smallest = in_chans, num_classes, smallest
        self.num_features, self.head_hidden_size = self.backbone.num_features, hidden
        self.feature_info = [{**tap, "module": f"backbone.{tap['module']}"} for tap in self.backbone.feature_info]
        self.head = Head((self.num_features, hidden), num_classes, drop_rate, **place)
        self.global_pool = "avg"
        self.pool: nn.Module = nn.Identity()
        self._set_pool(global_pool)

    def _set_pool(self, global_pool: str) -> None:
        if global_pool == self.global_pool:
            return
        if global_pool not in ("", "avg", "max", "avgmax", "attention"):
            raise ValueError(f"global_pool must be '', 'avg', 'max', 'avgmax' or 'attention', not {global_pool!r}.")
        self.global_pool, like = global_pool, next(self.parameters())
        self.backbone.reset_classifier(0, "" if global_pool == "attention" else global_pool)
        self.pool = nn.Identity()
        if global_pool == "attention":
            self.pool = AttentionPool(self.head.width, 128, device=like.device, dtype=like.dtype)
        self.pool.train(self.training)

    @torch.jit.ignore
    def group_matcher(self, coarse: bool = False) -> dict[str, Any]:
        def nested(patterns: Any) -> Any:
            if isinstance(patterns, str):
                return r"^backbone\.(?:" + patterns.replace("^", "") + ")"
            return [(nested(pattern), order) for pattern, order in patterns]

        return {group: nested(patterns) for group, patterns in self.backbone.group_matcher(coarse).items()}

    @torch.jit.ignore
    def set_grad_checkpointing(self, enable: bool = True) -> None:
        self.backbone.set_grad_checkpointing(enable)

    def forward_features(self, x: Tensor) -> Tensor:
        return self.backbone.forward_features(enlarged(x, self.smallest, self.smallest))

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        x = self.pool(self.head.neck(self.backbone.forward_head(x, pre_logits=True).movedim(1, -1)))
        return (x if pre_logits else self.head.fc(x)).movedim(-1, 1)

    def forward_intermediates(
        self,
        x: Tensor,
        indices: int | list[int] | None = None,
        norm: bool = False,
        stop_early: bool = False,
        output_fmt: str = "NCHW",
        intermediates_only: bool = False,
    ) -> list[Tensor] | tuple[Tensor, list[Tensor]]:
        x = enlarged(x, self.smallest, self.smallest)
        return self.backbone.forward_intermediates(x, indices, norm, stop_early, output_fmt, intermediates_only)

    def prune_intermediate_layers(
        self, indices: int | list[int] = 1, prune_norm: bool = False, prune_head: bool = True
    ) -> list[int]:
        wanted = self.backbone.prune_intermediate_layers(indices, prune_norm, prune_head)
        if prune_head:
            self._drop_head(self.backbone.num_features)
        return wanted


def adopt_backbone_weights(weights: dict[str, Tensor], model: BackboneClassifier) -> dict[str, Tensor]:
    """Fit a checkpoint of the bare backbone to the model, which keeps its own new head. Others pass unchanged."""
    if any(name.startswith("backbone.") for name in weights):
        return weights
    return {
        name: weights[name.removeprefix("backbone.")] if name.startswith("backbone.") else value
        for name, value in model.state_dict().items()
    }
