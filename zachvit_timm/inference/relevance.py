"""How much each patch of an image counts: the score that is lost without it."""

import torch
from torch import Tensor

from ..artifacts.model_folder import Trained
from ..models.layers import cells, patchify
from .forward import logits


def cell_size(trained: Trained) -> int:
    return trained.model.patch_size if trained.traits.order_free else 16


def grid_shape(trained: Trained) -> tuple[int, int]:
    rows, columns = (cells(side, cell_size(trained)) for side in trained.preprocess.input_size[1:])
    return rows, columns


def cell_of_pixel(trained: Trained) -> Tensor:
    """[height, width]: the number of each pixel's patch. Patches share a side evenly, so at 28 px they span 14."""
    (rows, columns), (_, height, width) = grid_shape(trained), trained.preprocess.input_size
    return (torch.arange(height) * rows // height)[:, None] * columns + torch.arange(width) * columns // width


def log_odds(trained: Trained, pixels: Tensor, kept: Tensor, target: int) -> Tensor:
    """The class's log-odds for each row of `kept`, a mask over the patches; every row keeps equally many.

    An order-free model is simply not given the other patches. For any other they take the image's mean colour.
    """
    cell, scores = cell_size(trained), []
    for masks in kept.split(16):
        if trained.traits.order_free:
            patches = patchify(pixels[None].float(), cell).expand(len(masks), -1, -1)[masks]
            images = patches.view(len(masks), -1, len(pixels), cell, cell).transpose(1, 2).flatten(2, 3)
        else:
            mean = pixels.float().mean((1, 2), keepdim=True)
            images = torch.where(masks[:, None, cell_of_pixel(trained)], pixels, mean)
        scores.append(logits(trained, images))
    own = torch.cat(scores)
    return own[:, target] - own.index_fill(1, torch.tensor(target), -torch.inf).logsumexp(1)


def relevance(trained: Trained, pixels: Tensor, target: int) -> Tensor:
    """[rows, columns] for one uint8 image: positive where a patch speaks for the class."""
    rows, columns = grid_shape(trained)
    if rows * columns == 1:
        return torch.zeros(1, 1)
    all_but_one = ~torch.eye(rows * columns, dtype=torch.bool)
    whole = log_odds(trained, pixels, torch.ones_like(all_but_one[:1]), target)
    return (whole - log_odds(trained, pixels, all_but_one, target)).view(rows, columns)
