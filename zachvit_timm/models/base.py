"""The parts of timm's model interface that do not depend on the architecture."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from timm.models import checkpoint
from timm.models._features import feature_take_indices
from torch import Tensor, nn

from .heads import Head
from .layers import MeanPool, cells
from .ops import cache_sized


class Classifier(nn.Module):
    """Features, then a `Head`. Subclasses give `forward_features`, `forward_head` and `_set_pool`."""

    if TYPE_CHECKING:  # TorchScript cannot read this annotation
        head: Head

    def _set_pool(self, global_pool: str) -> None:
        raise NotImplementedError

    def _drop_head(self, width: int) -> None:
        self.num_features = self.head_hidden_size = self.head.width = width
        self.head.neck = nn.Sequential().train(self.training)
        self.reset_classifier(0, "")

    def get_classifier(self) -> nn.Module:
        return self.head.fc

    def reset_classifier(self, num_classes: int, global_pool: str | None = None) -> None:
        if global_pool is not None:
            self._set_pool(global_pool)
        like = next(self.parameters())
        self.num_classes = num_classes
        self.head.reset(num_classes, device=like.device, dtype=like.dtype)

    def forward_features(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(x))


class TokenClassifier(Classifier):
    """Patch embedding, blocks, norm, pooling and head, on tokens [batch, patches, channels].

    `widths` are the channels after the embedding and after each block, which are also the feature taps.
    """

    native_pool = "avg"
    num_prefix_tokens = 0

    def __init__(
        self,
        patch_embed: nn.Module,
        blocks: Sequence[nn.Module],
        widths: Sequence[int],
        head: Head,
        *,
        in_chans: int,
        num_classes: int,
        patch_size: int,
        global_pool: str,
        norm: nn.Module | None = None,
        pool: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.in_chans, self.num_classes, self.patch_size = in_chans, num_classes, patch_size
        self.num_features, self.head_hidden_size = widths[-1], head.width
        self.num_prefix_tokens = type(self).num_prefix_tokens  # TorchScript sees instance attributes only
        self.grad_checkpointing = False
        self.patch_embed = patch_embed
        self.blocks = nn.Sequential(*blocks)
        self.norm = norm or nn.Identity()
        self.pool = pool or MeanPool()
        self.head = head
        self.global_pool = self.native_pool
        self._set_pool(global_pool)
        names = ["patch_embed", *(f"blocks.{index}" for index in range(len(blocks)))]
        self.feature_info = [
            {"module": name, "num_chs": width, "reduction": patch_size}
            for name, width in zip(names, widths, strict=True)
        ]

    def _set_pool(self, global_pool: str) -> None:
        if global_pool == self.global_pool:
            return
        if global_pool not in ("", "avg"):
            raise ValueError(f"global_pool must be '', 'avg' or the current one, not {global_pool!r}.")
        self.global_pool = global_pool
        self.pool = (MeanPool() if global_pool else nn.Identity()).train(self.training)

    @torch.jit.ignore
    def group_matcher(self, coarse: bool = False) -> dict[str, Any]:
        return {"stem": r"^patch_embed", "blocks": [(r"^blocks\.(\d+)", None), (r"^norm", (99999,))]}

    @torch.jit.ignore
    def set_grad_checkpointing(self, enable: bool = True) -> None:
        self.grad_checkpointing = enable

    def _run_blocks(self, x: Tensor, count: int) -> list[Tensor]:
        """A block that `takes_rows` is told the height of the grid, which its tokens do not show."""
        taps = [self.patch_embed(x)]
        for index, block in enumerate(self.blocks):
            if index < count:
                if hasattr(block, "takes_rows"):  # noqa: SIM108 (TorchScript)
                    inputs = (taps[-1], cells(x.shape[2], self.patch_size))
                else:
                    inputs = (taps[-1],)  # type: ignore[assignment]
                if self.grad_checkpointing and not torch.jit.is_scripting():
                    taps.append(checkpoint(block, *inputs))
                else:
                    taps.append(block(*inputs))
        return taps

    def _features(self, x: Tensor) -> Tensor:
        return self.norm(self._run_blocks(x, len(self.blocks))[-1])

    def forward_features(self, x: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            parts = cache_sized(self, x, self.patch_size)
            if len(parts) > 1:
                return torch.cat([self._features(part) for part in parts])
        return self._features(x)

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        x = self.head.neck(self.pool(x))
        return x if pre_logits else self.head.fc(x)

    def forward_intermediates(
        self,
        x: Tensor,
        indices: int | list[int] | None = None,
        norm: bool = False,
        stop_early: bool = False,
        output_fmt: str = "NCHW",
        intermediates_only: bool = False,
    ) -> list[Tensor] | tuple[Tensor, list[Tensor]]:
        """Patch features after the embedding (index 0) and each block, as NCHW maps or NLC tokens."""
        assert output_fmt in ("NCHW", "NLC"), "output_fmt must be NCHW or NLC."
        wanted, last = feature_take_indices(len(self.blocks) + 1, indices)
        taps = self._run_blocks(x, last if stop_early else len(self.blocks))
        features = [(self.norm(taps[i]) if norm else taps[i])[:, self.num_prefix_tokens :] for i in wanted]
        if output_fmt == "NCHW":
            rows = cells(x.shape[2], self.patch_size)
            features = [tokens.unflatten(1, (rows, -1)).permute(0, 3, 1, 2).contiguous() for tokens in features]
        if intermediates_only:
            return features
        return self.norm(taps[-1]), features

    def prune_intermediate_layers(
        self, indices: int | list[int] = 1, prune_norm: bool = False, prune_head: bool = True
    ) -> list[int]:
        wanted, last = feature_take_indices(len(self.blocks) + 1, indices)
        self.blocks = self.blocks[:last].train(self.training)
        if prune_norm:
            self.norm = nn.Identity().train(self.training)
        if prune_head:
            self._drop_head(self.feature_info[last]["num_chs"])  # type: ignore[arg-type]
        return wanted
