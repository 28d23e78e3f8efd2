import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from zachvit_timm.errors import InputError
from zachvit_timm.scoring import read_predictions, score, subgroup_scores
from zachvit_timm.scoring.predictions import decide, pooled
from zachvit_timm.storage import read_csv, save_csv

OLD = Path(__file__).parents[1] / "fixtures" / "v1"


def test_a_probability_at_the_threshold_is_positive():
    p = np.array([[0.3, 0.7], [0.29, 0.71], [0.6, 0.4]])
    assert decide(p, 0, 0.3).tolist() == [0, 1, 0]
    assert decide(p, 0, None).tolist() == [1, 1, 0]


def test_pooled_folds_keep_their_thresholds(predictions):
    folds = [predictions([1], [0.4], positive=1, thresholds=np.array([t]), columns={"site": [t]}) for t in (0.3, 0.5)]
    assert pooled(folds).called.tolist() == [1, 0]
    assert pooled(folds).take([False, True]).columns["site"].tolist() == ["0.5"]


@given(st.lists(st.text("'=-+@\r\n\t\",1a "), min_size=2, max_size=4))
@example(["'=x", "=x", "a\rb", "x" * 200_000])
def test_any_text_comes_back_from_a_csv_file(tmp_path_factory, cells):
    save_csv(path := tmp_path_factory.getbasetemp() / "cells.csv", [cells, cells])
    assert read_csv(path) == [cells, cells]


@pytest.mark.parametrize(
    "classes",
    [("label", "id"), ("=x", "'=x"), ("-", "a\rb"), ("id", "id (class)"), ("b\udce9", "b\udce8"), ("key", "1")],
)
def test_scores_come_back_exactly_whatever_the_names(predictions, saved, classes):
    rng, patients = np.random.default_rng(0), np.arange(60) // 3
    columns = {name: rng.choice(["=1", "", "x\ny"], 60) for name in ("label", "group", "group (data)", "@", "-")}
    fields = {"patients": patients, "groups": patients // 2, "folds": patients % 4, "columns": columns}
    thresholds = rng.random(4)[patients % 4]
    before = predictions(patients % 2, rng.random(60), classes=classes, positive=0, thresholds=thresholds, **fields)
    after = read_predictions(folder := saved("run", before))
    assert score(after, intervals=True) == score(before, intervals=True)
    assert subgroup_scores(after, list(columns)) == subgroup_scores(before, list(columns))
    assert (after.keys, after.folds.tolist()) == (before.keys, before.folds.tolist())
    with (folder / "predictions.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))
    assert (len(rows), set(map(len, rows)), len(set(rows[0]))) == (61, {16}, 16)
    assert list(after.columns) == list(columns)
    assert not [cell for row in rows for cell in row if cell.startswith(("=", "@"))]


@pytest.mark.parametrize("name", ["image_run", "exam_run"])
@pytest.mark.parametrize("split", ["validation", "test"])
def test_version_1_runs_give_their_recorded_scores(name, split):
    recorded = json.loads((OLD / name / "run.json").read_text())[split]
    recorded.pop("intervals", None)
    scores = score(read_predictions(OLD / name, split))
    assert {key: scores[key] for key in recorded} == pytest.approx(recorded, abs=1e-5)


def test_version_1_folds_keep_their_calls(tmp_path):
    shutil.copy(OLD / "image_run" / "run.json", tmp_path)
    rows = [(1, "malignant", 0.2), (1, "benign", 0.1), (2, "benign", 0.8), (2, "malignant", 0.9)]
    header = read_csv(OLD / "image_run" / "predictions.csv")[0]
    save_csv(tmp_path / "predictions.csv", [header, *(["test", k, p, "", "benign", c, 1 - p, p] for k, c, p in rows)])
    assert read_predictions(tmp_path).called.tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("true_label", "truth", "does not have the columns"),
        (",0.25,", ",", "row 2 has 10 cells"),
        (",0.25,", ",high,", "text in place of a number"),
        (",0.25,", ",nan,", "not between 0 and 1"),
        (",a,a,", ",z,a,", "unknown class"),
        ("test,", "other,", "has no test rows"),
        ("test,", '"test,', "cannot be read"),
    ],
)
def test_a_damaged_file_is_named(predictions, saved, old, new, message):
    path = saved("run", predictions([0], [0.25])) / "predictions.csv"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"predictions.csv: .*{message}"):
        read_predictions(path.parent)


def test_a_heading_of_ours_is_never_taken_by_a_class_or_column(predictions, saved):
    made = predictions(
        [0], [0.25], classes=("label", "b"), ids=["x.png"], columns={"id": ["7"], "b": ["8"], "c": ["9"]}
    )
    (row,) = csv.DictReader((saved("run", made) / "predictions.csv").read_text().splitlines())
    expected = {"id": "x.png", "label": "label", "label (class)": "0.75", "b": "0.25"}
    assert row.items() >= (expected | {"id (data)": "7", "b (data)": "8", "c": "9"}).items()


@pytest.mark.parametrize(
    ("cells", "counts"),
    [
        (["Leeds", "leeds ", "Leeds", "NA", "", "-"], {"": 3, "Leeds": 3}),
        (["10", "2.0", "2", "1", "10", "10"], {"1": 1, "2": 2, "10": 3}),
        (["+", "-", "-", "n/a", "+", "+"], {"": 1, "+": 3, "-": 2}),
    ],
)
def test_spellings_of_a_value_are_one_subgroup(predictions, cells, counts):
    found = subgroup_scores(predictions([0, 1] * 3, [0.5] * 6, columns={"site": cells}), ["site"])["site"]
    assert [(name, scores["count"]) for name, scores in found.items()] == list(counts.items())
