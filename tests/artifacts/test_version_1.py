"""What the first release stored opens whole, and gives the answers that it gave."""

import json
import shutil
from pathlib import Path

import pytest
import timm
import torch

from zachvit_timm.artifacts.record import RunRecord, current_record
from zachvit_timm.bench import leaderboard
from zachvit_timm.engine import evaluate, load_model, predict, train
from zachvit_timm.errors import InputError
from zachvit_timm.hub import push

V1 = Path(__file__).parents[1] / "fixtures/v1"
EXPECTED = json.loads((V1 / "expected.json").read_text())
RUNS = [("image_run", "images"), ("exam_run", "exams.csv"), ("exam_run", "prepared")]


def stored(run):
    return json.loads((V1 / run / "run.json").read_text())


@pytest.mark.parametrize(("run", "data"), RUNS[:2])
def test_logits_and_predictions(run, data, monkeypatch):
    monkeypatch.chdir(V1)
    size = load_model(run).preprocess.input_size
    probe = torch.sin(torch.arange(float(torch.Size(size).numel())) / 97).view(1, *size)
    for model in (load_model(run).model, timm.create_model(f"local-dir:{run}", pretrained=True).eval()):
        assert model(probe)[0].tolist() == pytest.approx(EXPECTED[run]["logits"], abs=1e-4)
    found = {row.input: [row.label, *row.probabilities.values()] for row in predict(run, data)}
    assert found == {name: pytest.approx(row, abs=1e-4) for name, row in EXPECTED[run]["predictions"].items()}


@pytest.mark.parametrize(("run", "data"), RUNS)
def test_what_it_had_seen_stays_seen(run, data, tmp_path):
    scores, then = evaluate(V1 / run, V1 / data), stored(run)["test"]
    assert all(
        scores[name] == pytest.approx(then[name], abs=1e-4) for name in ("count", "accuracy", "calibration_error")
    )
    with pytest.raises(InputError, match="was trained on"):
        train(V1 / data, tmp_path, model=V1 / run, folds=2)


def test_it_stays_seen_through_a_later_run(folders, tmp_path):
    for name, colour in (("benign", "blue"), ("malignant", "red")):
        shutil.copytree(folders / "train" / colour, tmp_path / "other" / name)
    train(tmp_path / "other", tmp_path / "run", model=V1 / "image_run", epochs=1)
    assert evaluate(tmp_path / "run", V1 / "images")["count"] == stored("image_run")["test"]["count"]


def test_prepared_exams_still_train_and_are_known_by_their_manifest(tmp_path):
    record = train(V1 / "prepared", tmp_path, epochs=1)
    assert evaluate(tmp_path, V1 / "exams.csv")["calibration_error"] == pytest.approx(
        record["test"]["calibration_error"]
    )


def test_records_keep_every_field_and_serve_cards_and_leaderboards(tmp_path):
    for run in ("image_run", "exam_run"):
        old, new = stored(run), current_record(stored(run), run)
        assert new.keys() >= RunRecord.__required_keys__ and new["data"]["exams"] == (run == "exam_run")
        for key in old.keys() - {"format_version"}:
            assert new[key].items() >= old[key].items() if isinstance(old[key], dict) else new[key] == old[key]
        assert f"{old['test']['accuracy']:.3f}" in push(V1 / run, "me/old", dry_run=True).files["README.md"].decode()
    assert "hzachvit_klein" in leaderboard([V1], tmp_path)[0].read_text()


def test_a_recipe_from_before_a_setting_existed_did_without_it():
    today = current_record(stored("image_run"), "run")
    later = "least_steps", "stretch", "gamma", "blur"
    earlier = today | {"recipe": {name: value for name, value in today["recipe"].items() if name not in later}}
    assert current_record(earlier, "run") == today and not any(today["recipe"][name] for name in later)
