"""The weights in the package, and the committed evidence that is generated from records."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import timm
import torch
from release_weights import RECORDS, ROOT, cards, probe

from zachvit_timm.bench import leaderboard
from zachvit_timm.engine import evaluate, load_model, train

NAMES = ["zachvit.blood", "zachvit.breast", *(f"hzachvit_{name}.blood" for name in ("poincare", "klein", "spherical"))]


def record(name):
    return json.loads((RECORDS / f"{name}.json").read_text())


@pytest.mark.parametrize("name", NAMES)
def test_logits_labels_and_adaptation(name):
    model = timm.create_model(name, pretrained=True).eval()
    assert model(probe())[0].tolist() == pytest.approx(record(name)["logits"], abs=1e-3)
    assert list(model.pretrained_cfg["label_names"]) == record(name)["data"]["classes"]
    assert timm.create_model(name, pretrained=True, in_chans=1, num_classes=5)(torch.rand(1, 1, 32, 32)).shape == (1, 5)


def test_blood_is_the_default_and_new_models_inherit_nothing_from_it():
    assert timm.create_model("zachvit", pretrained=True).pretrained_cfg["tag"] == "blood"
    fresh = timm.create_model("zachvit").pretrained_cfg
    assert (fresh["mean"], fresh["std"], fresh.get("label_names")) == ((0, 0, 0), (1, 1, 1), None)


@pytest.mark.parametrize("name", ["zachvit.breast", "hzachvit_klein.blood"])
def test_fine_tuning_on_other_classes(name, folders, tmp_path):
    assert train(folders, tmp_path, model=name, epochs=10, image_size=32)["test"]["accuracy"] > 0.9
    assert load_model(tmp_path).preprocess.mean == load_model(name).preprocess.mean


@pytest.mark.parametrize("name", NAMES[:2])
def test_the_cards_scores_hold_on_the_real_data(name, real_data):
    scores = evaluate(name, real_data / name.partition(".")[2])
    assert all(scores[key] == pytest.approx(record(name)["test"][key], abs=2e-3) for key in ("macro_f1", "roc_auc"))


def test_cards_are_not_stale_and_their_snippets_run(folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(folders / "test/red/0.png", "image.png")
    assert sorted(path.parent.name for path, _ in cards()) == sorted(NAMES)
    for path, text in cards():
        assert path.read_text("utf-8") == text, "run benchmarks/release_weights.py"
        exec(text.partition("```python")[2].partition("```")[0], scope := {})
        assert scope["label"] in record(path.parent.name)["data"]["classes"]


def test_the_committed_leaderboard_is_not_stale(tmp_path):
    for path in leaderboard([ROOT / "benchmarks/leaderboard"], tmp_path):
        assert path.read_bytes() == (ROOT / "benchmarks/leaderboard" / path.name).read_bytes(), path.name


def test_the_wheel_holds_the_whole_package_and_nothing_else(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    names = {name for name in zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist() if ".dist-info" not in name}
    files = [path for path in (ROOT / "zachvit_timm").rglob("*.*") if "__pycache__" not in path.parts]
    assert set(map(Path, names)) == {path.relative_to(ROOT) for path in files}
