import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from zachvit_timm.bench import leaderboard, stats
from zachvit_timm.engine import train
from zachvit_timm.errors import InputError

GENERAL = {"pretrained": True, "model_content": "c" * 16}


def pick(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def test_settings_are_selected_on_validation_and_test_gives_only_a_bound(board):
    klein = {"model": "hzachvit_klein"}
    curved, linear = board(
        ({}, 0.7, [0.5, 0.6, 0.7]),
        (klein | {"curvature": 0.1}, 0.8, [0.6, 0.62, 0.73]),
        (klein | {"curvature": 1.0}, 0.6, [0.9, 0.9, 0.9]),
        (klein | {"curvature": 2.0}, 0.99, [0.1]),
    )
    assert pick([curved], "setting", "test", "gain", "seeds") == [("curvature 0.1", "0.65", "0.05", "3")]
    assert pick([linear], "test", "sd", "low", "high") == [("0.6", "0.1", "0.35159", "0.84841")]
    assert "| validation | any head for each data set (klein 0.1) | +0.050 |" in board.markdown
    assert "| test (an upper bound) | any head for each data set (klein 1) | +0.300 |" in board.markdown
    assert "Does curvature help? Not measurably" in board.markdown and "+0.050 for zachvit from" in board.markdown


def test_curvature_is_answered_for_each_start_from_the_newest_release_that_has_it(board):
    old, plus = {"release": "0.1.0"}, GENERAL | {"model": "zachvit_plus"}
    board(
        (old, 0.5, [0.5, 0.6]),
        (old | {"model": "hzachvit_klein"}, 0.5, [0.49, 0.57]),
        (old | plus, 0.5, [0.5, 0.6]),
        (old | plus | {"model": "hzachvit_plus_klein"}, 0.5, [0.1, 0.1]),
        (plus, 0.5, [0.5, 0.6, 0.7]),
        (plus | {"model": "hzachvit_plus_klein", "model_content": "d" * 16}, 0.5, [0.59, 0.7, 0.81]),
        (plus | {"model": "hzachvit_plus_poincare", "precision": "bfloat16"}, 0.9, [0.1, 0.1, 0.1]),
    )
    found = board.summary["curvature"]
    assert pick(found["findings"], "model", "start", "gain") == [
        ("zachvit_plus", "general weights", 0.1),
        ("zachvit", "from scratch", -0.02),
    ]
    assert found["answer"].startswith("Does curvature help? Only for zachvit_plus on general weights: ")
    assert "(95%: +0.075 to +0.125; 1 set)" in found["answer"] and found["answer"].endswith("release 0.1.0).")


def test_different_runs_are_never_pooled(board):
    changes = [
        {},
        {"shots": 5},
        {"shots": 5, "validation_in_shots": True},
        {"recipe": "paper-lung"},
        {"fingerprint": "0" * 16},
        GENERAL,
        GENERAL | {"model_content": "d" * 16},
        {"teacher": "t"},
        {"release": "0.1.9"},
        {"precision": "bfloat16"},
        {"group_column": "none"},
    ]
    rows = board(*((change, 0.5, [at / 20] * 2) for at, change in enumerate(changes)))
    assert sorted(float(row["test"]) for row in rows) == [at / 20 for at in range(len(changes))]
    assert {row["start"] for row in rows} == {"from scratch", "general weights", "distilled from t"}
    assert "5 shots, validation in the shots" in board.markdown and "## By data set: release 0.1.9" in board.markdown


@pytest.mark.parametrize("scaled", [False, True])
def test_recipe_files_that_differ_only_in_length_are_two_settings(board, scaled):
    short, long = ({"recipe": "default, changed", "resolved": {"epochs": n, "scale_epochs": scaled}} for n in (2, 9))
    (row,) = board((short, 0.5, [0.9, 0.9]), (long, 0.6, [0.3, 0.5]))
    assert (row["settings_tried"], row["test"]) == ("2", "0.4") and "9 epochs" in row["resolved"]


def test_rows_follow_content_not_names(board):
    final = {"model": "final", "pretrained": True, "model_weights": "a" * 16}
    renamed = final | {"model": "best", "dataset": "old name", "fingerprint": "cells"}
    rows = board((final, 0.5, [0.7] * 3), (renamed, 0.5, {3: 0.7}), (final | {"model_weights": "b" * 16}, 0.5, [0.5]))
    assert pick(rows, "dataset", "model", "seeds") == [
        ("cells", "final [aaaaaa]", "4"),
        ("cells", "final [bbbbbb]", "1"),
    ]
    rows = board(({"fingerprint": "0" * 16}, 0.5, [0.5]))
    assert [row["dataset"] for row in rows] == ["cells [000000]", "cells [cells]", "cells [cells]"]


def test_a_table_has_one_baseline_and_says_what_each_row_was_given(board):
    paper, given = {"recipe": "paper-medmnist"}, {"data": {"train": 400, "validation": 800}}
    taught = {"teacher": "t", "data": given["data"] | {"taught": 5200}}
    rows = board((taught, 0.5, [0.9]), (given | paper, 0.5, [0.7]), (given, 0.5, [0.5]))
    baseline = "zachvit (from scratch, default, float32)"
    assert pick(rows, "gain", "reference", "taught") == [("0.4", baseline, "5200"), ("0.2", baseline, ""), ("", "", "")]
    assert f"against {baseline}." in board.markdown and "| 5,200 |" in board.markdown
    assert "400 labels for training and 800 more for validation" in board.markdown
    assert "SSDA" not in board.markdown and "tiles" not in board.markdown


def test_one_seed_gives_no_interval_and_no_column_is_empty(board):
    rows = board(({}, 0.5, [0.5]), ({"dataset": "other"}, 0.5, [0.5, 0.7]))
    assert pick(rows[:1], "low", "high", "sd", "latency_ms", "train_seconds") == [("",) * 5]
    assert board.summary["rankings"][0]["rows"][0]["interval"] is None
    tables = [block.splitlines() for block in board.markdown.split("\n\n") if block.startswith("| ")]
    assert len(tables) == 3
    for _, _, *lines in tables:
        assert all(any(map(str.strip, column)) for column in zip(*(x.split("|")[1:-1] for x in lines), strict=True))


def test_the_ranking_opens_it_and_a_data_set_with_few_rows_does_not_empty_it(board):
    scores = {"a": 0.8, "b": 0.7, "c": 0.6}
    cases = [
        ({"dataset": data, "model": model, "shots": shots, "data": {"train": shots}}, 0.5, [low, low + 0.02])
        for data, offset in (("x", 0), ("y", 0.1))
        for model, test in scores.items()
        for shots in (10, 50)
        if (low := test + offset - 0.2 * (shots == 10))
    ]
    board(*cases, ({"dataset": "z", "model": "a", "shots": 50}, 0.5, [0.5]), (cases[1][0] | {"model": "d"}, 1, [1]))
    fifty, ten = board.summary["rankings"]
    assert pick([fifty, ten], "protocol", "datasets", "left_out") == [
        ("50 shots", ["x", "y"], 1),
        ("10 shots", ["x", "y"], 0),
    ]
    assert pick(fifty["rows"], "model", "test", "mean_rank") == [("a", 0.86, 1), ("b", 0.76, 2), ("c", 0.66, 3)]
    # Two means, each with a standard error of 0.01, and two degrees of freedom between them.
    assert fifty["rows"][0]["interval"] == pytest.approx(0.86 + np.array([-1, 1]) * 4.3027 * 0.01 / 2**0.5, abs=1e-5)
    assert board.markdown.partition("### ")[2].startswith("Ranking, 50 shots") and "p is 0.135" in board.markdown


def test_users_text_stays_text(board):
    (board.runs / "cards.json").write_text('{"format_version": 1, "any": {"*": "javascript:alert(1)"}}')
    (row,) = board(({"dataset": "=1|</script><script>x\rnext", "model": "a b;_<i>\udce9"}, 0.5, [0.5]))
    assert (row["dataset"], row["card"]) == ("'=1|</script><script>x\rnext", "")
    assert "a b;_<i>\\udce9" in shlex.split(row["command"])
    for text in (board.markdown, (board.out / "leaderboard.html").read_text("utf-8")):
        assert "<script>x" not in text and "_<i>" not in text and "<wbr><i>" not in text


def test_cards_are_those_of_the_starting_weights(board):
    links = {"format_version": 1, "pretrained": {"zach*": "cards/general (1).md"}, "any": {"zach*": "models.md"}}
    (board.runs / "cards.json").write_text(json.dumps(links))
    resnet = {"model": "resnet18.a1_in1k"}
    rows = board((GENERAL, 0, [0.9]), ({}, 0, [0.8]), (resnet | {"pretrained": True}, 0, [0.7]), (resnet, 0, [0.6]))
    cards = ["cards/general%20%281%29.md", "models.md", "https://huggingface.co/timm/resnet18.a1_in1k", ""]
    assert [row["card"] for row in rows] == cards


def test_a_rows_command_and_recipe_repeat_it(board, zachvit, folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.toml").write_text('base = "adapt"\nweight_decay = 0.2\nepochs = 2')
    options = {"shots": 5, "validation_in_shots": True, "mirror": False, "curvature": 2.0, "image_size": 32, "seed": 7}
    train(folders, "runs/first", model="hzachvit_klein", recipe="mine.toml", **options)
    page = leaderboard(["runs/first"], board.out)[2].read_text("utf-8")
    (recipe,) = json.loads(page.partition('id="data">')[2].partition("</script>")[0])["recipes"]
    Path("recipe.toml").write_text(recipe)
    loop, _, words = board.rows[0]["command"].removesuffix("; done").partition("; do zachvit ")
    assert loop == "for seed in 7"
    assert zachvit(*shlex.split(words.replace("$DATA", str(folders)).replace("$seed", "7")))[0] == 0
    assert Path("runs/again-7/model.safetensors").read_bytes() == Path("runs/first/model.safetensors").read_bytes()


def test_records_are_compact_and_make_the_same_files_again(run, board, tmp_path):
    old = json.loads((Path(__file__).parents[1] / "fixtures/v1/exam_run/run.json").read_text())
    (board.runs / "records.jsonl").write_text(json.dumps(old))
    leaderboard([run, board.runs], board.out)
    lines = {
        json.loads(line)["format_version"]: line for line in (board.out / "records.jsonl").read_text().splitlines()
    }
    assert json.loads(lines[1]) == old and len(lines[2]) < 1800
    leaderboard([board.out], tmp_path / "again")
    assert all(path.read_bytes() == (tmp_path / "again" / path.name).read_bytes() for path in board.out.iterdir())


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("records.jsonl", "\n[", r"records.jsonl, line 2: cannot be read"),
        ("records.jsonl", '{"format_version": 2}', r"records.jsonl, line 1: is not a whole run record"),
        ("timings.json", '{"format_version": 1, "measurements": [{}]}', r"timings.json: is damaged"),
        ("timings.json", '{"format_version": 2}', r"timings.json: has format version 2"),
        ("failures.json", '{"format_version": 1}', r"failures.json: is damaged"),
        ("cards.json", '{"format_version": 1, "any": 5}', r"cards.json: is damaged"),
    ],
)
def test_damaged_files_are_named_and_nothing_is_written(board, run, name, text, message):
    shutil.copy(run / "run.json", board.runs)
    (board.runs / name).write_text(text)
    with pytest.raises(InputError, match=message):
        leaderboard([board.runs], board.out)
    assert not board.out.exists()


def test_statistics_against_known_values():
    assert stats.sign_test([0.1] * 7) == pytest.approx(0.015625)
    result = stats.paired({1: 2, 2: 4, 3: 6, 4: 9}, {1: 1, 2: 2, 3: 3})
    assert (result.pairs, result.effect, result.p) == pytest.approx((3, 2, 0.07418), abs=1e-5)
    ranks, p, against_best = stats.friedman(np.tile([3.0, 2, 1], (6, 1)))
    assert (ranks.tolist(), p) == ([1, 2, 3], pytest.approx(np.exp(-6)))
    assert against_best[2] == pytest.approx(0.00154, abs=1e-5)
