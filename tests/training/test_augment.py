import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from zachvit_timm.models.layers import patchify
from zachvit_timm.specs import override
from zachvit_timm.training import augment
from zachvit_timm.training.recipes import Recipe


def test_without_distortion_warp_returns_distinct_whole_patches(monkeypatch):
    monkeypatch.setattr(augment, "SHIFT", 0)
    still = Recipe(degrees=0, zoom=0)
    images = torch.randint(256, (4, 3, 32, 64), dtype=torch.uint8)
    kept = patchify(augment.View(images, still).patches(16, 0.5)[0], 16)
    every = torch.cat([patchify(x.float(), 16) for x in (images, images.flip(3))], 1)
    gaps, which = (kept[:, :, None] - every[:, None]).abs().amax(3).min(2)
    assert gaps.shape == (4, 4) and gaps.max() < 0.01 and all(len(set(row)) == 4 for row in which.tolist())
    assert_close(augment.View(images, override(still, mirror=False)).whole(), images.float(), atol=0.01, rtol=0)


def test_a_views_cells_know_where_they_came_from():
    torch.manual_seed(0)
    places = augment._grid(64, 64, "cpu").T.reshape(1, 2, 64, 64).expand(8, -1, -1, -1)
    view = augment.View(places, Recipe(), window=0.5)
    centres = view.centres(4, 4)
    inside = centres.abs().amax(2) < 0.75
    assert_close(F.avg_pool2d(view.whole(), 8).flatten(2).mT[inside], centres[inside], atol=1e-4, rtol=0)


def test_recolouring_leaves_grey_alone():
    images = torch.rand(4, 3, 8, 8)
    grey = images[:, :1].expand_as(images).contiguous()
    assert_close(augment.recolour(grey, 0.5), grey)
    assert (augment.recolour(images, 0.5) - images).abs().max() > 0.05


def test_blending_touches_its_share_and_keeps_each_image_on_top():
    torch.manual_seed(0)
    images = (torch.arange(2000.0) % 2).view(-1, 1, 1, 1)
    taken = (augment.blend(images, 0.5) - images).abs()
    assert (taken > 0).float().mean() == pytest.approx(0.5, abs=0.04) and 0.45 < taken.max() <= 0.5


def test_apples_sampling_equals_border_padding(monkeypatch):
    maps, points = torch.rand(2, 3, 5, 7), torch.randn(2, 6, 6, 2)
    expected = augment.sample(maps, points)
    monkeypatch.setattr(torch.Tensor, "is_mps", True)
    assert_close(augment.sample(maps, points), expected)


def test_stretching_changes_the_sides_on_their_own():
    torch.manual_seed(0)
    view = augment.View(torch.zeros(500, 1, 4, 4), Recipe(degrees=0, zoom=0, mirror=False, stretch=0.2))
    sides = view.matrix.diagonal(dim1=1, dim2=2).log()
    assert 0.19 < sides.abs().max() <= 0.2 and abs(sides.T.corrcoef()[0, 1]) < 0.15


def test_retoning_keeps_black_white_and_the_order_between():
    torch.manual_seed(0)
    ramps = augment.retone(torch.linspace(0, 255, 5).repeat(200, 1, 1, 1), 0.4)[:, 0, 0]
    assert (ramps.diff() > 0).all() and ramps[:, 0].max() < 1 and (ramps[:, -1] == 255).all()
    powers = (ramps[:, 2] / 255).log() / np.log(0.5)
    assert 0.39 < powers.log().abs().max() < 0.401


def test_refocusing_blurs_some_images_and_sharpens_others():
    torch.manual_seed(0)
    dots = torch.full((200, 1, 5, 5), 10.0)
    dots[..., 2, 2] += 16
    change = (augment.refocus(dots.clone(), 1) - dots)[:, 0]
    amounts = change[:, 1, 1]
    blurred = F.pad(torch.tensor([[1.0, 2, 1], [2, -12, 2], [1, 2, 1]]), (1, 1, 1, 1))
    assert_close(change, amounts[:, None, None] * blurred, atol=1e-4, rtol=0)
    assert -1 <= amounts.min() < -0.9 and 0.9 < amounts.max() <= 1


def test_what_is_switched_off_draws_no_random_number():
    images, before = torch.ones(2, 3, 4, 4), torch.get_rng_state()
    assert augment.refocus(augment.retone(augment.recolour(images, 0), 0), 0) is images
    assert torch.equal(torch.get_rng_state(), before)
