"""No sample that a model has used counts as unseen, whatever is done to the files."""

import shutil

import numpy as np
import pytest
from helpers import COLOURS, picture, write_cohort, write_folders
from PIL import Image

from zachvit_timm.engine import evaluate, train
from zachvit_timm.errors import InputError

QUICK = {"epochs": 1, "image_size": 32}


def converted(folder, out):
    """Every image as a JPEG of another size, under another name, and one new image."""
    for at, path in enumerate(folder.glob("*/*")):
        (out / path.parent.name).mkdir(exist_ok=True, parents=True)
        Image.open(path).resize((80, 96)).save(out / path.parent.name / f"x{at}.jpg", quality=90)
    picture(COLOURS["red"], np.random.default_rng(77)).save(out / "red/new.png")
    return out


@pytest.mark.parametrize("role", ["model", "teacher"])
def test_through_conversion_and_a_chain_of_runs(run, folders, tmp_path, role):
    others = write_folders(tmp_path / "others", [("", 3)], seed=8), write_folders(tmp_path / "more", [("", 3)], seed=9)
    train(others[0], tmp_path / "second", **{role: run}, **QUICK)
    train(others[1], tmp_path / "third", model=tmp_path / "second", **QUICK)
    for part in ("train", "val"):
        assert evaluate(tmp_path / "third", converted(folders / part, tmp_path / part))["count"] == 1


def test_what_a_teacher_labelled_has_been_used(run, folders, tmp_path):
    pool = write_folders(tmp_path / "pool", [("", 2)], seed=8)
    train(folders, tmp_path / "run", teacher=run, unlabelled=pool, **QUICK)
    assert evaluate(tmp_path / "run", converted(pool, tmp_path / "again"))["count"] == 1


def test_a_given_test_split_loses_what_the_start_has_seen(run, folders, tmp_path):
    data = write_folders(tmp_path / "data", [("train", 3), ("val", 1), ("test", 2)], seed=8)
    shutil.copy(folders / "train/red/0.png", data / "test/red/old.png")
    record = train(data, tmp_path / "run", model=run, **QUICK)
    assert (record["test"]["count"], list(record["data"]["left_out"].values())) == (6, [1])
    assert evaluate(run, data)["count"] == 6


def test_test_images_in_training_are_left_out_except_by_the_papers(zachvit, folders, tmp_path):
    data = shutil.copytree(folders, tmp_path / "data")
    for at in range(3):
        Image.open(data / f"test/red/{at}.png").save(data / f"train/red/copy{at}.bmp")
    status, _, err = zachvit("train", data, "--out", tmp_path / "ours", "--epochs=1", "--image-size=32")
    assert status == 0 and "Left out: 3 (copies" in err and "36 to train on" in err
    facts = train(data, tmp_path / "paper", recipe="paper-medmnist", **QUICK)["data"]
    assert (facts["train"], facts["repeats"], facts["left_out"]) == (39, 3, {})


def test_exams_under_new_ids(tmp_path):
    manifest = write_cohort(tmp_path, (1,) * 8)
    train(manifest, tmp_path / "run", folds=2, epochs=1, image_size=64)
    manifest.write_text(manifest.read_text().replace("\n0", "\nnew"))
    with pytest.raises(InputError, match="used all of it"):
        evaluate(tmp_path / "run", manifest)
