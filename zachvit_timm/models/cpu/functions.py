"""The kernels as differentiable functions of float32 tensors."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .. import geometry
from . import attention as attending
from . import machine, masks, norms, plain, products, prototypes
from .threads import launch

# glibc gives memory back to the system once twice its largest freed block is unused, and a training step then
# faults it all in again. Freeing one large block, as any large tensor would, raises that limit. It is never touched.
torch.empty(31 << 20, dtype=torch.uint8, device="cpu")

_NO_GRID = 0, 0, 0


def _first_order(grad: Tensor) -> bool:
    """Second derivatives go through the formulas, as do gradients that have no memory: batched or known to be zero."""
    return not torch.is_grad_enabled() and torch._C._has_storage(grad) and grad.data_ptr() != 0


def _grid(x: Tensor, side: int) -> tuple[int, int, int]:
    return (side, x.shape[2] // side, x.shape[3] // side) if side else _NO_GRID


def _product(x: Tensor, weight: Tensor, bias: Tensor | None, side: int, half: bool, transposed: bool = True) -> Tensor:
    grid, widths = _grid(x, side), (weight.numel() // weight.shape[0], weight.shape[0])
    inputs, outputs = widths if transposed else widths[::-1]
    out = x.new_empty((x.shape[0], grid[1] * grid[2], outputs) if side else (*x.shape[:-1], outputs))
    shape = x.numel() // inputs, inputs, outputs
    tensors = x.contiguous(), weight.contiguous(), 0 if bias is None else bias.contiguous(), out
    launch(products.forward, shape[0], products.workspace(inputs, outputs), *tensors, *shape, *grid, transposed, half)
    return out


def _parameter_gradients(x: Tensor, grad: Tensor, weight: Tensor, side: int, half: bool) -> tuple[Tensor, Tensor]:
    size, outputs = weight.numel(), weight.shape[0]
    shape = grad.numel() // outputs, size // outputs, outputs
    arguments = x.contiguous(), grad, *shape, *_grid(x, side), half
    shares = launch(products.gradient, shape[0], products.workspace(*shape[1:]), *arguments)[:, : size + outputs]
    total = shares[0] + shares[1] if shares.shape[0] == 2 else shares.sum(0)
    return total[:size].view(weight.shape), total[size:]


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, side: int, half: bool) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.settings = side, half
        return _product(x, weight, bias, side, half)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (side, half) = ctx.saved_tensors, ctx.settings
        needs_x, needs_weight, needs_bias, *_ = ctx.needs_input_grad
        grad_x = grad_weight = grad_bias = None
        if _first_order(grad):
            grad = grad.contiguous()
            if needs_x:
                grad_x = _product(grad, weight, None, 0, half, transposed=False)
            if needs_weight or needs_bias:
                grad_weight, grad_bias = _parameter_gradients(x, grad, weight, side, half)
        else:
            rows, inputs = grad.reshape(-1, weight.shape[0]), F.unfold(x, side, stride=side).mT if side else x
            grad_x, grad_bias = grad @ weight if needs_x else None, rows.sum(0)
            grad_weight = (rows.T @ inputs.flatten(0, -2)).view(weight.shape) if needs_weight else None
        return grad_x, grad_weight, grad_bias if needs_bias else None, None, None


def _drop(x: Tensor, rate: float, seed: int) -> Tensor:
    out = x.new_empty(x.shape)
    launch(masks.dropout, x.numel() >> 15, 0, x.contiguous(), out, x.numel(), plain.threshold(rate), seed)
    return out


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, seed: int) -> Tensor:
        ctx.settings = rate, seed
        return _drop(x, rate, seed)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return (_drop if _first_order(grad) else plain.dropout)(grad, *ctx.settings), None, None


def _launch_attention(kernel: Any, qkv: Tensor, out: Tensor, state: tuple[Any, ...], *gradients: Tensor) -> None:
    notes, (batch, tokens, heads, size), rate, seed = state
    arguments = qkv.contiguous(), out, notes, batch, tokens, heads, size, plain.threshold(rate), seed, *gradients
    launch(kernel, batch * heads, attending.workspace(tokens, size), *arguments)


def _attend(qkv: Tensor, heads: int, rate: float, seed: int) -> tuple[Tensor, tuple[Any, ...]]:
    batch, tokens, width = qkv.shape
    out = qkv.new_empty(batch, tokens, width // 3)
    notes = qkv.new_empty(batch, heads, tokens // machine.LANES + 1, attending.notes(tokens, plain.threshold(rate)))
    state = notes, (batch, tokens, heads, width // 3 // heads), rate, seed
    _launch_attention(attending.forward, qkv, out, state)
    return out, state


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, heads: int, rate: float, seed: int) -> Tensor:
        out, ctx.state = _attend(qkv, heads, rate, seed)
        ctx.save_for_backward(qkv, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        qkv, out = ctx.saved_tensors
        if _first_order(grad):
            grad_qkv = qkv.new_empty(qkv.shape)
            _launch_attention(attending.backward, qkv, out.contiguous(), ctx.state, grad.contiguous(), grad_qkv)
            return grad_qkv, None, None, None
        _, shape, rate, seed = ctx.state
        again = torch.is_grad_enabled()
        with torch.enable_grad():
            out = plain.attention(qkv, shape[2], rate, seed)
        return torch.autograd.grad(out, qkv, grad, create_graph=again)[0], None, None, None


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, side: int, half: bool) -> Tensor:
    """With a `side`, `x` is images that need no gradient, and the rows are their patches."""
    return (_Linear.apply if torch.is_grad_enabled() else _product)(x, weight, bias, side, half)


def normalise(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    """For inference only: a kernel for its gradient was no faster than PyTorch's."""
    out, width = x.new_empty(x.shape), weight.shape[0]
    tensors, rows = (x.contiguous(), weight.contiguous(), bias.contiguous(), out), x.numel() // width
    launch(norms.normalise, rows, 0, *tensors, rows, width, int(np.float32(eps).view(np.int32)))
    return out


def dropout(x: Tensor, rate: float, seed: int) -> Tensor:
    return _Dropout.apply(x, rate, seed)


def attention(qkv: Tensor, heads: int, rate: float, seed: int) -> Tensor:
    arguments = qkv, heads, rate, seed
    return _Attention.apply(*arguments) if qkv.requires_grad else _attend(*arguments)[0]


def prototype_logits(x: Tensor, weight: Tensor, raw_scale: Tensor, space: str, curvature: float) -> Tensor:
    """For inference only: it has no gradient."""
    arrays = x.detach().contiguous().numpy(), weight.detach().contiguous().numpy()
    settings = space == "spherical", curvature, geometry.tiny(), geometry.reach()
    out = x.new_empty(x.shape[0], weight.shape[0])
    prototypes.prototype_logits(*arrays, raw_scale.item(), *settings, out.numpy())
    return out
