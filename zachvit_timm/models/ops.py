"""The operations that have a tuned CPU path. Each is the plain formula everywhere else."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd import forward_ad

from .geometry import distance

_X86 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


@functools.cache
def _cpu() -> Any:
    from .cpu import functions  # Numba is slow to import

    return functions


def _tuned(x: Tensor) -> bool:
    """True for ordinary eager float32 work on the CPU, with nothing recording or transforming it."""
    return (
        not torch.compiler.is_compiling()
        and _X86
        and type(x) in (Tensor, nn.Parameter)
        and x.is_cpu
        and x.dtype is torch.float32
        and not torch.jit.is_tracing()
        and x.numel() > 0
        and torch._C._get_mkldnn_enabled()
        and not torch.is_autocast_enabled("cpu")
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._len_torch_dispatch_stack()
        and forward_ad._current_level < 0
    )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips the branch only when it stands alone)
        # Below a million multiplications, setting oneDNN up costs more than it saves.
        if _tuned(x) and x.numel() * weight.shape[0] > 1 << 20 and _tuned(weight):
            return _cpu().linear(x, weight, bias)
    return F.linear(x, weight, bias)


def dropout(x: Tensor, rate: float) -> Tensor:
    if not torch.jit.is_scripting():  # noqa: SIM102
        if _tuned(x) and 0 < rate < 1 and x.numel() > 4096:
            return _cpu().dropout(x, rate)
    return F.dropout(x, rate)


def attention(qkv: Tensor, heads: int, rate: float) -> Tensor:
    """Self-attention from qkv [batch, tokens, 3 * width] to [batch, tokens, width], with dropout on its weights."""
    if not torch.jit.is_scripting():  # noqa: SIM102
        if _tuned(qkv) and 0 <= rate < 1 and qkv.shape[2] % (3 * heads * 8) == 0:  # heads of 8, 16, ...
            return _cpu().attention(qkv, heads, rate)
    q, k, v = qkv.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind(0)
    return F.scaled_dot_product_attention(q, k, v, dropout_p=rate).transpose(1, 2).flatten(2)


def prototype_logits(x: Tensor, prototypes: Tensor, raw_scale: Tensor, space: str, curvature: float) -> Tensor:
    """`-softplus(raw_scale) * distance`, in float32 or better. Autocast lowers none of these operations."""
    if not torch.jit.is_scripting():  # noqa: SIM102
        if not torch.is_grad_enabled() and _tuned(x) and x.dim() == 2 and x.shape[1] == prototypes.shape[1]:
            return _cpu().prototype_logits(x, prototypes, raw_scale, space, curvature)
    exact = torch.float64 if x.dtype == torch.float64 else torch.float32
    distances = distance(x.to(exact), prototypes.to(exact), space, curvature)
    return (-F.softplus(raw_scale.to(exact)) * distances).to(prototypes.dtype)
