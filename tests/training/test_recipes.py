import numpy as np
import pytest
import torch
from torch.testing import assert_close

from zachvit_timm.models.layers import patchify
from zachvit_timm.specs import Preprocess, RunSpec
from zachvit_timm.training import augment
from zachvit_timm.training.batches import Examples, Pool
from zachvit_timm.training.optim import Muon
from zachvit_timm.training.recipes import RECIPES, resolve_recipe


def resolved(samples, backbone=False, **settings):
    return resolve_recipe(RunSpec(**settings), samples, 1, backbone, batch_norm=True)


def test_the_papers_recipes_do_not_adapt():
    for name, epochs, patience in (("paper-medmnist", 47, None), ("paper-lung", 23, 10)):
        recipe = resolved(90_000, backbone=True, recipe=name)
        assert (recipe.optimizer, recipe.lr, recipe.batch_size, recipe.epochs, recipe.patience) == (
            "adam",
            1e-4,
            16,
            epochs,
            patience,
        )
        assert recipe.dropout and not (recipe.augment or recipe.weight_decay or recipe.schedule or recipe.calibrate)


def test_the_default_adapts_to_the_data_and_to_pretrained_weights():
    small, large = resolved(100), resolved(10_000)
    assert small.epochs > large.epochs and 100 * small.epochs < 10_000 * large.epochs
    assert resolved(100, backbone=True).lr < small.lr
    assert resolved(100, teacher="t") == resolved(100, recipe="long") != small
    assert resolved(100, teacher="t", backbone=True) == resolved(100, backbone=True)
    assert resolved(100, epochs=3, lr=0.5).epochs == 3


def test_imbalance_is_corrected_once():
    pool = Pool(None, np.arange(100), torch.eye(2)[[0] * 90 + [1] * 10])
    drawn, weighted = (
        Examples([pool], r, Preprocess(), None, None, torch.device("cpu"))
        for r in (RECIPES["default"], resolved(100, class_weights=True))
    )
    rng = np.random.default_rng(0)
    assert (drawn.epoch(rng) >= 90).sum() == 50 and (drawn.weights == 1).all()
    assert sorted(weighted.epoch(rng)) == list(range(100))
    assert weighted.weights[:90].sum().item() == pytest.approx(weighted.weights[90:].sum().item())


def test_muon_matches_pytorchs():
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.zeros(shape)) for shape in ((48, 16), (48, 16), (8, 2, 4, 4))]
    theirs = [torch.nn.Parameter(p.detach().flatten(1).clone()) for p in ours]
    optimizers = Muon(ours, 1.0, 0.1), torch.optim.Muon(theirs, 1.0, 0.1, ns_steps=3, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.flatten(1).clone()
        for optimizer in optimizers:
            optimizer.step()
    assert_close([p.flatten(1) for p in ours], theirs, atol=0.08, rtol=0)


def test_without_distortion_warp_returns_distinct_whole_patches(monkeypatch):
    for name in ("DEGREES", "ZOOM", "SHIFT"):
        monkeypatch.setattr(augment, name, 0)
    images = torch.randint(256, (4, 3, 32, 64), dtype=torch.uint8)
    kept = patchify(augment.warp(images, (16, 16), 0.5), 16)
    every = torch.cat([patchify(x.float(), 16) for x in (images, images.flip(3))], 1)
    gaps, which = (kept[:, :, None] - every[:, None]).abs().amax(3).min(2)
    assert gaps.shape == (4, 4) and gaps.max() < 0.01 and all(len(set(row)) == 4 for row in which.tolist())
