"""The CPU kernels against the plain formulas, which float64 input selects."""

import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from zachvit_timm.models import ops
from zachvit_timm.models.cpu import compiling, functions

pytestmark = pytest.mark.skipif(not ops._X86, reason="the tuned path is for x86 processors")


def with_gradients(function, *inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    out = function(*inputs)
    slope = torch.linspace(-1, 1, out.numel()).view(out.shape).sin().to(out.dtype)
    return [x.float() for x in (out, *torch.autograd.grad(out, inputs, slope))]


@given(
    st.integers(1, 3),
    st.integers(1, 70),
    st.integers(1, 4),
    st.sampled_from([8, 16, 24, 64]),
    st.sampled_from([0, 0.1, 0.6]),
)
def test_attention_and_its_gradient_with_the_same_mask(batch, tokens, heads, size, rate):
    torch.manual_seed(tokens)
    qkv = 2 * torch.randn(batch, tokens, 3 * heads * size)
    factors = functions._dropout_factors((batch, tokens, heads, size), rate, 7).double()

    def formula(qkv):
        q, k, v = qkv.unflatten(2, (3, heads, size)).permute(2, 0, 3, 1, 4)
        return (((q @ k.mT / size**0.5).softmax(-1) * factors) @ v).transpose(1, 2).flatten(2)

    tuned = with_gradients(lambda x: functions._Attention.apply(x, heads, float(rate), 7), qkv)
    assert_close(tuned, with_gradients(formula, qkv.double()), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("slow_blas", [False, True])
@given(st.integers(1, 400), st.sampled_from([48, 100, 128]), st.sampled_from([3, 64, 192]), st.booleans())
def test_linear_and_its_gradients(slow_blas, rows, inputs, outputs, bias):
    torch.manual_seed(rows)
    tensors = [
        torch.randn(rows, 2, inputs).transpose(0, 1),
        torch.randn(outputs, inputs),
        torch.randn(outputs),
    ][: 2 + bias]
    with mock.patch.object(functions, "_SLOW_BLAS", slow_blas):
        tuned = with_gradients(lambda x, w, b=None: functions.linear(x, w, b), *tensors)
    assert_close(
        tuned,
        with_gradients(torch.nn.functional.linear, *(x.double() for x in tensors)),
        atol=1e-3,
        rtol=1e-4,
    )


@pytest.mark.parametrize("rate", [0.1, 0.5])
@pytest.mark.parametrize("where", ["attention", "activations"])
def test_dropout_masks_are_unbiased_and_independent(rate, where):
    def draw():
        if where == "attention":
            return functions._dropout_factors((4, 197, 8, 16), rate, functions._seed())
        return ops.dropout(torch.ones(3, 11, 197, 193), rate)

    torch.manual_seed(0)
    first, second = draw(), draw()
    assert first[first > 0].aminmax() == pytest.approx((1 / (1 - rate),) * 2, rel=1e-5)
    limit = 5 / first.numel() ** 0.5
    assert (first == 0).float().mean().item() == pytest.approx(rate, abs=limit)
    for other in (second, *(first.roll(1, axis) for axis in range(4)), first.roll(16, 2)):
        assert abs(torch.corrcoef(torch.stack([first.flatten(), other.flatten()]).double())[0, 1]) < limit


def test_dropout_gradient_has_the_same_mask():
    x = torch.ones(5003, requires_grad=True)
    out = ops.dropout(x, 0.3)
    out.sum().backward()
    assert torch.equal(x.grad, out)


def test_nan_passes_through_to_its_own_image_only():
    model, x = timm.create_model("hzachvit_poincare").eval(), torch.rand(3, 3, 80, 80)
    x[1, 0, 0, 0] = torch.nan
    with torch.no_grad():
        assert model(x).isnan().all(1).tolist() == model(x).isnan().any(1).tolist() == [False, True, False]
    assert [bool(g.isnan().any()) for g in with_gradients(model, x)[1]] == [False, True, False]


def test_extreme_scores_stay_finite():
    torch.manual_seed(0)
    qkv = 100 * torch.randn(1, 37, 48)
    assert_close(ops.attention(qkv, 2, 0.0), ops.attention(qkv.double(), 2, 0.0).float(), atol=0.5, rtol=0)


def test_the_model_takes_the_tuned_path_and_follows_the_seed():
    model, x = timm.create_model("zachvit"), torch.rand(2, 3, 224, 224)
    assert "_Attention" in ops.attention(torch.rand(1, 4, 24, requires_grad=True), 1, 0.0).grad_fn.name()
    outputs = [(torch.manual_seed(seed), model(x))[1] for seed in (1, 1, 2)]
    assert torch.equal(outputs[0], outputs[1]) and not torch.equal(outputs[0], outputs[2])


def test_second_derivatives_and_function_transforms():
    torch.manual_seed(0)
    model, x = timm.create_model("zachvit", num_classes=2).eval(), torch.rand(2, 3, 96, 96)

    def derivatives(x):
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        curvature = torch.autograd.grad(slope.square().sum(), x)[0]
        return [y.float() for y in (curvature, torch.autograd.functional.jacobian(model, x, vectorize=True))]

    tuned, mapped = derivatives(x), torch.vmap(model)(x[:, None])[:, 0]
    assert_close(mapped, model(x), atol=1e-5, rtol=1e-4)
    model.double()
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        assert_close(tuned, derivatives(x.double()), atol=1e-4, rtol=1e-3)


def test_calls_from_several_python_threads():
    model, x = timm.create_model("zachvit").eval(), torch.rand(8, 1, 3, 96, 96)
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(model, x)), [model(one) for one in x])


def test_thread_counts_forked_workers_and_no_writable_cache():
    code = """
import numba.core.caching, torch
from zachvit_timm.models import ops
numba.core.caching.CacheImpl._locator_classes = []  # as when no folder is writable
x, outputs = torch.rand(3, 5000), []
for threads in (2, 1, 3):
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    outputs.append(ops.dropout(x, 0.5))
    assert torch.get_num_threads() == threads and torch.equal(outputs[0], outputs[-1])
loader = torch.utils.data.DataLoader(
    x, None, num_workers=2, collate_fn=lambda row: ops.dropout(row, 0.5), multiprocessing_context="fork"
)
print(len(list(loader)))
"""
    environment = os.environ | {"OMP_NUM_THREADS": "4", "NUMBA_NUM_THREADS": "4"}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=environment, timeout=200)
    assert done.stdout.strip() == "3", done.stderr


def test_a_full_disk_does_not_stop_a_kernel():
    full = OSError(errno.ENOSPC, "No space left on device")
    with mock.patch("numba.core.caching.IndexDataCacheFile.save", side_effect=full) as save:
        assert compiling.compiled()(lambda x: x + 1)(1) == 2
    assert save.called
