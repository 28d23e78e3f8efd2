import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from zachvit_timm.scoring.metrics import Predictions, score
from zachvit_timm.training.calibration import fit_temperature


def predictions(labels, probabilities, patients=None):
    return Predictions(
        list(map(str, labels)), np.array(labels), np.array(probabilities), patients and np.array(patients)
    )


@given(st.integers(0, 999), st.integers(2, 5), st.integers(0, 1))
def test_scores_equal_scikit_learns(seed, classes, positive):
    rng = np.random.default_rng(seed)
    labels, votes = (
        np.r_[:classes, rng.integers(classes, size=40)],
        rng.integers(1, 5, (40 + classes, classes)),
    )
    p = votes / votes.sum(1, keepdims=True)  # with ties
    called = p.argmax(1)
    expected = {
        "accuracy": metrics.accuracy_score(labels, called),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, called),
        "macro_f1": metrics.f1_score(labels, called, average="macro"),
        "roc_auc": metrics.roc_auc_score(labels, p if classes > 2 else p[:, 1], multi_class="ovr"),
    }
    if classes == 2:
        expected["sensitivity"] = metrics.recall_score(labels, called, pos_label=positive)
        expected["specificity"] = metrics.recall_score(labels, called, pos_label=1 - positive)
        expected["f1"] = metrics.f1_score(labels, called, pos_label=positive)
    scores = score(predictions(labels, p), positive if classes == 2 else None)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_intervals_resample_patients_not_their_images():
    labels, p = [0, 1] * 50, [[0.8, 0.2], [0.3, 0.7]] * 40 + [[0.2, 0.8], [0.7, 0.3]] * 10
    once = score(predictions(labels, p), 1, intervals=True)
    assert once["intervals"]["accuracy"] == pytest.approx([0.72, 0.88], abs=0.015)
    assert once["calibration_error"] == pytest.approx(0.05)
    often = score(predictions(labels * 9, p * 9, [f"{at:03}" for at in range(100)] * 9), 1, intervals=True)
    assert (often["count"], often["unit"], often["intervals"]["accuracy"]) == (
        100,
        "patients",
        once["intervals"]["accuracy"],
    )


def test_undefined_scores_are_none():
    scores = score(predictions([0, 0], [[0.9, 0.1]] * 2), 1, intervals=True)
    assert (
        scores["roc_auc"],
        scores["sensitivity"],
        scores["intervals"]["roc_auc"],
        scores["specificity"],
    ) == (None, None, None, 1)


def test_the_temperature_undoes_overconfidence():
    torch.manual_seed(0)
    logits = 2 * torch.randn(5000, 4)
    assert fit_temperature(2.5 * logits, torch.multinomial(logits.softmax(1), 1)[:, 0]) == pytest.approx(2.5, rel=0.08)
