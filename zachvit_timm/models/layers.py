"""Layers shared by the small models. `**place` is always PyTorch's `device` and `dtype`."""

import warnings
from typing import Any

import torch
import torch.nn.functional as F
from timm.layers import DropPath
from torch import Tensor, nn

from .ops import attention, dropout, linear, normalise, tuned_linear

# FX keeps these as calls, so a traced model has the tuned path and can still be scripted.
torch.fx.wrap("attention")
torch.fx.wrap("dropout")
torch.fx.wrap("linear")
torch.fx.wrap("normalise")
torch.fx.wrap("project_patches")


class Linear(nn.Linear):
    """A linear layer that starts as Keras's does: Glorot-uniform for each of `matrices` stacked matrices."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True, matrices: int = 1, **place: Any) -> None:
        self.matrices = matrices
        super().__init__(inputs, outputs, bias, **place)

    def reset_parameters(self) -> None:
        for matrix in self.weight.detach().chunk(self.matrices):
            nn.init.xavier_uniform_(matrix)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.p) if self.training and self.p > 0 else x


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return normalise(x, self.weight, self.bias, self.eps)


def layer_norm(width: int, **place: Any) -> nn.LayerNorm:
    return LayerNorm(width, eps=1e-6, **place)


def dense(inputs: int, outputs: int, drop_rate: float, **place: Any) -> nn.Sequential:
    """Linear, ReLU, dropout."""
    return nn.Sequential(Linear(inputs, outputs, **place), nn.ReLU(), Dropout(drop_rate))


def no_paths_to_drop(drop_path_rate: float | None, model: str) -> None:
    """timm's scripts pass the rate to any model, so one without residual branches takes it too."""
    if drop_path_rate:
        warnings.warn(f"{model} has no residual branches, so drop_path_rate changes nothing.", stacklevel=2)


def cells(side: int, size: int) -> int:
    """How many patches cover a side."""
    return (side + size - 1) // size


def enlarged(x: Tensor, height: int, width: int) -> Tensor:
    """The images, stretched on each side that is shorter than this."""
    if x.shape[2] >= height and x.shape[3] >= width:
        return x
    return F.interpolate(x, [max(x.shape[2], height), max(x.shape[3], width)], mode="bilinear")


def patchify(x: Tensor, size: int) -> Tensor:
    """[batch, channels, height, width] to [batch, patches, channels * size * size], row by row.

    Other sides are stretched to whole patches, as augmentation does: 28 px become 32. Padding would make edge patches
    look unlike the rest, to a model that cannot tell where they are.
    """
    rows, columns = cells(x.shape[2], size), cells(x.shape[3], size)
    grid = enlarged(x, rows * size, columns * size).reshape(x.shape[0], x.shape[1], rows, size, columns, size)
    return grid.permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2)


def project_patches(x: Tensor, weight: Tensor, bias: Tensor | None, size: int) -> Tensor:
    if not torch.jit.is_scripting():
        out = tuned_linear(x, weight, bias, size)
        if out is not None:
            return out
    return linear(patchify(x, size), weight.flatten(1), bias)


class PatchProjection(nn.Conv2d):
    """A linear layer on flattened patches, stored as a convolution so that timm can adapt its channels."""

    def __init__(self, in_chans: int, width: int, patch_size: int, **place: Any) -> None:
        super().__init__(in_chans, width, patch_size, patch_size, **place)

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight.detach().flatten(1))
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return project_patches(x, self.weight, self.bias, self.stride[0])


class PatchEmbed(nn.Module):
    """Image to tokens: one linear layer per patch, then `after`."""

    def __init__(self, in_chans: int, width: int, patch_size: int, after: nn.Module, **place: Any) -> None:
        super().__init__()
        self.proj = PatchProjection(in_chans, width, patch_size, **place)
        self.after = after

    def forward(self, x: Tensor) -> Tensor:
        return self.after(self.proj(x))


class SelfAttention(nn.Module):
    """Pre-norm attention with `units` inner channels, projected back to `width` and added to its input."""

    def __init__(
        self, width: int, units: int, heads: int, drop_rate: float, drop_path: float = 0.0, **place: Any
    ) -> None:
        super().__init__()
        self.heads = heads
        self.norm = layer_norm(width, **place)
        self.qkv = Linear(width, 3 * units, matrices=3, **place)
        self.attn_drop = nn.Dropout(drop_rate)  # holds the rate, where tools that switch dropout look for it
        self.proj = Linear(units, width, **place)
        self.drop = Dropout(drop_rate)
        self.drop_path = DropPath(drop_path)

    def forward(self, x: Tensor) -> Tensor:
        rate = self.attn_drop.p if self.attn_drop.training else 0.0
        return x + self.drop_path(self.drop(self.proj(attention(self.qkv(self.norm(x)), self.heads, rate))))


class AttentionPool(nn.Module):
    """The weighted mean of Ilse et al. (2018), over all axes between batch and channels."""

    def __init__(self, width: int, hidden: int, **place: Any) -> None:
        super().__init__()
        self.score = nn.Sequential(Linear(width, hidden, **place), nn.Tanh(), Linear(hidden, 1, False, **place))

    def forward(self, x: Tensor) -> Tensor:
        x = x.flatten(1, -2)
        return (torch.softmax(self.score(x), 1) * x).sum(1)


class MeanPool(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean(1)
