"""The kernels and oneDNN's matrix product as differentiable functions of tensors."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from llvmlite import binding
from torch import Tensor

from .. import geometry
from .attention import BACKWARD, FORWARD
from .masks import DROPOUT
from .products import WEIGHT_GRADIENT
from .prototypes import prototype_logits as _distances
from .simd import BLOCK, LANES
from .threads import launch

# glibc gives memory back to the system once twice its largest freed block is unused, and a training step then
# faults it all in again. Freeing one large block, as any large tensor would, raises that limit. It is never touched.
torch.empty(31 << 20, dtype=torch.uint8, device="cpu")

# PyTorch's BLAS runs at half speed on AMD processors. On Intel's it is twice as fast as our weight gradient.
_SLOW_BLAS = binding.get_host_cpu_name().startswith("znver")


def _flat(x: Tensor) -> np.ndarray:
    return x.detach().contiguous().numpy().reshape(-1)


def _seed() -> int:
    """Drawn from PyTorch's generator, so `torch.manual_seed` and gradient checkpointing govern the masks."""
    return int(torch.randint(2**62, (), device="cpu"))


def _product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


def _weight_gradient(grad: Tensor, x: Tensor) -> Tensor:
    """`grad.T @ x`. PyTorch reaches oneDNN for this only through transposed copies of both sides."""
    outputs, inputs = grad.shape[-1], x.shape[-1]
    shares = x.new_zeros(torch.get_num_threads(), inputs // LANES, outputs, LANES)
    launch(WEIGHT_GRADIENT, _flat(grad), _flat(x), _flat(shares), inputs, outputs)
    return shares.sum(0).transpose(0, 1).flatten(1)


def _is_plain(grad: Tensor) -> bool:
    """False for the batched gradients of `is_grads_batched` and vectorised Jacobians."""
    return torch._C._has_storage(grad)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        needs_x, needs_weight, needs_bias = ctx.needs_input_grad
        tuned, rows = _is_plain(grad) and not torch.is_grad_enabled(), grad.reshape(-1, len(weight))
        grad_x = grad_weight = None
        if needs_x:
            grad_x = _product(grad, weight.t(), None) if tuned else grad @ weight
        if needs_weight:
            tuned = tuned and _SLOW_BLAS and x.shape[-1] % LANES == len(weight) % BLOCK == 0
            grad_weight = _weight_gradient(grad, x) if tuned else rows.T @ x.reshape(-1, x.shape[-1])
        return grad_x, grad_weight, rows.sum(0) if needs_bias else None


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, seed: int) -> Tensor:
        ctx.settings = rate, seed
        out = x.new_empty(x.shape)
        launch(DROPOUT, _flat(x), _flat(out), rate, seed)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if _is_plain(grad):
            return _Dropout.apply(grad, *ctx.settings), None, None
        return grad * _Dropout.apply(torch.ones(grad.shape), *ctx.settings), None, None


def _attend(qkv: Tensor, heads: int, rate: float, seed: int) -> tuple[Tensor, tuple[Any, ...]]:
    batch, tokens, width = qkv.shape
    out = qkv.new_empty(batch, tokens, width // 3)
    softmax = np.empty(2 * batch * heads * (tokens + LANES), np.float32)
    state = softmax, (batch, tokens, heads, width // 3 // heads), rate, seed
    launch(FORWARD, _flat(qkv), _flat(out), *state)
    return out, state


def _dropout_factors(shape: tuple[int, int, int, int], rate: float, seed: int) -> Tensor:
    """The mask that attention uses for `seed`: equal scores and one-hot values make it the output."""
    batch, tokens, heads, _ = shape
    size = tokens + -tokens % BLOCK
    probe = torch.zeros(batch, tokens, 3, heads, size)
    probe[:, :, 2] = torch.eye(tokens, size)[:, None] * tokens
    out = _attend(probe.flatten(2), heads, rate, seed)[0]
    return out.unflatten(2, (heads, size)).transpose(1, 2)[..., :tokens]


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, heads: int, rate: float, seed: int) -> Tensor:
        out, ctx.state = _attend(qkv, heads, rate, seed)
        ctx.save_for_backward(qkv, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        qkv, out = ctx.saved_tensors
        if not torch.is_grad_enabled() and _is_plain(grad):
            grad_qkv = qkv.new_empty(qkv.shape)
            launch(BACKWARD, _flat(qkv), _flat(out), *ctx.state, _flat(grad), _flat(grad_qkv))
            return grad_qkv, None, None, None
        # Second derivatives and batched gradients go through the formula, with the same mask.
        _, shape, rate, seed = ctx.state
        again = torch.is_grad_enabled()
        with torch.enable_grad():
            q, k, v = qkv.unflatten(2, (3, *shape[2:])).permute(2, 0, 3, 1, 4)
            weights = F.softmax(q @ k.mT * shape[3] ** -0.5, -1)
            if rate:
                weights = weights * _dropout_factors(shape, rate, seed)
            out = (weights @ v).transpose(1, 2).flatten(2)
        return torch.autograd.grad(out, qkv, grad, create_graph=again)[0], None, None, None


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if torch.is_grad_enabled():
        return _Linear.apply(x, weight, bias)
    return _product(x, weight, bias)


def dropout(x: Tensor, rate: float) -> Tensor:
    return _Dropout.apply(x, rate, _seed())


def attention(qkv: Tensor, heads: int, rate: float) -> Tensor:
    arguments = qkv, heads, float(rate), _seed() if rate else 0
    return _Attention.apply(*arguments) if qkv.requires_grad else _attend(*arguments)[0]


def prototype_logits(x: Tensor, prototypes: Tensor, raw_scale: Tensor, space: str, curvature: float) -> Tensor:
    """For inference only: it has no gradient."""
    arrays = x.contiguous().numpy(), prototypes.contiguous().numpy()
    settings = space == "spherical", curvature, geometry.tiny(), geometry.reach()
    return torch.from_numpy(_distances(*arrays, raw_scale.item(), *settings))
