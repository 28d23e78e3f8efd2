import csv
import errno
import json
import os
import shutil
import socket
import subprocess
import sys
import time

import pytest
import timm
import torch
from helpers import COLOURS, write_folders
from safetensors.torch import load_file
from torch.testing import assert_close

from zachvit_timm.engine import evaluate, load_model, predict, train
from zachvit_timm.errors import InputError
from zachvit_timm.training import loop
from zachvit_timm.training import run as training

QUICK = {"device": "cpu", "epochs": 3, "image_size": 32}
SCORES = ["accuracy", "balanced_accuracy", "macro_f1", "roc_auc"]


def weights(run):
    return load_file(run / "model.safetensors")


def test_the_run_folder(run, folders):
    names = {path.name for path in run.iterdir()}
    assert names == {
        "config.json",
        "model.safetensors",
        "figures",
        "predictions.csv",
        "report.html",
        "report.png",
        "run.json",
        "seen.json",
    }
    record = json.loads((run / "run.json").read_text())
    assert record["format_version"] == 2 and all(
        record[part][name] > 0.9 for part in ("validation", "test") for name in SCORES
    )
    assert str(folders.parent) not in (run / "run.json").read_text() + (run / "config.json").read_text()
    assert evaluate(run, folders) == record["test"] | {"positive_class": None}
    rows = [row for row in csv.DictReader((run / "predictions.csv").read_text().splitlines()) if row["split"] == "test"]
    for row, again in zip(rows, predict(run, [folders / row["id"] for row in rows]), strict=True):
        assert {name: float(row[name]) for name in COLOURS} == pytest.approx(again.probabilities, abs=1e-5)


@pytest.mark.parametrize("name", [*timm.list_models(module="zachvit_zoo"), "test_resnet", "test_vit"])
def test_every_model_trains_and_reloads(name, tmp_path):
    data = write_folders(tmp_path / "data", [("train", 3), ("val", 1), ("test", 1)])
    recipe = "default" if "test_" in name or "zachvit" in name or "transmil" in name else "paper-medmnist"
    record = train(data, tmp_path / "run", model=name, recipe=recipe, epochs=1, batch_size=4, image_size=32)
    again = evaluate(tmp_path / "run", data)
    assert again["calibration_error"] == pytest.approx(record["test"]["calibration_error"], abs=1e-5)
    shutil.rmtree(tmp_path / "run")


def test_the_seed_decides_the_result_and_the_callers_generator_is_untouched(folders, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        state = torch.manual_seed(ord(name)).get_state()
        train(folders, tmp_path / name, seed=seed, shots=5, **QUICK)
        assert torch.equal(torch.get_rng_state(), state)
    a, b, c = ((tmp_path / name / "model.safetensors").read_bytes() for name in "abc")
    assert a == b != c


@pytest.mark.parametrize(
    "settings", [{}, {"recipe": "paper-lung"}, {"recipe": "paper-medmnist", "model": "test_resnet"}]
)
def test_an_interrupted_run_resumes_to_the_same_weights(folders, tmp_path, monkeypatch, settings):
    train(folders, tmp_path / "whole", **settings, **QUICK)
    epoch, seen = loop.Loop._epoch, []

    def interrupted(self, number, bar):
        seen.append(number)
        if seen == [1, 2]:
            raise KeyboardInterrupt
        return epoch(self, number, bar)

    monkeypatch.setattr(loop.Loop, "_epoch", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(folders, tmp_path / "run", **settings, **QUICK)
    with pytest.raises(InputError, match="unfinished run with other settings"):
        train(folders, tmp_path / "run", **settings, seed=1, **QUICK)
    train(folders, tmp_path / "run", **settings, **QUICK)
    assert seen == [1, 2, 2, 3]
    assert_close(weights(tmp_path / "run"), weights(tmp_path / "whole"), atol=0, rtol=0)


def test_a_killed_command_resumes(folders, tmp_path):
    command = [
        sys.executable,
        "-m",
        "zachvit_timm",
        "train",
        folders,
        "--out",
        tmp_path,
        "--epochs=60",
        "--image-size=32",
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as child:
        while child.poll() is None and not list(tmp_path.glob(".unfinished/[!.]*.safetensors")):
            time.sleep(0.01)
        child.kill()
    assert not (tmp_path / "run.json").exists()
    assert "Resuming after epoch" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert [entry["epoch"] for entry in json.loads((tmp_path / "run.json").read_text())["history"]] == list(
        range(1, 61)
    )


def test_two_processes_compute_what_one_does(folders, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc_per_node=2",
        "--master_addr=127.0.0.1",
        f"--master_port={port}",
    ]
    # test_resnet has batch norm and no dropout, and batches of 17 do not divide evenly.
    settings = {"model": "test_resnet", "recipe": "paper-medmnist", "batch_size": 17, "device": "cpu", **QUICK}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    command = [*launcher, "-m", "zachvit_timm", "train", folders, "--out", tmp_path / "two", *flags]
    subprocess.run(
        command,
        check=True,
        timeout=250,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
    )
    one, two = (
        train(folders, tmp_path / "one", **settings),
        json.loads((tmp_path / "two/run.json").read_text()),
    )
    assert two["hardware"]["processes"] == 2
    assert two["history"] == [pytest.approx(entry, abs=1e-3) for entry in one["history"]]


def test_nothing_is_overwritten_unasked_or_by_a_failure(run, folders, tmp_path, monkeypatch):
    out = shutil.copytree(run, tmp_path / "run")
    (out / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        train(folders, out, **QUICK)
    with pytest.raises(InputError, match="is not empty"):
        train(folders, tmp_path, overwrite=True, **QUICK)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(training, "_save_reports", full)
        train(folders, out, overwrite=True, **QUICK)
    assert all((out / path.name).read_bytes() == path.read_bytes() for path in run.glob("*.*"))
    assert len(train(folders, out, overwrite=True, **QUICK)["history"]) == 3
    assert (out / "notes.txt").read_text() == "mine"


def test_early_stopping_restores_the_best_epoch(tmp_path):
    two = dict(list(COLOURS.items())[:2])
    write_folders(tmp_path / "data", [("train", 8)], two)
    swapped = write_folders(
        tmp_path / "data", [("val", 3), ("test", 3)], dict(zip(two, reversed(two.values()), strict=True))
    )
    record = train(swapped, tmp_path / "run", recipe="paper-lung", image_size=32, lr=1e-3, positive_class="blue")
    best = record["selected_epoch"]
    assert len(record["history"]) == best + 10 < 23 and load_model(tmp_path / "run").positive_class == "blue"
    train(swapped, tmp_path / "short", recipe="paper-medmnist", image_size=32, lr=1e-3, epochs=best)
    assert_close(weights(tmp_path / "run"), weights(tmp_path / "short"))


def test_a_linear_probe_changes_the_classifier_alone(run, folders, tmp_path):
    train(folders, tmp_path, model=run, recipe="linear-probe", epochs=2)
    changed = {name for name, value in weights(tmp_path).items() if not torch.equal(value, weights(run)[name])}
    assert changed == {"head.fc.weight", "head.fc.bias"}


def test_evaluation_matches_classes_by_name(run, folders, tmp_path):
    shutil.copytree(folders / "test/red", tmp_path / "RED")
    assert evaluate(run, tmp_path)["accuracy"] == 1
    (tmp_path / "RED").rename(tmp_path / "pink")
    with pytest.raises(InputError, match="'pink' is not among"):
        evaluate(run, tmp_path)


def test_drawn_test_data_stays_unseen(folders, tmp_path):
    record = train(folders / "train", tmp_path / "run", shots=4, **QUICK)
    assert evaluate(tmp_path / "run", folders / "train") == record["test"] | {"positive_class": None}
    for role in ("model", "teacher"):
        with pytest.raises(InputError, match=r"was trained on \d+ of the samples that this run holds out"):
            train(folders / "train", tmp_path / "other", seed=1, **{role: tmp_path / "run"}, **QUICK)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "zachvitt"}, "Did you mean 'zachvit'"),
        ({"model": "zachvit.nope"}, "zachvit.nope"),
        ({"recipe": "paper"}, "recipe must be one of"),
        ({"curvature": 1.0}, "has no curvature"),
        ({"image_size": 8}, "image_size must be"),
        ({"epochs": 0}, "epochs must be"),
        ({"by": "site"}, "has no column 'site'"),
        ({"label_column": "dx"}, "have no columns"),
        ({"ssda": "0"}, "is for a manifest"),
        ({"folds": 3}, "already has validation or test"),
        ({"positive_class": "red"}, "needs two classes"),
        ({"model": "zachbase_abmil", "pretrained": True}, "No pretrained weights"),
        ({"recipe": "paper-medmnist", "lr": 1e30}, "stopped being finite"),
    ],
)
def test_bad_settings_leave_nothing_behind(folders, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        train(folders, tmp_path / "run", **QUICK | settings)
    assert not (tmp_path / "run").exists()
