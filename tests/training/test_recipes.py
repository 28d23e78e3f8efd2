import numpy as np
import pytest
import timm
import torch
from torch.testing import assert_close

from zachvit_timm.artifacts.model_folder import Trained
from zachvit_timm.data.pixels import Pixels
from zachvit_timm.data.store import Store
from zachvit_timm.errors import InputError
from zachvit_timm.models.traits import Traits
from zachvit_timm.specs import Preprocess, RunSpec, override
from zachvit_timm.training.batches import Examples, Pool
from zachvit_timm.training.objectives import Classifying
from zachvit_timm.training.optim import Muon
from zachvit_timm.training.recipes import RECIPES, resolve_recipe, sized_recipe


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


def test_tuning_on_a_handful_of_images_still_takes_enough_steps():
    assert [resolved(samples, backbone=True).epochs for samples in (20, 80, 400)] == [100, 40, 15]
    assert resolved(20, backbone=True, epochs=3).epochs == 3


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
