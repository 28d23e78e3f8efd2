"""The classifier head: an MLP neck, then a linear layer or class prototypes in a curved space."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .geometry import GEOMETRIES
from .layers import Linear, dense
from .ops import prototype_logits

torch.fx.wrap("prototype_logits")


class Prototypes(nn.Linear):
    """Logits `-s * distance` to one prototype per class, with `s = softplus(raw_scale)`.

    One logit means two prototypes and the difference of their logits. The class is an `nn.Linear` with the
    prototypes as its `weight`, because that is what timm and transformers know how to replace and initialise.
    """

    def __init__(self, width: int, num_classes: int, geometry: str, curvature: float, **place: Any) -> None:
        super().__init__(width, max(num_classes, 2), bias=False, **place)
        self.out_features = num_classes
        self.geometry = geometry
        self.curvature = float(curvature)
        self.raw_scale = nn.Parameter(torch.full((), math.log(math.e - 1), **place))

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        logits = prototype_logits(x, self.weight, self.raw_scale, self.geometry, self.curvature)
        return logits[..., 1:] - logits[..., :1] if self.out_features == 1 else logits


class Head(nn.Module):
    """`neck` has the hidden layers; `fc` is linear, or prototypes if a geometry is named."""

    def __init__(
        self,
        widths: Sequence[int],
        num_classes: int,
        drop_rate: float,
        geometry: str | None = None,
        curvature: float | None = None,
        **place: Any,
    ) -> None:
        super().__init__()
        if geometry is not None and geometry not in GEOMETRIES:
            raise ValueError(f"geometry must be one of {', '.join(GEOMETRIES)}, not {geometry!r}.")
        if geometry is None and curvature is not None:
            raise TypeError("curvature applies to the hzachvit_* models only.")
        curvature = 0.1 if curvature is None else curvature
        if not 0 < curvature < math.inf:
            raise ValueError(f"curvature is a magnitude and must be above 0, not {curvature}.")
        self.width, self.geometry, self.curvature = widths[-1], geometry, curvature
        self.neck = nn.Sequential(*(dense(*pair, drop_rate, **place) for pair in itertools.pairwise(widths)))
        self.reset(num_classes, **place)

    def reset(self, num_classes: int, **place: Any) -> None:
        self.fc: nn.Module
        if num_classes == 0:
            self.fc = nn.Identity()
        elif self.geometry is None:
            self.fc = Linear(self.width, num_classes, **place)
        else:
            self.fc = Prototypes(self.width, num_classes, self.geometry, self.curvature, **place)
        self.fc.train(self.training)
