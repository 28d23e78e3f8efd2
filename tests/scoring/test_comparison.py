import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from zachvit_timm.errors import InputError
from zachvit_timm.scoring import compare
from zachvit_timm.scoring.comparison import compare_predictions
from zachvit_timm.scoring.significance import holm

LABELS = np.arange(60) % 2


def chances(seed, skill):
    return stats.norm.cdf(np.random.default_rng(seed).normal(skill * (LABELS - 0.5))).round(1)  # with ties


def differences(first, second):
    return {row["score"]: row for row in compare_predictions({"one": first, "two": second})["differences"]}


def test_delong_equals_its_definition_by_pairs(predictions):
    models = np.array([chances(0, 0.5), chances(1, 2)])
    wins = (1 + np.sign(models[:, LABELS == 1, None] - models[:, None, LABELS == 0])) / 2
    covariance, contrast = (np.cov(wins.mean(1)) + np.cov(wins.mean(2))) / 30, np.array([-1, 1])
    gain, error = contrast @ wins.mean((1, 2)), np.sqrt(contrast @ covariance @ contrast)
    row = differences(*(predictions(LABELS, p, positive=1) for p in models))["roc_auc"]
    assert (row["test"], row["difference"]) == ("DeLong", pytest.approx(gain))
    assert row["p"] == pytest.approx(stats.chi2.sf((gain / error) ** 2, 1))
    assert row["interval"] == pytest.approx(stats.norm.interval(0.95, gain, error))


def test_mcnemar_counts_the_discordant_pairs(predictions):
    first, second = [1] * 10 + [1] + [0] * 9 + [0] * 3, [1] * 10 + [0] + [1] * 9 + [0] * 3
    rows = differences(*(predictions([1] * 23, p, positive=1) for p in (first, second)))
    assert (rows["sensitivity"]["test"], rows["sensitivity"]["p"]) == ("McNemar", pytest.approx(2 * 11 / 1024))
    reach = 1.959964 * ((12 / 25 - 0.32**2) / 25) ** 0.5
    assert rows["sensitivity"]["interval"] == pytest.approx([0.32 - reach, 0.32 + reach])
    assert "roc_auc" not in rows


def test_the_bootstrap_of_groups_is_close_to_a_t_test_on_their_means(predictions):
    runs = [predictions(LABELS.repeat(4), chances(seed, 2 * seed).repeat(4)) for seed in (0, 1)]
    runs[1] = dataclasses.replace(
        runs[1], groups=np.arange(60).repeat(4).astype(str)
    )  # one run's groups count for both
    rows = differences(*runs)
    right = [(run.called == run.labels)[::4].astype(float) for run in reversed(runs)]
    assert {row["test"] for row in rows.values()} == {"bootstrap"}
    assert rows["accuracy"]["interval"] == pytest.approx(stats.ttest_rel(*right).confidence_interval(), abs=0.01)


def test_perfect_models_are_not_certainly_equal(predictions):
    for row in differences(*[predictions(LABELS, LABELS, positive=1)] * 2).values():
        assert row["interval"][0] < -0.01 and row["interval"][1] > 0.01 and row["p"] == 1


def test_holm():
    assert holm([0.01, None, 0.04, 0.03]) == pytest.approx([0.03, None, 0.06, 0.06])


def test_names_and_order_of_rows_and_classes_do_not_matter(predictions):
    patients, p = np.arange(60) % 20, chances(1, 2) * 0.99
    first, second = (predictions(LABELS, x, positive=1, patients=patients) for x in (chances(0, 1) * 0.99, p))
    renamed = {"ids": list(map(str, range(60))), "patients": 99 - patients, "classes": ("b", "a"), "positive": 0}
    other = predictions(1 - LABELS, np.stack([p, 1 - p], 1), **renamed).take(np.arange(60)[::-1])
    assert differences(first, other) == differences(first, second)


def test_scores_of_a_positive_class_need_the_same_one(predictions):
    assert "sensitivity" not in differences(*(predictions(LABELS, chances(0, 1), positive=k) for k in (0, 1)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"keys": list("abxy"), "ids": list("abxy")},
            r"2 in both, 2 only in one \(such as '2.png'\), 2 only in two \(such as 'x'\)",
        ),
        ({"keys": list("abcx")}, "names are the same, but their content is not"),
        ({"labels": [0, 0, 1, 0]}, "labels of 1 of 4 samples: '3.png' is 'b' in the first and 'a' in the second"),
        ({"classes": ("a", "c")}, "different classes: only one has 'b'"),
        ({"patients": [1, 1, 2, 3]}, "same patients"),
    ],
)
def test_different_samples_are_refused(predictions, change, message):
    fields = {"labels": [0, 0, 1, 1], "probabilities": [0.2] * 4, "keys": list("abcd")}
    with pytest.raises(InputError, match=message):
        differences(predictions(**fields), predictions(**fields | change))


def test_version_1_runs_are_matched_by_name(tmp_path):
    old = Path(__file__).parents[1] / "fixtures" / "v1" / "image_run"
    result = compare([old, shutil.copytree(old, tmp_path / "copy")])
    assert "matched by name" in result["notes"][0]
    assert (result["count"], result["differences"][1]["values"]) == (4, [0.75, 0.75])


def test_the_command(predictions, saved, zachvit, tmp_path):
    folders = [saved(f"run{at}", predictions(LABELS, chances(at, at), positive=1)) for at in range(3)]
    status, out, _ = zachvit("compare", *folders, "--json")
    rows = [row for row in json.loads(out)["differences"] if row["score"] == "roc_auc"]
    assert (status, len(rows)) == (0, 3)
    assert min(row["p_holm"] for row in rows) == 3 * min(row["p"] for row in rows)
    text = zachvit("compare", *folders)[1]
    assert "on 60 images, positive class b" in text and f"{rows[0]['difference']:+.3f} [" in text
    for given, message in [([], "two or more"), (folders[:1], "given twice"), ([tmp_path], "has no run.json")]:
        status, _, err = zachvit("compare", folders[0], *given)
        assert status == 1 and message in err
