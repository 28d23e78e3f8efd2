import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from zachvit_timm.artifacts.model_folder import Trained
from zachvit_timm.data.pixels import Pixels
from zachvit_timm.data.store import Store
from zachvit_timm.errors import InputError
from zachvit_timm.models.layers import patchify
from zachvit_timm.models.traits import Traits
from zachvit_timm.specs import Preprocess, RunSpec, override
from zachvit_timm.training import augment
from zachvit_timm.training.batches import Examples, Pool
from zachvit_timm.training.objectives import Classifying
from zachvit_timm.training.optim import Muon
from zachvit_timm.training.recipes import RECIPES, Recipe, resolve_recipe, sized_recipe


def resolved(samples, backbone=False, **settings):
    return sized_recipe(resolve_recipe(RunSpec(**settings), Traits(batch_norm=True), backbone), samples, 1)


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


def test_a_recipe_file_changes_its_base(tmp_path):
    (path := tmp_path / "mine.TOML").write_text("mirror = false\nepochs = 7\nlr = 1")
    assert resolved(100, backbone=True, recipe=path) == override(
        resolved(100, backbone=True), mirror=False, epochs=7, lr=1, scale_epochs=False
    )
    path.write_text('base = "paper-medmnist"\naugment = true')
    assert resolved(100, recipe=path, epochs=2) == override(RECIPES["paper-medmnist"], augment=True, epochs=2)
    for text, message in [
        ("miror = false", "unknown key 'miror'"),
        ("epochs = 2.5", "whole number"),
        ("mirror = 'no'", "true or false"),
        ("=", "TOML"),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=f"mine.TOML: .*{message}"):
            resolved(100, recipe=path)


def test_imbalance_is_corrected_once():
    pool = Pool(Pixels(None, Preprocess(), Store()), np.arange(100))
    labels, rng = np.repeat([0, 1], [90, 10]), np.random.default_rng(0)
    assert (Examples([pool], torch.device("cpu"), balance=labels).epoch(rng) >= 90).sum() == 50
    plain, trained = Examples([pool], torch.device("cpu")), Trained(timm.create_model("zachvit"), (), Preprocess())
    assert sorted(plain.epoch(rng)) == list(range(100))
    drawn, weighted = (
        Classifying(trained, plain, r, torch.eye(2)[labels]) for r in (resolved(100), resolved(100, class_weights=True))
    )
    assert drawn.recipe.balance and not weighted.recipe.balance and (drawn.weights == 1).all()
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
