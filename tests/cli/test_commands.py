import contextlib
import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def test_help_does_not_load_pytorch():
    script = Path(sys.executable).with_name("zachvit")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", script, "train", "--help"], capture_output=True, text=True
    )
    assert "--shots" in done.stdout and "torch" not in done.stderr and "numpy" not in done.stderr


@pytest.mark.parametrize("imports", ["import zachvit_timm, timm", "import timm, zachvit_timm"])
def test_models_are_registered_in_a_script_named_like_the_command(tmp_path, imports):
    (tmp_path / "zachvit").write_text(f"{imports}\nprint(timm.is_model('zachvit_plus'))")
    assert subprocess.run([sys.executable, tmp_path / "zachvit"], capture_output=True, text=True).stdout == "True\n"


def test_train_then_evaluate(zachvit, folders, tmp_path):
    status, out, err = zachvit(
        "train", folders, "--out", tmp_path, "--epochs", 2, "--image-size", 32, "--class-weights"
    )
    assert status == 0 and "macro_f1" in out and "Training" in err
    scores = json.loads(zachvit("evaluate", tmp_path, folders, "--json")[1])
    assert scores["macro_f1"] == json.loads((tmp_path / "run.json").read_text())["test"]["macro_f1"]
    assert scores["intervals"]["accuracy"][0] <= scores["accuracy"] <= scores["intervals"]["accuracy"][1]


def test_predict_prints_csv_in_which_text_stays_text(zachvit, run, folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(folders / "test/red/0.png", '=SUM(1,"2").png')
    status, out, _ = zachvit("predict", run, '=SUM(1,"2").png', folders / "test")
    header, *rows = csv.reader(out.splitlines())
    assert (status, header, len(rows)) == (0, ["input", "label", "blue", "green", "red"], 16)
    assert rows[0][:2] == ['\'=SUM(1,"2").png', "red"] and sum(map(float, rows[0][2:])) == pytest.approx(1, abs=1e-5)


def test_bad_input_is_one_line_and_a_failure(zachvit, run, folders, tmp_path):
    (tmp_path / "cut.png").write_bytes((folders / "test/red/0.png").read_bytes()[:100])
    broken, newer = (shutil.copytree(run, tmp_path / name) for name in ("broken", "newer"))
    (broken / "model.safetensors").write_bytes(b"damaged")
    (newer / "config.json").write_text(
        (run / "config.json").read_text().replace('"format_version": 2', '"format_version": 9')
    )
    for arguments, message in [
        (["predict", run, tmp_path / "cut.png"], "cut.png: cannot be read as an image"),
        (["predict", run, tmp_path / "gone.png"], "gone.png: no such file"),
        (["predict", broken, folders], "broken: cannot be loaded"),
        (["predict", newer, folders], "has format version 9"),
        (["predict", "zachbase_resnet50", folders], "has no trained classifier"),
        (["evaluate", folders, folders], "is not a finished model folder"),
        (["train", "chestmnist", "--out", tmp_path / "run"], "multi-label"),
        (["train", folders, "--out", tmp_path / "cut.png/run"], "Not a directory"),
    ]:
        status, out, err = zachvit(*arguments)
        assert (status, out, err.count("\n")) == (1, "", 1) and message in err, err


def test_demo_then_its_suggestion(zachvit, tmp_path):
    status, out, _ = zachvit("demo", "--out", tmp_path / "demo", "--quiet")
    assert status == 0 and "SIMULATED" in out and "predicted simulated B-lines" in out
    suggestion = next(line.split() for line in out.splitlines() if "zachvit predict" in line)
    assert ",simulated B-lines," in zachvit(*suggestion[1:])[1].splitlines()[1]


def test_speed_has_a_row_per_model(zachvit, run):
    rows = json.loads(zachvit("speed", "zachvit", run, "--seconds", 0, "--image-size", 32, "--json")[1])
    assert [row["parameters"] for row in rows] == [248_712, 248_387]
    assert "| zachbase_abmil | 88," in zachvit("speed", "zachbase_abmil", "--seconds", 0, "--image-size", 32)[1]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_output_to_a_full_disk_is_named(zachvit, run, folders):
    with open("/dev/full", "w") as full, contextlib.redirect_stdout(full):
        status, _, err = zachvit("predict", run, folders / "test", "--quiet")
    assert (status, err) == (1, "zachvit: standard output: No space left on device.\n")
