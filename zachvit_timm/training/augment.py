"""Batched augmentation on the training device."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

DEGREES = 20
ZOOM = 0.15  # in log units, as is the contrast
SHIFT = 0.05  # of the image's side
CONTRAST = 0.1
BRIGHTNESS = 0.2  # standard deviations


def _uniform(images: Tensor, *shape: int) -> Tensor:
    return torch.rand(len(images), *shape, device=images.device) * 2 - 1


def _centres(count: int, device: torch.device) -> Tensor:
    """The middles of `count` equal cells between -1 and 1."""
    return (torch.arange(count, device=device) + 0.5) * (2 / count) - 1


def _grid(rows: int, columns: int, device: torch.device) -> Tensor:
    return torch.stack(torch.meshgrid(_centres(columns, device), _centres(rows, device), indexing="xy"), -1).flatten(
        0, 1
    )


def warp(images: Tensor, cell: tuple[int, int], share: float) -> Tensor:
    """Randomly mirror, rotate, zoom and shift each image, and return a random `share` of its cells in one column.

    A cell is a patch for an order-free model, which then costs only that share, and else the whole image.
    """
    (height, width), device = images.shape[2:], images.device
    rows, columns = height // cell[0], width // cell[1]
    angle, zoom = _uniform(images) * math.radians(DEGREES), torch.exp(_uniform(images) * ZOOM)
    cos, sin, mirror = angle.cos() * zoom, angle.sin() * zoom, 1 - 2 * (_uniform(images) < 0)
    matrix = torch.stack([cos * mirror, sin * mirror, -sin, cos], 1).view(-1, 2, 2)
    kept = _uniform(images, rows * columns).argsort(1)[:, : max(1, round(rows * columns * share))].sort(1).values
    centres = _grid(rows, columns, device)[kept] @ matrix + _uniform(images, 1, 2) * (2 * SHIFT)
    inside = _grid(*cell, device)
    inside[:, 0] /= columns
    inside[:, 1] /= rows
    # Complex numbers add both coordinates in one long vectorised loop.
    points = torch.view_as_complex(centres)[:, :, None] + torch.view_as_complex(inside @ matrix)[:, None]
    grid = torch.view_as_real(points).view(len(images), -1, cell[1], 2)
    return F.grid_sample(images.float(), grid, padding_mode="border", align_corners=False)


def mirror(images: Tensor) -> Tensor:
    """For exams, whose tiles must stay on the patch grid and whose channels are all the same."""
    grey = images[:, :1]
    return torch.where(_uniform(images, 1, 1, 1) < 0, grey.flip(3), grey).expand_as(images)


def jitter(images: Tensor) -> Tensor:
    """Change the contrast and brightness of standardised images, in place."""
    return images.mul_(torch.exp(_uniform(images, 1, 1, 1) * CONTRAST)).add_(_uniform(images, 1, 1, 1) * BRIGHTNESS)
