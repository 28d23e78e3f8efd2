"""Explanations, ONNX export and decision thresholds."""

import csv
import json

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from helpers import COLOURS, picture, write_folders
from PIL import Image

from zachvit_timm.artifacts.model_folder import Trained
from zachvit_timm.engine import evaluate, explain, export, load_model, predict, train
from zachvit_timm.errors import InputError
from zachvit_timm.specs import Preprocess


@pytest.mark.parametrize("model", ["hzachvit_poincare", "zachbase_minimal_vit"])
def test_the_evidence_is_where_the_colour_is(folders, tmp_path, model):
    train(folders, tmp_path / "run", model=model, pretrained=False, epochs=10, image_size=48)
    image = picture(COLOURS["blue"], np.random.default_rng(0), (48, 48))
    image.paste(COLOURS["red"], (32, 16, 48, 32))
    made = explain(tmp_path / "run", image, tmp_path / "why.png", label="red")
    assert np.unravel_index(made.relevance.argmax(), (3, 3)) == (1, 2) and Image.open(tmp_path / "why.png").width > 500
    if model.startswith("hzachvit"):
        assert sorted(made.distances, key=made.distances.get) == sorted(COLOURS, key=made.probabilities.get)[::-1]
    with pytest.raises(InputError, match="already exists"):
        explain(tmp_path / "run", image, tmp_path / "why.png")


@pytest.mark.parametrize("layout", ["tiles", "strides"])
def test_an_exams_evidence_maps_back_to_its_views(zachvit, cohort, tmp_path, layout):
    train(cohort, tmp_path / "run", layout=layout, pretrained=False, epochs=20, image_size=96)
    clips = [cohort.parent / name for name in ("4_0.dcm", "0_0.dcm", "5_0.dcm")]  # the second is the bright one
    parts = explain(tmp_path / "run", clips, label="abnormal").parts
    assert max(parts, key=lambda part: part["relevance"])["view"] == "0_0.dcm"
    assert "evidence in view 5_0.dcm" in zachvit("explain", tmp_path / "run", *clips, "--out", tmp_path / "a.png")[1]


# Exports are slow, and these two only combine parts that others have.
@pytest.mark.parametrize("name", timm.list_models(module="zachvit_zoo", exclude_filters=["*plus_klein", "*plus_sph*"]))
def test_every_model_exports_with_a_dynamic_batch(name, tmp_path):
    size = {"img_size": 64} if timm.get_pretrained_cfg(name).fixed_input_size else {}
    model = timm.create_model(name, num_classes=3, **size).eval()
    trained = Trained(model, ("a", "b", "é"), Preprocess((3, 64, 64), (0.5, 0.4, 0.3), (0.2, 0.3, 0.4)))
    path = tmp_path / "m.onnx"
    assert export(trained, path) < 1e-4
    session, pixels = (
        onnxruntime.InferenceSession(path),
        np.random.default_rng(0).integers(256, size=(5, 64, 64, 3), dtype=np.uint8),
    )
    found, labels = session.run(["probabilities", "label"], {"pixels": pixels.transpose(0, 3, 1, 2).astype(np.float32)})
    np.testing.assert_allclose(
        found, [list(row.probabilities.values()) for row in predict(trained, list(pixels))], atol=1e-4
    )
    assert labels.tolist() == found.argmax(1).tolist()
    assert json.loads(session.get_modelmeta().custom_metadata_map["labels"]) == ["a", "b", "é"]
    assert b"site-packages" not in path.read_bytes()
    path.unlink()


def test_an_export_that_differs_is_not_written(run, tmp_path):
    trained = load_model(run)
    trained.model.register_forward_hook(lambda _, __, out: -out if torch.compiler.is_exporting() else out)
    with pytest.raises(InputError, match="differs from PyTorch"):
        export(trained, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_a_threshold_reaches_the_sensitivity_and_is_used_everywhere(tmp_path):
    close = {"malignant": (128, 120, 120), "normal": (120, 120, 120)}
    data = write_folders(tmp_path / "data", [("train", 10), ("val", 20), ("test", 20)], close)
    record = train(data, tmp_path / "run", model="zachvit", pretrained=False, sensitivity=0.95, epochs=5, image_size=32)
    assert record["validation"]["sensitivity"] == 0.95 and record["threshold"] < 0.5
    made = list(predict(tmp_path / "run", data / "test"))
    assert [row.label == "malignant" for row in made] == [
        row.probabilities["malignant"] >= record["threshold"] for row in made
    ]
    assert any(row.label == "malignant" and row.probabilities["malignant"] < 0.5 for row in made)
    stored = [row["label"] for row in csv.DictReader((tmp_path / "run/predictions.csv").read_text().splitlines())]
    assert stored[40:] == [row.label for row in made]
    assert evaluate(tmp_path / "run", data)["specificity"] == record["test"]["specificity"]
