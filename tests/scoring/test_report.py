import base64
import html
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from zachvit_timm.scoring import score, subgroup_scores
from zachvit_timm.scoring.methods import methods
from zachvit_timm.scoring.report import save_report

TAG = "<script>x</script>"


def run_record(test, **changes):
    record = json.loads((Path(__file__).parents[1] / "fixtures/v1/image_run/run.json").read_text())
    positive = None if test.positive is None else test.classes[test.positive]
    record["data"] |= {"classes": test.classes, "positive_class": positive, "validation": 4, "exams": False}
    record["data"] |= {"summary": ["Some images."], "left_out": {}, "grouping": "patients", "given_splits": []}
    record["settings"] |= {"folds_by": None, "validation_in_shots": False, "by": list(test.columns)}
    record["recipe"] |= {
        "mirror": True,
        "colour": 0.0,
        "freeze_early": False,
        "degrees": 20,
        "zoom": 0.15,
        "contrast": 0.1,
    }
    record["precision"] = "float32"
    record |= {"test": score(test, intervals=True), "subgroups": subgroup_scores(test, list(test.columns))}
    for key, value in changes.items():
        record[key] = record[key] | value if isinstance(value, dict) else value
    return record | {"input_size": [3, 32, 32]}


def test_the_page_is_self_contained_and_text_stays_text(predictions, tmp_path):
    fields = {"classes": (TAG, "肺炎\udce9"), "ids": ["a", "b", f'">{TAG}', "d"], "folds": [TAG, TAG, 2, 2]}
    test = predictions([0, 0, 1, 1], [0.1, 0.6, 0.2, 0.9], positive=1, columns={TAG: [TAG, "", "", ""]}, **fields)
    record = run_record(test, settings={"model": TAG}, data={"summary": [TAG], "left_out": {"no label": 3}})
    save_report(tmp_path, test, record, lambda row: np.full((1, 8, 8), row, np.uint8))
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page and html.escape(TAG) in page and "肺炎\\udce9" in page
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    words = " ".join(re.sub("<[^>]*>", "", page).split())
    assert "Left out: 3 (no label)" in words and "Accuracy0.500 [0.068, 0.932]" in words and "By fold" in words
    shown = [Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall(r'png;base64,([^"]*)', page)]
    assert [image.getpixel((0, 0)) for image in shown] == [2, 1]  # the worse error first
    assert page.count("<svg") == len(list(tmp_path.glob("figures/*.svg"))) == 4


def test_an_evaluation_claims_no_training(predictions, tmp_path):
    test = predictions([0, 1], [0.1, 0.9])
    kept = ("format_version", "parameters", "input_size", "test", "subgroups", "versions")
    record = {key: run_record(test)[key] for key in kept} | {"model": "runs/first", "threshold": None}
    record["data"] = {"classes": ["a", "b"], "positive_class": None, "summary": [], "left_out": {}}
    record["data"] |= {"grouping": "copies", "exams": False, "class_map": {"ill": "b"}}
    save_report(tmp_path, test, record, lambda row: pytest.fail("there is no error to show"))
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "We evaluated the model runs/first" in page and "ill as b" in page and "--positive-class" in page
    assert "epoch" not in page and "Sensitivity" not in page


@pytest.mark.parametrize(
    ("changes", "says", "omits"),
    [
        ({}, "0.475 or more, a threshold chosen to reach a sensitivity of 90% on validation", "fold"),
        ({}, "12 images for training and 4 for validation", "came with"),
        ({"threshold": None, "temperature": 1.0}, "highest probability", "temperature"),
        ({"data": {"given_splits": ["test"]}}, "test split came with the data. We drew the validation split", "splits"),
        ({"folds": [{}] * 3}, "3-fold cross-validation, keeping patients together", "0.475"),
        ({"folds": [{}] * 3, "settings": {"folds_by": "site"}}, "one value of site at a time", "3-fold"),
        ({"recipe": {"mirror": False}}, "random rotation by up to 20 degrees, zoom, shifts and changes", "mirror"),
        ({"recipe": {"degrees": 0, "zoom": 0, "contrast": 0}}, "left-right mirroring and shifts.", "rotation"),
        ({"recipe": {"augment": False}}, "no augmentation", "patches"),
        ({"recipe": {"keep_best": False}}, "the last epoch", "validation loss"),
        ({"data": {"exams": True}}, "tiles layout", "rotation"),
        ({"settings": {"pretrained": True}, "recipe": {"frozen": True}}, "only the classifier", "random weights"),
        ({"settings": {"teacher": "resnet18", "shots": 6}}, "6 images per class", "further images"),
        ({"settings": {"shots": 6}}, "validation data was labelled in addition", "together were"),
        ({"settings": {"shots": 6, "validation_in_shots": True}}, "together were a random draw of 6", "in addition"),
        ({"settings": {"pretrained": True}}, "from the pretrained weights of hzachvit_klein.", "first layers"),
        (
            {"settings": {"pretrained": True}, "recipe": {"freeze_early": True}},
            "left the first layers",
            "random weights",
        ),
        ({"recipe": {"freeze_early": True, "colour": 0.4}}, "hue and saturation", "first layers"),
        ({"precision": "bfloat16"}, "Training ran in bfloat16 mixed precision", "Training and scoring"),
    ],
)
def test_the_methods_follow_the_record(predictions, changes, says, omits):
    text = methods(run_record(predictions([0, 1], [0.1, 0.9], positive=1), **changes))
    assert says in text and omits not in text
