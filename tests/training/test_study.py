"""A researcher's own files, from the sheet to the scores."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from helpers import made_up_study, picture, write_study
from PIL import Image

from zachvit_timm.engine import evaluate, load_model, predict, train
from zachvit_timm.errors import InputError
from zachvit_timm.scoring import read_predictions, score

QUICK = {"epochs": 2, "image_size": 32}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return made_up_study(tmp_path_factory.mktemp("study"), 0)


def held_out(run):
    return [row for row in csv.DictReader((run / "predictions.csv").read_text().splitlines()) if row["split"] == "test"]


def test_folds_keep_patients_whole_carry_the_site_and_have_their_own_thresholds(study, tmp_path):
    record = train(study, tmp_path, folds=3, by="Site", sensitivity=0.9, positive_class="melanoma", **QUICK)
    rows = held_out(tmp_path)
    assert len(rows) == 60 and len({(row["patient"], row["fold"]) for row in rows}) == 30
    assert all(row["site"] == "ABC"[int(row["id"][:-4]) // 4 % 3] for row in rows)
    assert len({row["threshold"] for row in rows}) == 3
    assert [scores["count"] for scores in record["subgroups"]["site"].values()] == [10, 10, 10]
    assert score(read_predictions(tmp_path), intervals=True) == record["test"]


def test_one_site_at_a_time_and_no_guessed_positive_class(study, tmp_path):
    with pytest.raises(InputError, match="--positive-class"):
        train(study, tmp_path, sensitivity=0.9, **QUICK)
    record = train(study, tmp_path, folds_by="site", **QUICK)
    assert all(row["fold"] == row["site"] for row in held_out(tmp_path)) and list(record["subgroups"]["site"]) == list(
        "ABC"
    )
    assert record["data"]["positive_class"] is None and "sensitivity" not in record["test"]


def test_an_external_validation_is_kept(zachvit, study, tmp_path):
    train(study, tmp_path / "run", sensitivity=0.9, positive_class="melanoma", **QUICK)
    external = made_up_study(tmp_path, 1, names=("NV", "MEL"))
    command = "evaluate", tmp_path / "run", external, "--out", tmp_path / "out", "--by=site"
    status, _, err = zachvit(*command)
    assert status == 1 and "--map" in err and not (tmp_path / "out").exists()
    assert zachvit(*command, "--map=nv=nevus,MEL=melanoma")[0] == 0
    kept = json.loads((tmp_path / "out/evaluation.json").read_text())
    assert kept["test"] == score(read_predictions(tmp_path / "out"), intervals=True) and kept["test"]["count"] == 30
    assert "melanoma" in (tmp_path / "out/report.html").read_text() and len(kept["subgroups"]["site"]) == 3
    other = evaluate(tmp_path / "run", external, "nevus", class_map={"NV": "nevus", "MEL": "melanoma"})
    assert other["sensitivity"] == kept["test"]["specificity"]


def test_an_evaluation_names_a_download_by_its_hub_id(run, folders, hub, tmp_path):
    files = {name: (run / name).read_bytes() for name in ("config.json", "model.safetensors")}
    hub.repos["lab/colours"] = {"files": files, "private": False}
    evaluate("hf-hub:lab/colours", folders, out=tmp_path)
    assert json.loads((tmp_path / "evaluation.json").read_text())["model"] == "hf-hub:lab/colours"


def test_deep_images_share_one_scale_that_the_model_keeps(tmp_path):
    rng = np.random.default_rng(0)
    for at in range(24):
        (tmp_path / f"images/{at % 2}").mkdir(parents=True, exist_ok=True)
        grey = np.asarray(picture(60 + 100 * (at % 2), rng).convert("L"))
        Image.fromarray(deep := np.uint16(np.rint(grey * (4095 / 255)))).save(tmp_path / f"images/{at % 2}/{at}.png")
    train(tmp_path / "images", tmp_path / "run", **QUICK)
    assert load_model(tmp_path / "run").preprocess.scale == (0, 4095)
    grey, hot, dark = grey.copy(), deep.copy(), deep // 32
    grey[0, 0], hot[0, 0] = 255, 65535
    pairs = [grey, hot, grey, grey * np.uint16(257), np.uint8(np.rint(dark * (255 / 4095))), dark]
    chances = [row.probabilities["1"] for row in predict(tmp_path / "run", pairs)]
    assert chances[::2] == pytest.approx(chances[1::2], abs=1e-5)


def test_a_call_leaves_accelerate_to_the_caller(folders, tmp_path):
    code = f"""
from accelerate import Accelerator
from zachvit_timm.engine import train
first = train({str(folders)!r}, "a", epochs=1, image_size=32)
Accelerator(cpu=True, mixed_precision="bf16")
assert train({str(folders)!r}, "b", epochs=1, image_size=32)["history"] == first["history"]
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_real_stills(real_data, tmp_path):
    folders = [real_data / "breast/train" / name for name in ("normal_or_benign", "malignant")]
    files, labels = [sorted(folder.iterdir())[:100] for folder in folders], np.arange(200) // 2 % 2
    images = [Image.open(files[label].pop()).convert("L") for label in labels]
    study = write_study(tmp_path, images, labels, ("benign", "malignant"))
    record = train(study, tmp_path / "run", folds=2, image_size=96, epochs=16)
    assert len({(row["patient"], row["fold"]) for row in held_out(tmp_path / "run")}) == 100
    assert record["test"]["roc_auc"] > 0.75


def test_a_hot_pixel_does_not_hurt_the_released_model(real_data, tmp_path):
    for file in (real_data / "breast/test").glob("*/*"):
        pixels = np.uint16(np.rint(np.asarray(Image.open(file).convert("L")) * (4095 / 255)))
        pixels[5, 5] = 65535
        (tmp_path / file.parent.name).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / file.parent.name / f"{file.stem}.png")
    plain, hot = (evaluate("zachvit.breast", data)["roc_auc"] for data in (real_data / "breast", tmp_path))
    assert hot == pytest.approx(plain, abs=0.005)


def test_validation_can_come_out_of_the_shots(folders, tmp_path):
    record = train(folders, tmp_path, shots=10, validation_in_shots=True, epochs=1, image_size=32)
    assert (record["data"]["train"], record["data"]["validation"]) == (24, 6)
    assert "val/" not in (text := (tmp_path / "predictions.csv").read_text()) and "train/" in text
