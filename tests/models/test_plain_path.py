"""When the kernels are left alone, and that results do not depend on them."""

import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import timm
import torch
from torch.testing import assert_close

from zachvit_timm.errors import InputError
from zachvit_timm.models import ops
from zachvit_timm.models.cpu import loading, machine

pytestmark = pytest.mark.skipif(not machine.X86, reason="the tuned path is for x86 processors")


def results(name, training=True):
    """Logits and gradients, then logits in inference."""
    torch.manual_seed(0)
    model, x = timm.create_model(name, dynamic_img_size=True).train(training), torch.rand(6, 3, 160, 144)
    out = model(x)
    gradients = torch.autograd.grad(out.square().mean(), list(model.parameters()))
    with torch.no_grad():
        return out, gradients, model.eval()(x)


@pytest.fixture
def fresh(monkeypatch, tmp_path):
    """The state of a new process with an empty cache. Loading the kernels gives the mock that is returned."""
    monkeypatch.setenv("ZACHVIT_KERNELS", "auto")
    for name, value in {"_loaded": None, "_so_far": loading._Work(), "folder": lambda: tmp_path}.items():
        monkeypatch.setattr(loading, name, value)
    for name in ("_setting", "_compiled_before"):
        monkeypatch.setattr(loading, name, getattr(loading, name).__wrapped__)
    monkeypatch.setattr(loading, "_load", load := mock.Mock())
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    return load.return_value


@pytest.mark.parametrize("name", ["hzachvit_poincare", "zachbase_transmil", "zachbase_minimal_vit"])
def test_without_numba_a_seed_gives_the_same_results(name, monkeypatch):
    tuned = results(name)
    monkeypatch.setitem(sys.modules, "numba", None)
    monkeypatch.setattr(loading, "_loaded", None)
    monkeypatch.setattr(loading, "_load", loading._load.__wrapped__)
    assert_close(results(name), tuned, atol=1e-4, rtol=1e-3)
    assert loading._loaded is None


@pytest.mark.parametrize("private", ["_has_storage", "_len_torch_dispatch_stack"])
def test_without_a_private_name_of_pytorch_the_results_are_the_same(private, monkeypatch):
    tuned = results("zachvit", training=False)
    monkeypatch.delattr(torch._C, private)
    assert not ops._tuned(torch.ones(1))
    assert_close(results("zachvit", training=False), tuned, atol=1e-4, rtol=1e-3)


def test_short_work_neither_imports_numba_nor_writes_a_cache(tmp_path):
    code = """
import sys, timm, torch, zachvit_timm
model, x = timm.create_model("hzachvit_klein"), torch.rand(4, 3, 224, 224)
model(x).sum().backward()
torch.no_grad()(model.eval())(x)
print("numba" in sys.modules)
"""
    environment = os.environ | {"ZACHVIT_KERNELS": "auto", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == "False"
    assert not list(tmp_path.iterdir())


def test_work_of_unknown_length_compiles_once_it_has_lost_twice_the_cost(fresh):
    assert [loading.kernels(0.9 * loading.COMPILE_SECONDS, True) for _ in range(3)] == [None, None, fresh]


def test_work_of_known_length_compiles_at_once_or_not_at_all(fresh):
    for times in range(99, 0, -1):
        with loading.repeated(times):
            assert loading.kernels(loading.COMPILE_SECONDS / 100, True) is None
    with loading.repeated(101):
        assert loading.kernels(loading.COMPILE_SECONDS / 100, True) is fresh


@pytest.mark.parametrize(("saving", "training", "loads"), [(0.01, False, False), (2, False, True), (0, True, True)])
def test_compiled_kernels_are_loaded_for_training_and_long_inference(fresh, saving, training, loads):
    Path(loading.folder(), "ready").touch()
    assert loading.kernels(saving, training) is (fresh if loads else None)


def test_the_setting(fresh, monkeypatch):
    monkeypatch.setenv("ZACHVIT_KERNELS", "off")
    with pytest.raises(InputError, match="auto, always or never"):
        loading.kernels(0, False)
    monkeypatch.setenv("ZACHVIT_KERNELS", "never")
    assert loading.kernels(1000, True) is None


def test_loading_marks_the_cache_as_ready():
    assert loading.kernels(0, False) and (loading.folder() / "ready").exists()
