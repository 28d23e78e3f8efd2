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
    across, down = torch.meshgrid(_centres(columns, device), _centres(rows, device), indexing="xy")
    return torch.stack([across, down], -1).flatten(0, 1)


def sample(maps: Tensor, points: Tensor) -> Tensor:
    return F.grid_sample(maps.float(), points, padding_mode="border", align_corners=False)


class View:
    """A random mirroring, rotation, zoom and shift of each image. A `window` below 1 shows that share of its side."""

    def __init__(self, images: Tensor, mirror: bool, window: float = 1.0) -> None:
        self.images, self.window = images, window
        angle, zoom = _uniform(images) * math.radians(DEGREES), torch.exp(_uniform(images) * ZOOM) * window
        cos, sin, sign = angle.cos() * zoom, angle.sin() * zoom, 1 - 2 * mirror * (_uniform(images) < 0)
        self.matrix = torch.stack([cos * sign, sin * sign, -sin, cos], 1).view(-1, 2, 2)
        self.shift = _uniform(images, 1, 2) * max(2 * SHIFT, 1 - window)

    def centres(self, rows: int, columns: int) -> Tensor:
        """[images, cells, 2]: where the cells of a grid over the view lie in the image, from -1 to 1."""
        return _grid(rows, columns, self.images.device) @ self.matrix + self.shift

    def _cells(self, centres: Tensor, cell: tuple[int, int], grid: tuple[int, int]) -> Tensor:
        inside = _grid(*cell, self.images.device)
        inside[:, 0] /= grid[1]
        inside[:, 1] /= grid[0]
        # Complex numbers add both coordinates in one long vectorised loop.
        points = torch.view_as_complex(centres)[:, :, None] + torch.view_as_complex(inside @ self.matrix)[:, None]
        return sample(self.images, torch.view_as_real(points).view(len(centres), -1, cell[1], 2))

    def whole(self) -> Tensor:
        height, width = (round(side * self.window) for side in self.images.shape[2:])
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
    same = torch.eye(3, device=images.device)
    return ((same + strength * _uniform(images, 3, 3) @ (same - 1 / 3)) @ images.flatten(2)).view_as(images)


def jitter(images: Tensor) -> Tensor:
    """Change the contrast and brightness of standardised images, in place."""
    return images.mul_(torch.exp(_uniform(images, 1, 1, 1) * CONTRAST)).add_(_uniform(images, 1, 1, 1) * BRIGHTNESS)
