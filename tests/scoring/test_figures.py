from xml.etree import ElementTree

import numpy as np
import pytest

from zachvit_timm.scoring import fonts
from zachvit_timm.scoring.figures import save_figures, save_overview
from zachvit_timm.scoring.names import short_names

HISTORY = [{"epoch": 1, "train_loss": 0.7, "validation_loss": None}]


def test_long_names_keep_what_tells_them_apart():
    ends = ["squamous cell carcinoma, stage I", "squamous cell carcinoma, stage II", "normal"]
    assert short_names(ends) == ["squamous ce…oma, stage I", "squamous ce…ma, stage II", "normal"]
    middles = [f"consolidation of the {side} lower lobe of lung" for side in ("left", "right")]
    assert short_names(middles) == ["…the left l…lobe of lung", "…the right …lobe of lung"]
    assert short_names(["a\r", "a\\r"]) == ["a\\r (1)", "a\\r (2)"]


def test_letters_without_a_font_become_code_points(monkeypatch):
    monkeypatch.setattr(fonts, "_family_with", lambda letter: fonts.DEFAULT if letter.isascii() else None)
    assert fonts.drawable_names(["良性", "悪性 2"]) == ["[826F][6027]", "[60AA][6027] 2"]


def test_the_overview_shows_other_names_differently(predictions, tmp_path):
    pictures = set()
    for classes in [("良性", "悪性"), ("陰性", "陽性")]:
        save_overview(tmp_path / "report.png", HISTORY, predictions([0, 1], [0.2, 0.9], classes=classes))
        pictures.add((tmp_path / "report.png").read_bytes())
    assert len(pictures) == 2


def test_names_stay_text_in_the_figures(predictions, tmp_path):
    classes = "_<b>&$x^$", "肺炎", "caf\udce9\x01"
    paths = save_figures(tmp_path, predictions([0, 1, 2], np.eye(3), classes=classes))
    for name in ("roc", "precision_recall", "confusion"):
        texts = {node.text for node in ElementTree.parse(paths[name]).iterfind(".//{*}text")}
        assert {"_<b>&$x^$", "肺炎", "caf\\udce9\\x01"} <= texts


@pytest.mark.parametrize(("labels", "says"), [(range(40), "mean of 40 classes"), ([0] * 40, "only one class")])
def test_many_classes_or_one(predictions, tmp_path, labels, says):
    paths = save_figures(tmp_path, predictions(labels, np.eye(40), classes=tuple(map(str, range(40)))))
    assert says in paths["roc"].read_text("utf-8")
