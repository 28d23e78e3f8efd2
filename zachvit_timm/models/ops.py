"""The operations that have a tuned CPU path. Each is the plain formula everywhere else.

TorchScript skips a branch only where `is_scripting` is its whole condition, hence the nested tests.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd import forward_ad

from .cpu import machine, plain
from .cpu.loading import kernels
from .cpu.machine import X86 as _X86  # the copy of this file that is published with a model sets it to False
from .geometry import distance

# Seconds of one core that the kernels save: for each multiplication of a linear layer, score of attention without
# and with dropout, and value that dropout sees. A backward pass triples them.
_PER_PRODUCT, _PER_SCORE, _PER_DROPPED_SCORE, _PER_VALUE = 15e-12, 0.7e-9, 2e-9, 1e-9
_CACHED_TOKENS = 1500  # for each thread


def _untransformed() -> bool:
    """Whether nothing records or transforms the work. If PyTorch renames what tells us, the answer is no."""
    try:
        return (
            not torch._C._are_functorch_transforms_active()
            and not torch._C._len_torch_dispatch_stack()
            and forward_ad._current_level < 0
            and hasattr(torch._C, "_has_storage")
        )
    except AttributeError:
        return False


def _is_dense(x: Tensor) -> bool:
    return type(x) in (Tensor, nn.Parameter) and x.is_cpu and x.layout is torch.strided and not x.is_nested


def _is_float32(x: Tensor | None) -> bool:
    return x is None or (_is_dense(x) and x.dtype is torch.float32 and x.data_ptr() % 4 == 0)


def _tuned(x: Tensor) -> bool:
    """True for ordinary eager work on the CPU: in float32 or, under autocast, bfloat16."""
    return (
        not torch.compiler.is_compiling()
        and _X86
        and _is_dense(x)
        and (x.dtype is torch.float32 or (x.dtype is torch.bfloat16 and torch.is_autocast_enabled("cpu")))
        and not torch.jit.is_tracing()
        and x.numel() > 0
        and _untransformed()
        and x.data_ptr() % 4 == 0
    )


def _kernels(saving: float) -> Any:
    training = torch.is_grad_enabled()
    return kernels(3 * saving if training else saving, training)


def _seed() -> int:
    """Drawn from PyTorch's generator, so `torch.manual_seed` and gradient checkpointing govern the masks."""
    return int(torch.randint(2**62, (), device="cpu"))


def tuned_linear(x: Tensor, weight: Tensor, bias: Tensor | None, side: int) -> Tensor | None:
    """Of `x`, or of its patches of this side. None where the kernel does not apply."""
    if not (_tuned(x) and machine.SLOW_BLAS and _is_float32(weight) and _is_float32(bias) and x.dim() > 1):
        return None
    outputs, half, products = weight.shape[0], torch.is_autocast_enabled("cpu"), x.numel() * weight.shape[0]
    inputs = x.shape[1] * side * side if side else x.shape[-1]
    if (
        products < 1 << 19  # too few to pay for the call
        or inputs % machine.PANEL
        or outputs % machine.PANEL
        or weight.numel() != inputs * outputs
        or (bias is not None and bias.shape != (outputs,))
        or (half and not (machine.BFLOAT16 and torch.get_autocast_dtype("cpu") is torch.bfloat16))
        or (side and (x.requires_grad or x.dim() != 4 or side % machine.LANES))
        or (side and (x.shape[2] % side or x.shape[3] % side))
    ):
        return None
    tuned = _kernels(products * _PER_PRODUCT)
    return tuned and tuned.linear(x.float(), weight, bias, side, half)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if not torch.jit.is_scripting():
        out = tuned_linear(x, weight, bias, 0)
        if out is not None:
            return out
    return F.linear(x, weight, bias)


def normalise(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    """Layer norm over the last axis."""
    if not torch.jit.is_scripting():  # noqa: SIM102
        if not torch.is_grad_enabled() and _tuned(x) and x.numel() >= 1 << 16:
            fits = x.shape[-1:] == weight.shape == bias.shape and weight.shape[0] % machine.LANES == 0
            tuned = fits and all(map(_is_float32, (x, weight, bias))) and _kernels(0)
            if tuned:
                return tuned.normalise(x, weight, bias, eps)
    return F.layer_norm(x, weight.shape, weight, bias, eps)


def cache_sized(model: nn.Module, images: Tensor, side: int) -> list[Tensor]:
    """The batch in parts whose tokens stay in the cache, if nothing in `model` could tell the difference."""
    if _tuned(images) and not torch.is_grad_enabled() and images.dim() == 4:
        parts = images[:, 0].numel() // (side * side * _CACHED_TOKENS * torch.get_num_threads())
        signs = "training", "_forward_hooks", "_forward_pre_hooks"
        if parts > 1 and not any(getattr(each, sign, True) for each in model.modules() for sign in signs):
            return list(images.chunk(parts))
    return [images]


def dropout(x: Tensor, rate: float) -> Tensor:
    if not torch.jit.is_scripting():  # noqa: SIM102
        if _tuned(x) and 0 < rate < 1 and x.numel() > 4096:
            return (_kernels(x.numel() * _PER_VALUE) or plain).dropout(x.float(), rate, _seed())
    return F.dropout(x, rate)


def attention(qkv: Tensor, heads: int, rate: float) -> Tensor:
    """Self-attention from qkv [batch, tokens, 3 * width] to [batch, tokens, width], with dropout on its weights."""
    if not torch.jit.is_scripting():  # noqa: SIM102
        if _tuned(qkv) and 0 <= rate < 1 and qkv.shape[2] % (3 * heads * machine.BLOCK) == 0:
            tuned = _kernels(qkv.shape[0] * heads * qkv.shape[1] ** 2 * (_PER_DROPPED_SCORE if rate else _PER_SCORE))
            if tuned or rate:
                return (tuned or plain).attention(qkv.float(), heads, rate, _seed() if rate else 0)
    q, k, v = qkv.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind(0)
    return F.scaled_dot_product_attention(q, k, v, dropout_p=rate).transpose(1, 2).flatten(2)


def prototype_logits(x: Tensor, prototypes: Tensor, raw_scale: Tensor, space: str, curvature: float) -> Tensor:
    """`-softplus(raw_scale) * distance`, in float32 or better. Autocast lowers none of these operations."""
    if not torch.jit.is_scripting():  # noqa: SIM102
        if not torch.is_grad_enabled() and _tuned(x) and x.shape[1:] == prototypes.shape[1:]:
            tuned = _is_float32(prototypes) and _kernels(0)
            if tuned:
                return tuned.prototype_logits(x.float(), prototypes, raw_scale, space, curvature)
    exact = torch.float64 if x.dtype == torch.float64 else torch.float32
    distances = distance(x.to(exact), prototypes.to(exact), space, curvature)
    return (-F.softplus(raw_scale.to(exact)) * distances).to(prototypes.dtype)
