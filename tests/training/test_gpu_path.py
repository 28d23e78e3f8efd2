"""What keeps a GPU full. The tests that need no card run everywhere, and the rest where there is one."""

import json
import logging

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from zachvit_timm import devices
from zachvit_timm.bench import bench
from zachvit_timm.engine import evaluate, explain, predict, pretrain, train
from zachvit_timm.errors import InputError
from zachvit_timm.training import loop, turns

gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")
DEVICES = ["cpu", pytest.param("cuda", marks=gpu)]
QUICK = {"epochs": 4, "image_size": 32, "batch_size": 8}
KINDS = [
    {"model": "zachvit_plus"},
    {"model": "zachvit"},
    {"model": "hzachvit_poincare", "recipe": "paper-medmnist"},
    {"model": "zachbase_transmil"},
]


def weights(run):
    return load_file(run / "model.safetensors")


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.calls.append((function, [tuple(arg.shape) if torch.is_tensor(arg) else type(arg) for arg in args]))
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("settings", KINDS)
def test_steps_repeat_the_same_operations_and_read_nothing_back(folders, tmp_path, monkeypatch, settings):
    step, steps = loop.Loop._step, []

    def watched(*arguments):
        with Operations() as operations:
            step(*arguments)
        steps.append(operations.calls)

    monkeypatch.setattr(loop.Loop, "_step", watched)
    train(folders, tmp_path, device="cpu", **QUICK | settings | {"epochs": 1})
    assert steps[1] == steps[2] == steps[3]
    waiting = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    found = {str(function) for function, _ in steps[1] if waiting & {*function.tags}}
    assert found <= {"aten.index.Tensor"}  # which waits for masks only


@pytest.mark.parametrize("device", DEVICES)
def test_runs_trained_together_equal_runs_trained_alone(folders, tmp_path, monkeypatch, device):
    monkeypatch.setenv("ZACHVIT_CUDA_GRAPHS", "1")
    suite = tmp_path / "suite.toml"
    suite.write_text(
        "seeds = [1, 2]\nsettings = {epochs = 4, image_size = 32, batch_size = 8}\n"
        'runs = [{model = "zachvit_plus"}, {model = "zachvit", recipe = "paper-medmnist"}]\ndata = {colours = ""}'
    )
    alone, together = (
        bench(suite, tmp_path / str(count), {"colours": str(folders)}, at_once=count, device=device) for count in (1, 3)
    )
    assert not together.failed and len(together.finished) == 4
    for pair in zip(alone.finished, together.finished, strict=True):
        if device == "cpu":
            assert_close(*map(weights, pair), atol=0, rtol=0)
        first, second = (json.loads((run / "run.json").read_text())["history"] for run in pair)
        assert second == [pytest.approx(entry, abs=0.01) for entry in first]


def test_an_error_in_one_turn_stops_the_others():
    numbers, stopped = iter(range(3)), []

    def work():
        if next(numbers) == 2:
            raise ValueError("third")
        try:
            while True:
                turns.give_way()
        finally:
            stopped.append(True)

    with pytest.raises(ValueError, match="third"):
        turns.in_turns(work, 3, torch.device("cpu"))
    assert len(stopped) == 2


def test_a_card_whose_driver_is_too_old_is_not_used(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert devices.find_device().type == "cpu"
    with pytest.raises(InputError, match="driver is too old"):
        devices.find_device("CUDA")


@pytest.mark.parametrize(("name", "message"), [("gpu0", "device must be"), ("cuda:99", "cuda:99 cannot be used")])
def test_a_wrong_device_gets_a_message(zachvit, folders, tmp_path, name, message):
    status, _, err = zachvit("train", folders, "--out", tmp_path / "run", "--device", name)
    assert status == 1 and message in err and not (tmp_path / "run").exists()


@gpu
@pytest.mark.parametrize("settings", KINDS)
def test_a_graph_trains_as_plain_steps_do(folders, tmp_path, monkeypatch, settings):
    replay, replays = torch.cuda.CUDAGraph.replay, []
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    monkeypatch.setenv("ZACHVIT_CUDA_GRAPHS", "1")
    captured = train(folders, tmp_path / "graph", **QUICK | settings)
    monkeypatch.setenv("ZACHVIT_CUDA_GRAPHS", "0")
    plain = train(folders, tmp_path / "plain", **QUICK | settings)
    assert len(replays) == 4 * 5 - 2 * 2  # all but two steps of the whole batch, and two of the short one
    assert captured["history"] == [pytest.approx(entry, abs=0.01) for entry in plain["history"]]
    assert captured["precision"] == ("float32" if "recipe" in settings else "bfloat16")


@gpu
def test_a_model_that_reads_values_back_trains_without_a_graph(folders, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("ZACHVIT_CUDA_GRAPHS", "1")
    kind = type(timm.create_model("test_resnet"))
    forward = kind.forward
    monkeypatch.setattr(kind, "forward", lambda model, x: forward(model, x / x.abs().max().item()))
    with caplog.at_level(logging.INFO, "zachvit_timm"):
        history = train(folders, tmp_path, model="test_resnet", **QUICK)["history"]
    assert "no CUDA graph" in caplog.text and history[-1]["train_loss"] < history[0]["train_loss"]


@gpu
def test_a_card_and_the_cpu_give_one_answer(folders, tmp_path):
    record = train(folders, tmp_path, **QUICK)
    assert record["hardware"]["gpu"]
    assert evaluate(tmp_path, folders, device="cpu")["brier"] == pytest.approx(record["test"]["brier"], abs=1e-4)
    image = folders / "test/red/0.png"
    on_cpu, on_card = (next(predict(tmp_path, [image], embeddings=True, device=name)) for name in ("cpu", "cuda"))
    np.testing.assert_allclose(on_card.embedding, on_cpu.embedding, atol=1e-3)
    assert explain(tmp_path, [image]).probabilities == pytest.approx(on_cpu.probabilities, abs=1e-4)


@gpu
@pytest.mark.parametrize("live", [True, False])
def test_pretraining_on_a_card(folders, tmp_path, live):
    record = pretrain(folders, tmp_path, "zachvit.blood", live=live, teacher_size=32, **QUICK | {"epochs": 20})
    assert record["settings"]["live"] == live and record["history"][-1]["train_loss"] < 1.8
