"""The optimisers of a recipe, with their schedule and their state as plain tensors."""

import collections
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..devices import has_bfloat16
from ..models.traits import is_depthwise
from .recipes import Recipe

WARM_UP = 0.1  # of all steps


class Muon(torch.optim.Optimizer):
    """Muon (Jordan et al. 2024), with updates scaled to AdamW's size so that both share a learning rate.

    Unlike `torch.optim.Muon` it takes convolutions, and avoids bfloat16 on processors that only emulate it.
    Small matrices are padded with zeros, which changes nothing, and treated together: calls cost more than sums.
    The rate must be replaced by a tensor before the first step.
    """

    def __init__(self, parameters: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        by_shape = collections.defaultdict(list)
        for parameter in parameters:
            by_shape[tuple(side + -side % 128 for side in sorted(parameter.flatten(1).shape))].append(parameter)
        groups = [{"params": same, "shape": shape} for shape, same in by_shape.items()]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})
        self.precision = torch.bfloat16 if has_bfloat16(parameters[0].device) else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights = group["params"]
            stack = weights[0].new_zeros(len(weights), *group["shape"])
            places = []
            for weight, padded in zip(weights, stack, strict=True):
                rows, columns = len(weight), weight.numel() // len(weight)
                places.append((padded.T if rows > columns else padded)[:rows, :columns].view(weight.shape))
                if weight.grad is not None:
                    places[-1].copy_(weight.grad)
            state = self.state[weights[0]]
            if not state:
                state["momentum"] = torch.zeros_like(stack)
            torch.mul(
                self._orthogonalised(stack.lerp_(state["momentum"].lerp_(stack, 0.05), 0.95)),
                group["lr"][None],
                out=stack,
            )
            kept = 1 - group["lr"] * group["weight_decay"]
            for weight, update in zip(weights, places, strict=True):
                weight.mul_(kept).sub_(update, alpha=0.2 * max(len(weight), weight.numel() // len(weight)) ** 0.5)

    def _orthogonalised(self, x: Tensor) -> Tensor:
        x = x.div_(torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True).clamp_min(1e-12)).to(self.precision)
        for _ in range(3):  # Newton-Schulz steps towards singular values of 1; the usual five train no better
            gram = x @ x.mT
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
        return x


class Optimizers:
    """Steps every trainable parameter of a model."""

    def __init__(
        self, model: nn.Module, heads: Sequence[nn.Module], stem: nn.Module | None, recipe: Recipe, steps: int
    ) -> None:
        """The `heads` and the `stem`, which are parts of the model, have rates of their own."""
        self.steps, self.schedule = steps, recipe.schedule
        head, in_stem = list(nn.ModuleList(heads).parameters()), set(stem.parameters() if stem else ())
        body = [p for p in model.parameters() if p.requires_grad and p not in set(head)]
        filters = {module.weight for module in model.modules() if is_depthwise(module)}
        groups: list[dict[str, Any]] = [{"params": head, "lr": recipe.head_lr or recipe.lr}]
        self.all: list[torch.optim.Optimizer] = []
        for is_stem, rate in ((False, recipe.lr), (True, recipe.lr * recipe.stem_share)):
            own = [p for p in body if (p in in_stem) == is_stem]
            matrices = [p for p in own if p.dim() > 1 and min(len(p), p[0].numel()) > 1 and p not in filters]
            groups.append({"params": [p for p in own if p not in set(matrices)], "lr": rate})
            if recipe.optimizer == "muon" and matrices:
                self.all.append(Muon(matrices, rate, recipe.weight_decay))
            else:
                groups.append({"params": matrices, "lr": rate, "weight_decay": recipe.weight_decay})
        # Without decay, AdamW is Adam.
        self.all.append(torch.optim.AdamW(groups, recipe.lr, eps=1e-8, weight_decay=0, fused=True))
        # The rates live on the device, where a captured step reads them.
        groups = [group for optimizer in self.all for group in optimizer.param_groups]
        self.peaks = torch.tensor([group["lr"] for group in groups], device=next(model.parameters()).device)
        self.rates = self.peaks.clone()
        for group, current in zip(groups, self.rates, strict=True):
            group["lr"] = current

    def set_rates(self, step: int) -> None:
        if self.schedule:
            factor = min(1, (step + 1) / (WARM_UP * self.steps), (self.steps - step) / ((1 - WARM_UP) * self.steps))
            torch.mul(self.peaks, factor, out=self.rates)

    def step(self) -> None:
        capturing = self.rates.is_cuda and torch.cuda.is_current_stream_capturing()
        for optimizer in self.all:
            for group in optimizer.param_groups:  # AdamW refuses a capture without this, and warns of it outside one
                group["capturable"] = capturing
            optimizer.step()
            optimizer.zero_grad()

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"{at}.{parameter}.{name}": value
            for at, optimizer in enumerate(self.all)
            for parameter, state in optimizer.state_dict()["state"].items()
            for name, value in state.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        states: list[dict[int, dict[str, Tensor]]] = [{} for _ in self.all]
        for key, value in tensors.items():
            at, parameter, name = key.split(".")
            states[int(at)].setdefault(int(parameter), {})[name] = value
        for optimizer, state in zip(self.all, states, strict=True):
            groups = optimizer.param_groups  # loading replaces them, and these hold the `rates`
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
            optimizer.param_groups = groups
            for weight, moments in optimizer.state.items():  # the fused step assumes the weight's memory layout
                for name in {"exp_avg", "exp_avg_sq"} & moments.keys():
                    moments[name] = torch.empty_like(weight).copy_(moments[name])
