"""A threshold and a scale give the same labels in predict, on the card, in ONNX and after transformers."""

import dataclasses
import json
import re
import shutil

import numpy as np
import onnxruntime
import pytest
import timm
import torch
import transformers
from helpers import write_folders
from PIL import Image

from zachvit_timm.artifacts.model_folder import create_model, save_model
from zachvit_timm.data.pixels import model_pixels
from zachvit_timm.engine import export, load_model, predict, train
from zachvit_timm.errors import InputError
from zachvit_timm.hub import push
from zachvit_timm.specs import Layout


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A run on 12-bit images, and six test images, some of which its threshold calls unlike the likeliest class."""
    root = tmp_path_factory.mktemp("study")
    write_folders(root / "data", colours={"benign": (120, 120, 120), "malignant": (130, 130, 130)})
    for path in (root / "data").rglob("*.png"):
        Image.fromarray(np.uint16(Image.open(path).convert("L")) * 16).save(path)
    train(root / "data", root / "run", model="zachvit", pretrained=False, sensitivity=0.9, epochs=3, image_size=28)
    images = sorted((root / "data/test").rglob("*.png"))[2:8]
    chances = np.array([row.probabilities["malignant"] for row in predict(root / "run", images)])
    threshold = float(np.sort(chances)[1:3].mean() if (chances < 0.5).sum() == 3 else np.median(chances))
    save_model(dataclasses.replace(load_model(root / "run"), threshold=threshold), root / "run")
    labels = [row.label for row in predict(root / "run", images)]
    assert labels == np.where(chances >= threshold, "malignant", "benign").tolist()
    assert labels != np.where(chances >= 0.5, "malignant", "benign").tolist()
    return root / "run", images, labels


def test_the_code_on_the_card(study, hub, tmp_path, monkeypatch):
    run, images, labels = study
    card = push(run, "me/threshold").files["README.md"].decode()
    assert "ignore the threshold" in card and "0 is black and 4095 is white" in card
    monkeypatch.chdir(tmp_path)
    in_timm, in_transformers, standalone = re.findall(r"```python\n(.*?)```", card, re.DOTALL)
    assert standalone.replace(", trust_remote_code=True", "") in in_transformers
    for image, label in zip(images, labels, strict=True):
        shutil.copy(image, "image.png")
        for code in (in_timm, in_transformers):
            exec(code, scope := {})
            assert scope["label"] == label


@pytest.mark.parametrize("positive", ["malignant", "benign"])
def test_onnx(study, tmp_path, positive):
    run, images, labels = study
    trained = load_model(run)
    if positive == "benign":
        trained = dataclasses.replace(trained, positive_class=positive, threshold=1 - trained.threshold)
    export(trained, tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert [output.name for output in session.get_outputs()] == ["probabilities", "logits", "label"]
    pixels = np.float32([model_pixels(image, image, trained.preprocess) for image in images])
    assert [trained.classes[at] for at in session.run(["label"], {"pixels": pixels})[0]] == labels
    assert json.loads(session.get_modelmeta().custom_metadata_map["preprocess"])["scale"] == [0, 4095]


def test_save_pretrained_keeps_everything(study, tmp_path):
    run, images, _ = study
    transformers.AutoModelForImageClassification.from_pretrained(run).save_pretrained(tmp_path)
    assert list(predict(tmp_path, images)) == list(predict(run, images))
    before, after = load_model(run), load_model(tmp_path)
    assert (after.preprocess, after.threshold, after.licences) == (before.preprocess, before.threshold, ("unstated",))
    in_timm = timm.create_model(f"local-dir:{tmp_path}", pretrained=True)
    assert tuple(timm.data.resolve_model_data_config(in_timm)["mean"]) == before.preprocess.mean

    layout = Layout("strides", (1, 2, 30, 40), 93, 64)
    save_model(dataclasses.replace(before, preprocess=dataclasses.replace(before.preprocess, layout=layout)), tmp_path)
    transformers.AutoModelForImageClassification.from_pretrained(tmp_path).save_pretrained(tmp_path / "exams")
    assert load_model(tmp_path / "exams").preprocess.layout == layout


@pytest.mark.parametrize(
    ("changes", "classes"),
    [({"num_labels": 3}, ("0", "1", "2")), ({"num_labels": 2, "label_names": ["left", "right"]}, ("left", "right"))],
)
def test_other_classes_do_not_inherit_names_or_the_threshold(study, tmp_path, caplog, changes, classes):
    load = transformers.AutoModelForImageClassification.from_pretrained
    load(study[0], ignore_mismatched_sizes=True, **changes).save_pretrained(tmp_path)
    trained = load_model(tmp_path)
    assert (trained.classes, trained.threshold) == (classes, None) and "chosen for other classes" in caplog.text


def test_auto_model_gives_the_embeddings_and_can_be_saved(study, tmp_path):
    run, image = study[0], Image.new("RGB", (40, 40), (90, 120, 200))
    model = transformers.AutoModel.from_pretrained(run)
    with torch.no_grad():
        (features,) = model(**transformers.AutoImageProcessor.from_pretrained(run)(image)).pooler_output
    model.save_pretrained(tmp_path)
    for folder in (run, tmp_path):
        np.testing.assert_allclose(next(predict(folder, image, embeddings=True)).embedding, features, atol=1e-4)
    assert create_model(tmp_path, pretrained=True, num_classes=2).num_classes == 2
    with pytest.raises(InputError, match="has no classifier"):
        load_model(tmp_path)
