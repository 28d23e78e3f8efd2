"""The optimisers of a recipe, with their schedule and their state as plain tensors."""

import collections
from typing import Any

import torch
from torch import Tensor, nn

from .checkpoint import classifiers
from .recipes import Recipe

WARM_UP = 0.1  # of all steps


class Muon(torch.optim.Optimizer):
    """Muon (Jordan et al. 2024), with updates scaled to AdamW's size so that both share a learning rate.

    Unlike `torch.optim.Muon` it takes convolutions, treats matrices of one shape together, and avoids
    bfloat16 on processors that only emulate it.
    """

    def __init__(self, parameters: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        by_shape = collections.defaultdict(list)
        for parameter in parameters:
            by_shape[parameter.shape].append(parameter)
        super().__init__([{"params": same} for same in by_shape.values()], {"lr": lr, "weight_decay": weight_decay})
        native = parameters[0].is_cuda or torch.cpu._is_avx512_bf16_supported()
        self.precision = torch.bfloat16 if native else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights = group["params"]
            grads = torch.stack([torch.zeros_like(w) if w.grad is None else w.grad for w in weights]).flatten(2)
            state = self.state[weights[0]]
            momentum = state.setdefault("momentum", torch.zeros_like(grads)).lerp_(grads, 0.05)
            updates = self._orthogonalised(grads.lerp_(momentum, 0.95))
            size = group["lr"] * 0.2 * max(grads.shape[1:]) ** 0.5
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.view(weight.shape), alpha=size)

    def _orthogonalised(self, x: Tensor) -> Tensor:
        tall = x.shape[1] > x.shape[2]
        x = (x / torch.linalg.matrix_norm(x, keepdim=True).clamp_min(1e-12)).to(self.precision)
        for _ in range(3):  # Newton-Schulz steps towards singular values of 1; the usual five train no better
            gram = x.mT @ x if tall else x @ x.mT
            gain = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
            x = torch.baddbmm(x, *((x, gain) if tall else (gain, x)), beta=3.4445)
        return x.float()


class Optimizers:
    """Steps every trainable parameter of a model."""

    def __init__(self, model: nn.Module, recipe: Recipe, steps: int) -> None:
        self.steps, self.schedule = steps, recipe.schedule
        head = [parameter for module in classifiers(model) for parameter in module.parameters()]
        body = [p for p in model.parameters() if p.requires_grad and not any(p is other for other in head)]
        matrices = [p for p in body if p.dim() > 1 and min(len(p), p[0].numel()) > 1]
        rest = [p for p in body if not any(p is other for other in matrices)]
        groups: list[dict[str, Any]] = [{"params": head, "lr": recipe.head_lr or recipe.lr}, {"params": rest}]
        self.all: list[torch.optim.Optimizer] = []
        if recipe.optimizer == "muon" and matrices:
            self.all.append(Muon(matrices, recipe.lr, recipe.weight_decay))
        else:
            groups.append({"params": matrices, "weight_decay": recipe.weight_decay})
        # Without decay, AdamW is Adam.
        self.all.append(torch.optim.AdamW(groups, recipe.lr, eps=1e-8, weight_decay=0, fused=True))
        self.rates = [(group, group["lr"]) for optimizer in self.all for group in optimizer.param_groups]

    def step(self, number: int) -> None:
        if self.schedule:
            factor = min(1, (number + 1) / (WARM_UP * self.steps), (self.steps - number) / ((1 - WARM_UP) * self.steps))
            for group, peak in self.rates:
                group["lr"] = peak * factor
        for optimizer in self.all:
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
            groups = optimizer.param_groups  # loading replaces them, and `rates` refers to these
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
            optimizer.param_groups = groups
