import csv
import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch

from zachvit_timm.artifacts.model_folder import Trained, save_model
from zachvit_timm.engine import explain, load_model, predict
from zachvit_timm.errors import InputError
from zachvit_timm.inference.prediction import UnreadInputs
from zachvit_timm.specs import Layout, Preprocess

MODEL = "zachvit.breast"


@pytest.fixture
def images(folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folders / "test/red", "red")
    return tmp_path / "red"


def test_the_command_goes_on_past_bad_files(zachvit, images):
    (images / "1.png").write_bytes(b"not an image")
    status, out, err = zachvit("predict", MODEL, "gone.png", "red", "--embeddings", "e.npz")
    names, rows = [f"red/{at}.png" for at in (0, 2, 3, 4)], list(csv.DictReader(out.splitlines()))
    assert status == 1 and [row["input"] for row in rows] == names
    assert "gone.png: no such file" in err and "red/1.png: " in err and "2 of 6 inputs could not be read" in err
    saved = np.load("e.npz", allow_pickle=False)
    assert saved["inputs"].tolist() == names and saved["embeddings"].shape == (4, 64)
    chances = load_model(MODEL).model.get_classifier()(torch.from_numpy(saved["embeddings"])).softmax(1)
    assert chances[:, 0].tolist() == pytest.approx([float(row["malignant"]) for row in rows], abs=1e-5)
    assert "already exists" in zachvit("predict", MODEL, "red", "--embeddings", "e.npz")[2]


def test_the_stream_ends_with_its_failures(images, caplog):
    stream = predict(MODEL, [b"junk", "red/0.png"])
    assert next(stream).input == "red/0.png" and "image 0: " in caplog.text
    with pytest.raises(UnreadInputs) as caught:
        next(stream)
    assert list(caught.value.failures) == ["image 0"]
    with pytest.raises(InputError, match=r"gone\.png: no such file"):
        explain(MODEL, "gone.png")


def test_a_sheet_of_images(images):
    (images / "list.csv").write_text("site,image\na,3.png\nb,1.png\n")
    made = list(predict(MODEL, "red/list.csv"))
    assert made == [
        dataclasses.replace(row, input=row.input.removeprefix("red/"))
        for row in predict(MODEL, ["red/3.png", "red/1.png"])
    ]


def test_a_missing_file_costs_its_row_only(zachvit, images):
    (images / "list.csv").write_text("image\n3.png\ngone.png\n1.png\n")
    status, out, err = zachvit("predict", MODEL, "red/list.csv")
    assert status == 1 and [row["input"] for row in csv.DictReader(out.splitlines())] == ["3.png", "1.png"]
    assert "red/list.csv: line 3: gone.png does not exist" in err and "1 of 3 inputs" in err


def test_classes_do_not_take_the_other_headings(zachvit, images):
    save_model(dataclasses.replace(load_model(MODEL), classes=("label", "other"), positive_class=None), images)
    assert zachvit("predict", images, "red/0.png")[1].startswith("input,label,label (class),other\n")


@pytest.mark.parametrize("damage", [Path.unlink, lambda clip: clip.write_bytes(b"not a clip")])
def test_a_bad_clip_costs_its_exam_only(cohort, tmp_path, damage):
    home = shutil.copytree(cohort.parent, tmp_path / "clips")
    damage(home / "2_1.dcm")
    model = timm.create_model("zachvit", num_classes=2).eval()
    trained, made = Trained(model, ("a", "b"), Preprocess((3, 64, 64), layout=Layout(size=64))), []
    with pytest.raises(UnreadInputs, match="1 of 16 inputs could not be read: '002'"):
        made.extend(predict(trained, home / cohort.name))
    whole = [row for row in predict(trained, cohort) if row.input != "002"]
    assert [row.input for row in made] == [row.input for row in whole]
    assert [row.probabilities for row in made] == [pytest.approx(row.probabilities, abs=1e-6) for row in whole]


@pytest.mark.parametrize("name", ["zachvit", "zachvit_plus"])
def test_explaining_28_px(name, images):
    trained = Trained(timm.create_model(name, num_classes=2).eval(), ("a", "b"), Preprocess((3, 28, 28)))
    made = explain(trained, "red/0.png", "why.png")
    assert made.relevance.shape == (2, 2) and np.isfinite(made.relevance).all()
    assert made.probabilities == pytest.approx(next(predict(trained, "red/0.png")).probabilities)
