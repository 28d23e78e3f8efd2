"""The weights in the package, and the committed evidence that is generated from records."""

import csv
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import general_weights
import pytest
import timm
import torch
from release_weights import RECORDS, ROOT, cards, probe

from zachvit_timm.bench import leaderboard
from zachvit_timm.engine import evaluate, load_model, train

NAMES = ["zachvit.blood", "zachvit.breast", *(f"hzachvit_{name}.blood" for name in ("poincare", "klein", "spherical"))]
BOARD = ROOT / "benchmarks/leaderboard"
GENERAL = ["zachvit.general", "zachvit_plus.general"]


def record(name, folder=RECORDS):
    return json.loads((folder / f"{name}.json").read_text())


def first_snippet(card):
    exec(card.partition("```python")[2].partition("```")[0], scope := {})
    return scope


@pytest.mark.parametrize("name", NAMES)
def test_logits_labels_and_adaptation(name):
    model = timm.create_model(name, pretrained=True).eval()
    assert model(probe())[0].tolist() == pytest.approx(record(name)["logits"], abs=1e-3)
    assert list(model.pretrained_cfg["label_names"]) == record(name)["data"]["classes"]
    assert timm.create_model(name, pretrained=True, in_chans=1, num_classes=5)(torch.rand(1, 1, 32, 32)).shape == (1, 5)


@pytest.mark.parametrize("name", GENERAL)
def test_general_weights_are_the_default_and_give_the_recorded_features(name):
    architecture, features = name.partition(".")[0], record(name, general_weights.RECORDS)["features"]
    for model in (timm.create_model(asked, pretrained=True).eval() for asked in (name, architecture)):
        assert (model.pretrained_cfg["tag"], model.num_classes) == ("general", 0)
        assert model(probe())[0].tolist() == pytest.approx(features, abs=1e-3)
    curved = timm.create_model(f"h{architecture}_klein", pretrained=True, num_classes=3).eval()
    assert torch.allclose(curved.forward_features(probe()), model.forward_features(probe()))
    assert curved(probe()).shape == (1, 3)


def test_new_models_inherit_nothing_from_the_released_ones():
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
        assert first_snippet(text)["label"] in record(path.parent.name)["data"]["classes"]
    assert sorted(path.parent.name for path, _ in general_weights.cards()) == GENERAL
    for path, text in general_weights.cards():
        assert path.read_text("utf-8") == text, "run benchmarks/general_weights.py"
        width = len(record(path.parent.name, general_weights.RECORDS)["features"])
        assert first_snippet(text)["features"].shape == (1, width)


def test_the_committed_leaderboard_is_not_stale(tmp_path):
    leaderboard([BOARD], tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in BOARD.iterdir()}
    for path in tmp_path.iterdir():
        same = path.read_bytes() == (BOARD / path.name).read_bytes()
        assert same, f"{path.name}: run zachvit leaderboard benchmarks/leaderboard"


def test_every_committed_row_has_a_card_that_exists():
    rows = list(csv.DictReader((BOARD / "leaderboard.csv").read_text("utf-8").splitlines()))
    assert rows and all(row["card"].startswith("https://") or (BOARD / row["card"]).is_file() for row in rows)


def test_the_wheel_holds_the_whole_package_and_nothing_else(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    names = {name for name in zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist() if ".dist-info" not in name}
    files = [path for path in (ROOT / "zachvit_timm").rglob("*.*") if "__pycache__" not in path.parts]
    assert set(map(Path, names)) == {path.relative_to(ROOT) for path in files}
