import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import calibration, metrics

from zachvit_timm.errors import InputError
from zachvit_timm.scoring import score, subgroup_scores
from zachvit_timm.scoring.metrics import calibration_curve, precision_recall_curves, roc_curves


@given(st.integers(0, 999), st.integers(2, 5), st.integers(0, 1))
def test_scores_equal_scikit_learns(predictions, seed, classes, positive):
    rng = np.random.default_rng(seed)
    labels, votes = np.r_[:classes, rng.integers(classes, size=40)], rng.integers(1, 5, (40 + classes, classes))
    p = votes / votes.sum(1, keepdims=True)  # with ties
    called, members = p.argmax(1), np.eye(classes)[labels]
    expected = {
        "accuracy": metrics.accuracy_score(labels, called),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, called),
        "macro_f1": metrics.f1_score(labels, called, average="macro"),
        "roc_auc": metrics.roc_auc_score(members, p),
        "average_precision": metrics.average_precision_score(members, p),
        "brier": metrics.mean_squared_error(members, p) * classes,
    }
    if classes == 2:
        expected["sensitivity"] = metrics.recall_score(labels, called, pos_label=positive)
        expected["specificity"] = metrics.recall_score(labels, called, pos_label=1 - positive)
        expected["ppv"] = metrics.precision_score(labels, called, pos_label=positive)
        expected["npv"] = metrics.precision_score(labels, called, pos_label=1 - positive)
        expected["f1"] = metrics.f1_score(labels, called, pos_label=positive)
        expected["average_precision"] = metrics.average_precision_score(labels == positive, p[:, positive])
        expected["brier"] = metrics.brier_score_loss(labels, p[:, 1])
    rows = predictions(labels, p, positive=positive if classes == 2 else None)
    scores = json.loads(json.dumps(score(rows, intervals=True), allow_nan=False))
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    each = metrics.precision_recall_fscore_support(labels, called, zero_division=np.nan)
    for name, values in zip(("precision", "recall", "f1", "count"), each, strict=True):
        ours = np.array([one[name] for one in scores["per_class"].values()], float)
        assert ours == pytest.approx(values, nan_ok=True)
    cells = [[scores["confusion"][truth].get(call, 0) for call in rows.classes] for truth in rows.classes]
    assert cells == metrics.confusion_matrix(labels, called).tolist()


def test_curves_equal_scikit_learns(predictions):
    rng = np.random.default_rng(0)
    labels, p = rng.integers(2, size=80), rng.integers(20, size=80) / 20 + 0.01
    rows = predictions(labels, p, positive=1)
    np.testing.assert_allclose(roc_curves(rows)[1], metrics.roc_curve(labels, p, drop_intermediate=False)[:2])
    precision, recall, _ = metrics.precision_recall_curve(labels, p)
    np.testing.assert_allclose(precision_recall_curves(rows)[1], (recall[-2::-1], precision[-2::-1]))
    np.testing.assert_allclose(calibration_curve(rows)[1::-1], calibration.calibration_curve(labels, p, n_bins=10))


def test_a_patient_with_one_label_counts_once(predictions):
    labels, p = [0, 1] * 50, [0.2, 0.7] * 40 + [0.8, 0.3] * 10
    once = score(predictions(labels, p), intervals=True)
    assert once["calibration_error"] == pytest.approx(0.05)
    often = score(predictions(labels * 4, p * 4, patients=list(range(100)) * 4), intervals=True)
    assert (often["count"], often["unit"], often["accuracy"]) == (100, "patients", 0.8)
    assert often["intervals"]["accuracy"] == pytest.approx(once["intervals"]["accuracy"])


def test_patients_with_several_labels_are_scored_by_image_even_in_subgroups(predictions):
    """One image in ten looks ill, in both classes. Means by patient and label would tell the classes apart."""
    labels = ([0] + [1] * 10) * 10
    p = [look for at in range(10) for look in [0.9 if at == 0 else 0.1, 0.9, *[0.1] * 9]]
    rows = predictions(labels, p, patients=np.arange(110) // 11, columns={"visit": labels})
    scores = score(rows)
    assert (scores["roc_auc"], scores["count"], scores["unit"], scores["groups"]) == (0.5, 110, "images", 10)
    assert subgroup_scores(rows, ["visit"])["visit"]["1"]["accuracy"] == 0.1


def test_rows_without_a_patient_are_not_one_patient(predictions):
    scores = score(predictions([0, 0, 1], [0.1, 0.8, 0.9], patients=["", "", "p"], groups=[1, 2, 3]))
    assert (scores["count"], scores["unit"]) == (3, "images")


def test_no_positive_class_is_guessed(predictions):
    scores = score(predictions([0, 0, 1, 1], [0.1, 0.6, 0.55, 0.9]))
    assert not {"sensitivity", "specificity", "ppv", "npv", "f1", "average_precision"} & set(scores)
    assert (scores["roc_auc"], [one["recall"] for one in scores["per_class"].values()]) == (0.75, [0.5, 1])


def test_undefined_scores_are_none(predictions):
    scores = score(predictions([0, 0], [0.1, 0.1], positive=1), intervals=True)
    undefined = {name for name, interval in scores["intervals"].items() if interval is None}
    assert undefined == {"roc_auc", "average_precision", "sensitivity", "ppv", "f1"}
    assert (scores["roc_auc"], scores["specificity"]) == (None, 1)
    assert score(predictions([0], [[0.5, 0.3, 0.2]]), intervals=True)["roc_auc"] is None
    with pytest.raises(InputError, match="not numbers"):
        score(predictions([0], [np.nan]))


def test_subgroups(predictions):
    rows = predictions([0, 1, 0, 1, 1], [0.1, 0.9, 0.7, 0.8, 0.2], columns={"site": ["n", "n", "s", "s", ""]})
    sites = subgroup_scores(rows, ["site"])["site"]
    found = {site: (scores["count"], scores["accuracy"]) for site, scores in sites.items()}
    assert found == {"": (1, 0), "n": (2, 1), "s": (2, 0.5)}
    with pytest.raises(InputError, match=r"no column 'sex'.*has 'site'"):
        subgroup_scores(rows, ["sex"])
