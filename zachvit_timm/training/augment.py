"""Batched augmentation on the training device."""

import functools
import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .recipes import Recipe

SHIFT = 0.05  # of the image's side


def _uniform(images: Tensor, *shape: int) -> Tensor:
    return torch.empty(len(images), *shape, device=images.device).uniform_(-1, 1)


@functools.cache
def _grid(rows: int, columns: int, device: torch.device, within: tuple[int, int] = (1, 1)) -> Tensor:
    """The middles of the cells of a grid from -1 to 1, or of a grid over one cell of the grid `within`."""
    down, across = (
        ((torch.arange(n) + 0.5) * (2 / n) - 1) / parts for n, parts in zip((rows, columns), within, strict=True)
    )
    return torch.stack(torch.meshgrid(across, down, indexing="xy"), -1).flatten(0, 1).to(device)


def sample(maps: Tensor, points: Tensor) -> Tensor:
    """Points outside get the nearest edge's value."""
    if maps.is_mps:  # which has no such padding, but does the same for points moved inside
        edge = 1 - 1 / points.new_tensor([maps.shape[3], maps.shape[2]])
        return F.grid_sample(maps.float(), points.clamp(-edge, edge), align_corners=False)
    return F.grid_sample(maps.float(), points, padding_mode="border", align_corners=False)


class View:
    """A random mirroring, rotation, zoom, stretch and shift of each image.

    A `window` below 1 shows that share of its side.
    """

    def __init__(self, images: Tensor, recipe: Recipe, window: float = 1.0) -> None:
        self.images, self.window = images, window
        angle, zoom, side = _uniform(images, 3).unbind(1)
        angle, zoom = angle * math.radians(recipe.degrees), torch.exp(zoom * recipe.zoom) * window
        cos, sin, sign = angle.cos() * zoom, angle.sin() * zoom, side.sign() if recipe.mirror else 1
        self.matrix = torch.stack([cos * sign, sin * sign, -sin, cos], 1).view(-1, 2, 2)
        if recipe.stretch:
            self.matrix = self.matrix * _uniform(images, 1, 2).mul_(recipe.stretch).exp_()
        self.shift = _uniform(images, 1, 2) * max(2 * SHIFT, 1 - window)

    def centres(self, rows: int, columns: int) -> Tensor:
        """[images, cells, 2]: where the cells of a grid over the view lie in the image, from -1 to 1."""
        return _grid(rows, columns, self.images.device) @ self.matrix + self.shift

    def _cells(self, centres: Tensor, cell: tuple[int, int], grid: tuple[int, int]) -> Tensor:
        inside = _grid(*cell, self.images.device, grid)
        # Complex numbers add both coordinates in one long vectorised loop.
        points = torch.view_as_complex(centres)[:, :, None] + torch.view_as_complex(inside @ self.matrix)[:, None]
        return sample(self.images, torch.view_as_real(points).view(len(centres), -1, cell[1], 2))

    def whole(self, size: tuple[int, ...] = ()) -> Tensor:
        """At the images' own scale, unless a `size` is given."""
        height, width = size or (round(side * self.window) for side in self.images.shape[2:])
        return self._cells(self.centres(height, 1), (1, width), (height, 1))

    def patches(self, size: int, share: float) -> tuple[Tensor, Tensor]:
        """A random `share` of the patches in one column, which is all an order-free model needs; and their centres."""
        rows, columns = (-(-side // size) for side in self.images.shape[2:])
        kept = (
            _uniform(self.images, rows * columns).argsort(1)[:, : max(1, round(rows * columns * share))].sort(1).values
        )
        centres = self.centres(rows, columns).gather(1, kept[..., None].expand(-1, -1, 2))
        return self._cells(centres, (size, size), (rows, columns)), centres


def mirror(images: Tensor) -> Tensor:
    """For exams, whose tiles must stay on the patch grid and whose channels are all the same."""
    grey = images[:, :1]
    return torch.where(_uniform(images, 1, 1, 1) < 0, grey.flip(3), grey).expand_as(images)


def recolour(images: Tensor, strength: float) -> Tensor:
    """Mix each pixel's departure from grey at random, as another stain or camera would. Grey stays as it is."""
    if not strength or images.shape[1] != 3:
        return images
    mixing = _uniform(images, 3, 3).mul_(strength)
    mixing = torch.eye(3, device=images.device) + mixing - mixing.mean(2, keepdim=True)
    if images.is_cuda:  # its matrix kernels are slow at three rows
        return (mixing[..., None, None] * images[:, None]).sum(2)
    return (mixing @ images.flatten(2)).view_as(images)


def retone(images: Tensor, gamma: float) -> Tensor:
    """Bend the grey levels of float images, from 0 to 255, in place. Black and white stay as they are."""
    if not gamma:
        return images
    powers = _uniform(images, 1, 1, 1).mul_(gamma).exp_()
    return images.div_(255).clamp_(1e-4, 1).log_().mul_(powers).exp_().mul_(255)


def refocus(images: Tensor, strength: float) -> Tensor:
    """Move each float image towards a blurred copy of it, or away from that."""
    if not strength:
        return images
    sums = F.pad(images, (1, 1, 1, 1), "replicate")
    for axis in (2, 2, 3, 3):
        sums = sums.narrow(axis, 0, sums.shape[axis] - 1) + sums.narrow(axis, 1, sums.shape[axis] - 1)
    return images.lerp_(sums.div_(16), _uniform(images, 1, 1, 1).mul_(strength))


def blend(images: Tensor, share: float) -> Tensor:
    """Lay another image of the batch over a `share` of them, more or less faintly."""
    if not share:
        return images
    weights = ((_uniform(images, 1, 1, 1) + 1) / 2 - (1 - share)).clamp_min(0) / (2 * share)
    return images.lerp(images.roll(1, 0), weights)


def jitter(images: Tensor, contrast: float) -> Tensor:
    """Change standardised images in place: their contrast in log units, and their brightness by twice as much."""
    gain, offset = _uniform(images, 2, 1, 1, 1).mul_(contrast).unbind(1)
    return images.mul_(gain.exp()).add_(offset, alpha=2)
