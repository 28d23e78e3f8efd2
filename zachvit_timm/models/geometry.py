"""Maps and geodesic distances of the Poincare ball, the Klein ball and the sphere.

The textbook formulas take arcosh or arccos near 1 and subtract nearly equal numbers at the rim of the ball.
These forms measure a chord instead, and get the factors that vanish at the rim from cosh.
The limits are functions because TorchScript cannot read a module's constants.
"""

import torch
from torch import Tensor

GEOMETRIES = ("poincare", "klein", "spherical")


def tiny() -> float:
    """A vector shorter than this counts as zero."""
    return 1e-12


def reach() -> float:
    """atanh(1 - 1e-5): points stay within 1 - 1e-5 of the Poincare ball's radius."""
    return 6.103033822758835


def _polar(vectors: Tensor) -> tuple[Tensor, Tensor]:
    vectors = vectors.clamp(-1e15, 1e15)  # squares of anything larger overflow float32
    length = torch.linalg.vector_norm(vectors, dim=-1, keepdim=True).clamp_min(tiny())
    return vectors / length, length


def _chords(x: Tensor, y: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x.unsqueeze(-2) - y, dim=-1)


def _chart(vectors: Tensor, klein: bool, root: float) -> tuple[Tensor, Tensor]:
    """Points of the unit ball, and weights w such that sinh(distance / 2) = |x - y| w(x) w(y)."""
    direction, length = _polar(vectors)
    radius = (root * length).clamp_max(reach())
    if not klein:
        return torch.tanh(radius) * direction, torch.cosh(radius)
    # The extra coordinate is sqrt(1 - |x|^2), which lifts the Klein ball to a hemisphere.
    lorentz = torch.cosh(2 * radius)
    return torch.cat([torch.tanh(2 * radius) * direction, 1 / lorentz], -1), torch.sqrt(lorentz / 2)


def distance(x: Tensor, y: Tensor, geometry: str, curvature: float) -> Tensor:
    """Distances [..., K] between Euclidean vectors x [..., D] and y [K, D], once mapped to the manifold."""
    root, count = curvature**0.5, y.shape[0]
    both = torch.cat([y, x.reshape(-1, x.shape[-1])])  # these tensors are tiny: the number of calls is the cost
    if geometry == "spherical":
        points = _polar(both)[0]
        ends, starts = points[:count], points[count:]
        half = torch.atan2(_chords(starts, ends), _chords(starts, -ends).clamp_min(tiny()))
    else:
        points, weights = _chart(both, geometry == "klein", root)
        half = torch.asinh(_chords(points[count:], points[:count]) * weights[count:] * weights[:count].t())
    return (2 / root * half).reshape(list(x.shape[:-1]) + [count])  # noqa: RUF005 (TorchScript)
