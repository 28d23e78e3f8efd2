import copy
import csv
import json

import numpy as np
import pytest

from zachvit_timm.bench import leaderboard, stats


@pytest.fixture
def board(run, tmp_path):
    """Makes a leaderboard from (settings, validation score, test scores by seed) and returns its CSV rows."""
    template = json.loads((run / "run.json").read_text())

    def make(*cases):
        records = []
        for settings, validation, tests in cases:
            for seed, test in enumerate(tests):
                record, changes = copy.deepcopy(template), dict(settings)
                record["data"]["fingerprint"] = changes.pop("fingerprint", "f" * 16)
                record["bench"] = {"dataset": changes.pop("dataset", "cells"), "latency_ms": 1.0, "roc": [0, 0.9, 1]}
                cpu, record["timing"]["train_seconds"] = changes.pop("times", {}).get(seed, ("A", 1))
                record["hardware"] |= {"cpu": cpu, "gpu": None}
                record["settings"] |= changes | {"seed": seed}
                record["validation"]["macro_f1"], record["test"]["macro_f1"] = validation, test
                records.append(json.dumps(record))
        (tmp_path / "records.jsonl").write_text("\n".join(records))
        leaderboard([tmp_path, tmp_path], tmp_path / "out")
        return list(csv.DictReader((tmp_path / "out/leaderboard.csv").read_text().splitlines()))

    return make


def test_settings_are_selected_on_validation_and_test_gives_only_a_bound(board, tmp_path):
    klein = {"model": "hzachvit_klein"}
    curved, linear = board(
        ({}, 0.7, [0.5, 0.6, 0.7]),
        (klein | {"curvature": 0.1}, 0.8, [0.6, 0.62, 0.73]),
        (klein | {"curvature": 1.0}, 0.6, [0.9, 0.9, 0.9]),
        (klein | {"curvature": 2.0}, 0.99, [0.1]),
    )
    assert (curved["setting"].split(",")[0], curved["test"], curved["gain"], curved["seeds"]) == (
        "curvature 0.1",
        "0.65",
        "0.05",
        "3",
    )
    assert (linear["test"], linear["sd"]) == ("0.6", "0.1")
    page = (tmp_path / "out/LEADERBOARD.md").read_text()
    assert "| validation | any head for each data set | +0.050 |" in page
    assert "| test (an upper bound) | any head for each data set | +0.300 |" in page


def test_different_runs_are_never_pooled(board):
    changes = [
        {},
        {"shots": 5},
        {"recipe": "paper-lung"},
        {"fingerprint": "0" * 16},
        {"pretrained": True},
        {"teacher": "t"},
    ]
    rows = board(*((change, 0.5, [at / 10] * 2) for at, change in enumerate(changes)))
    assert sorted(float(row["test"]) for row in rows) == [0, 0.1, 0.2, 0.3, 0.4, 0.5]
    assert {row["start"] for row in rows} == {"from scratch", "pretrained", "distilled from t"}


def test_rows_follow_content_not_names(board):
    final = {"model": "final", "pretrained": True}
    rows = board(*((final | {"model_weights": letter * 16}, 0.5, [0.5]) for letter in "ab"))
    assert [row["model"] for row in rows] == ["final [aaaaaa]", "final [bbbbbb]"]
    rows = board(({"dataset": "old name"}, 0.5, [0.7] * 3), ({"dataset": "cells"}, 0.5, [0.7] * 2))
    assert {row["dataset"] for row in rows} == {"cells"} and rows[0]["seeds"] == "3"


def test_the_note_names_the_row_that_gains_are_measured_from(board, tmp_path):
    paper, probe = {"recipe": "paper-medmnist"}, {"recipe": "linear-probe", "model": "probe"}
    rows = board((paper | {"model": "other"}, 0.5, [0.9]), (probe, 0.5, [0.8]), (paper, 0.5, [0.7]), ({}, 0.5, [0.5]))
    assert [row["gain"] for row in rows] == ["0.2", "0.3", "", ""]
    assert "or else zachvit (default, from scratch)." in (tmp_path / "out/LEADERBOARD.md").read_text()


def test_a_data_set_with_few_entries_does_not_hide_the_ranks(board, tmp_path):
    scores = {"a": 0.9, "b": 0.8, "c": 0.7}
    cases = [({"dataset": data, "model": model}, 0.5, [test]) for data in "xy" for model, test in scores.items()]
    cases.append(({"dataset": "z", "model": "a"}, 0.5, [0.5]))
    board(*((case | {"fingerprint": case["dataset"] * 16}, *rest) for case, *rest in cases))
    page = (tmp_path / "out/LEADERBOARD.md").read_text()
    assert "test over x, y: p = 0.135" in page and "| c (default, from scratch) | 3.00 |" in page


def test_times_from_different_machines_are_not_mixed(board, tmp_path):
    times = {0: ("B", 10), 1: ("B", 20)}
    mixed, _ = board(({"times": times}, 0.5, [0.9] * 3), ({"model": "other"}, 0.5, [0.1]))
    assert (mixed["seeds"], float(mixed["train_seconds"]), mixed["timed_on"][0]) == ("3", 15, "B")
    assert ": rows 1; A " in (tmp_path / "out/LEADERBOARD.md").read_text()


def test_users_text_stays_text(board, tmp_path):
    (row,) = board(({"dataset": "=1|<script>x</script>"}, 0.5, [0.5]))
    assert row["dataset"].startswith("'=")
    assert all(
        "<script>x" not in (tmp_path / "out" / name).read_text() for name in ("leaderboard.html", "LEADERBOARD.md")
    )


def test_statistics_against_known_values():
    assert stats.sign_test([0.1] * 7) == pytest.approx(0.015625)
    result = stats.paired({1: 2, 2: 4, 3: 6, 4: 9}, {1: 1, 2: 2, 3: 3})
    assert (result.pairs, result.effect, result.p) == pytest.approx((3, 2, 0.07418), abs=1e-5)
    ranks, p, pairs = stats.friedman(np.tile([3.0, 2, 1], (6, 1)))
    assert (ranks.tolist(), p) == ([1, 2, 3], pytest.approx(np.exp(-6)))
    assert pairs[0, 2] == pytest.approx(0.00154, abs=1e-5)
