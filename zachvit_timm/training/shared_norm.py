"""Batch norm over the whole of a batch that several processes share.

`torch.nn.SyncBatchNorm` runs on GPUs only and replaces modules. This changes the one function that they all call.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


class _Summed(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, values: Tensor) -> Tensor:
        torch.distributed.all_reduce(values := values.clone())
        return values

    @staticmethod
    def backward(_: Any, gradient: Tensor) -> Tensor:
        return _Summed.forward(_, gradient)


class SharedNorm(TorchFunctionMode):
    """A process that has no share of the batch still takes part, but its images do not `count`."""

    def __init__(self, count: bool) -> None:
        super().__init__()
        self.count = count

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        return (self._normalised if function is F.batch_norm and kwargs["training"] else function)(*args, **kwargs)

    def _normalised(
        self, x: Tensor, means: Tensor | None, variances: Tensor | None, momentum: float, eps: float, **affine: Any
    ) -> Tensor:
        last = x.float().movedim(1, -1)
        values = last.flatten(0, -2)
        sums = _Summed.apply(F.pad(values.sum(0), (0, 1), value=len(values)) * self.count)
        size = sums[-1].detach()
        mean = sums[:-1] / size
        variance = _Summed.apply((values - mean).square().sum(0) * self.count) / size
        if means is not None and variances is not None:
            means.lerp_(mean.detach(), momentum)
            variances.lerp_(variance.detach() * size / (size - 1), momentum)
        out = (last - mean) * (variance + eps).rsqrt()
        out = out if affine["weight"] is None else out * affine["weight"]
        out = out if affine["bias"] is None else out + affine["bias"]
        return out.movedim(-1, 1).to(x.dtype)
