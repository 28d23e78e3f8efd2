import json

import pytest
import torch

from zachvit_timm.bench import leaderboard, measuring
from zachvit_timm.engine import train
from zachvit_timm.errors import InputError


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(measuring, "SECONDS", 0.01)


def measurements(board):
    return json.loads((board.out / "timings.json").read_text())["measurements"]


def test_each_workload_is_timed_once_and_scaled_by_the_images_of_a_run(board, zachvit, caplog):
    probe = {"model": "test_resnet.r160_in1k", "pretrained": True, "resolved": {"frozen": True, "epochs": 4}}
    board(
        ({}, 0.5, [0.9, 0.9]),
        ({"dataset": "other", "resolved": {"lr": 0.5, "epochs": 7}}, 0.5, [0.9]),
        (probe, 0.5, [0.8]),
        ({"model": "unknown_net"}, 0.5, [0.7]),
        ({"release": "0.1.0"}, 0.5, [0.6]),
    )
    state = torch.get_rng_state()
    assert zachvit("leaderboard", board.out, "--measure")[0] == 0 and torch.equal(state, torch.get_rng_state())
    found = {one["architecture"]: one for one in measurements(board)}
    assert len(measurements(board)) == 2 and "unknown_net: is not timed" in caplog.text
    timing = json.loads((board.runs / "records.jsonl").read_text().splitlines()[0])["timing"]
    images, ours, frozen = timing["train_seconds"] * timing["images_per_second"], found["zachvit"], found["test_resnet"]
    first, second, unknown, other, old = board.rows
    assert float(first["train_seconds"]) == pytest.approx(images * ours["seconds_per_image"], abs=1e-4)
    assert float(first["latency_ms"]) == float(other["latency_ms"]) == ours["latency_ms"] > 0
    assert frozen["seconds_per_embedding"] > 0 == ours["seconds_per_embedding"]
    expected = images * (frozen["seconds_per_image"] + frozen["seconds_per_embedding"] / 4)
    assert float(second["train_seconds"]) == pytest.approx(expected, abs=1e-4)
    assert unknown["latency_ms"] == old["latency_ms"] == old["train_seconds"] == ""


def test_measurements_of_other_machines_stay_and_are_not_mixed_in(board):
    board(({}, 0.5, [0.9]))
    leaderboard([board.runs], board.out, measure=True)
    (elsewhere,) = measurements(board)
    elsewhere |= {"latency_ms": 777.0, "hardware": elsewhere["hardware"] | {"cpu": "A chip"}}
    (board.out / "timings.json").write_text(json.dumps({"format_version": 1, "measurements": [elsewhere]}))
    rows = board(({"model": "zachbase_abmil"}, 0.5, [0.5]))
    assert [row["latency_ms"] for row in rows] == ["777.0", ""] and "one measurement on A chip" in board.markdown
    for _ in range(2):
        leaderboard([board.runs], board.out, measure=True)
    assert len(measurements(board)) == 3 and elsewhere in measurements(board)
    assert "A chip" not in board.markdown and all(0 < float(row["latency_ms"]) != 777 for row in board.rows)


def test_real_runs_of_exams_and_from_a_folder_are_timed(board, run, folders, cohort):
    train(folders, board.runs / "a", model=run, epochs=1)
    train(cohort, board.runs / "b", model="zachbase_abmil", recipe="paper-lung", ssda="VIS", epochs=1, image_size=64)
    leaderboard([board.runs], board.out, measure=True)
    found = {one["architecture"]: one["input_size"] for one in measurements(board)}
    assert found == {"zachvit": [3, 32, 32], "zachbase_abmil": [3, 64, 64]}
    assert all(float(row["train_seconds"]) > 0 for row in board.rows)


def test_runs_of_another_release_cannot_be_timed(board):
    board(({"release": "0.1.0"}, 0.5, [0.9]))
    with pytest.raises(InputError, match="there are none"):
        leaderboard([board.runs], board.out, measure=True)
