"""The CPU kernels against the plain formulas, which float64 input selects."""

import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numba
import pytest
import timm
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from zachvit_timm.models import ops
from zachvit_timm.models.cpu import compiling, functions, machine, plain
from zachvit_timm.models.layers import patchify

pytestmark = pytest.mark.skipif(not machine.X86, reason="the tuned path is for x86 processors")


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
    factors = plain.attention_factors(batch, heads, tokens, rate, 7).double()

    def formula(qkv):
        q, k, v = qkv.unflatten(2, (3, heads, size)).permute(2, 0, 3, 1, 4)
        return (((q @ k.mT / size**0.5).softmax(-1) * factors) @ v).transpose(1, 2).flatten(2)

    tuned = with_gradients(lambda x: functions.attention(x, heads, rate, 7), qkv)
    assert_close(tuned, with_gradients(formula, qkv.double()), atol=1e-4, rtol=1e-4)


@pytest.fixture(params=[1, 3])
def threads(request):
    usual = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(usual)


def exact_in_bfloat16(*shape):
    return torch.randint(-9, 10, shape).float()


@pytest.mark.parametrize("half", [False, True][: 1 + machine.BFLOAT16])
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 32, 64), (7, 128, 384), (65, 96, 32), (331, 416, 96)])
def test_linear_and_its_gradients(threads, half, rows, inputs, outputs):
    torch.manual_seed(rows)
    x, weight, bias = (exact_in_bfloat16(*shape) for shape in ((inputs, rows), (outputs, inputs), (outputs,)))
    grad = exact_in_bfloat16(rows, outputs)
    for tensors in ([x.T, weight, bias], [x.T, weight]):
        leaves = [each.detach().requires_grad_() for each in tensors]
        outs = functions.linear(*[*leaves, None][:3], 0, half), F.linear(*leaves)
        assert_close(*([out, *torch.autograd.grad(out, leaves, grad)] for out in outs), atol=0, rtol=0)


@pytest.mark.parametrize("half", [False, True][: 1 + machine.BFLOAT16])
@pytest.mark.parametrize(("shape", "side"), [((1, 1, 16, 16), 16), ((5, 3, 80, 112), 16), ((3, 2, 96, 64), 32)])
def test_patches_are_cut_out_in_the_kernel(threads, half, shape, side):
    images, weight = exact_in_bfloat16(*shape), exact_in_bfloat16(64, shape[1], side, side).requires_grad_()
    outs = functions.linear(images, weight, None, side, half), F.linear(patchify(images, side), weight.flatten(1))
    grad = exact_in_bfloat16(*outs[0].shape)
    for again in (False, True):
        results = ([out, *torch.autograd.grad(out, weight, grad, True, again)] for out in outs)
        assert_close(*results, atol=0, rtol=0)


@pytest.mark.parametrize("width", [16, 96])
def test_layer_norm_far_from_zero(threads, width):
    x, weight, bias = 100 + torch.randn(3, 37, width), torch.randn(width), torch.randn(width)
    x[0, 0] = 0
    expected = F.layer_norm(x.double(), [width], weight.double(), bias.double(), 1e-6)
    assert_close(functions.normalise(x, weight, bias, 1e-6), expected.float(), atol=1e-3, rtol=0)


def test_wrong_shapes_get_pytorchs_errors_and_never_a_kernel():
    x, weight = torch.rand(512, 128), torch.rand(64, 128)
    for arguments in ((x, weight[:, :64], None), (x, weight, torch.rand(32)), (x, weight.double(), None)):
        with pytest.raises(RuntimeError):
            ops.linear(*arguments)
    with pytest.raises(RuntimeError), torch.no_grad():
        ops.normalise(x, weight[0, :64], weight[1, :64], 1e-6)
    with pytest.raises(RuntimeError):
        timm.create_model("zachvit")(torch.rand(2, 1, 224, 224))


def test_autocast_stays_close_to_float32():
    torch.manual_seed(0)
    model, x = timm.create_model("zachvit"), torch.rand(4, 3, 96, 96)

    def gradient(half):
        torch.manual_seed(1)
        with torch.autocast("cpu", torch.bfloat16, half):
            out = model(x)
        return torch.cat([each.flatten() for each in torch.autograd.grad(out.sum(), list(model.parameters()))])

    assert 0.98 < F.cosine_similarity(gradient(True), gradient(False), 0) < 1


def test_a_large_batch_is_split_unless_a_hook_would_see_it():
    model, x, seen = timm.create_model("zachvit").eval(), torch.rand(33, 3, 224, 224), []
    with torch.no_grad(), mock.patch("torch.get_num_threads", lambda: 1):
        assert len(ops.cache_sized(model, x, 16)) == 4
        split = model(x)
        model.blocks[0].register_forward_hook(lambda _, __, out: seen.append(len(out)))
        assert_close(split, model(x))
    assert seen == [33]


@pytest.mark.parametrize("rate", [0.1, 0.5])
@pytest.mark.parametrize("where", ["attention", "activations"])
def test_dropout_masks_are_unbiased_and_independent(rate, where):
    def draw():
        if where == "attention":
            return plain.attention_factors(4, 8, 197, rate, ops._seed())
        return ops.dropout(torch.ones(3, 11, 197, 193), rate)

    torch.manual_seed(0)
    first, second = draw(), draw()
    assert first[first > 0].aminmax() == pytest.approx((1 / (1 - rate),) * 2, rel=1e-5)
    limit = 5 / first.numel() ** 0.5
    assert (first == 0).float().mean().item() == pytest.approx(rate, abs=limit)
    for other in (second, *(first.roll(1, axis) for axis in range(4)), first.roll(16, 2)):
        assert abs(torch.corrcoef(torch.stack([first.flatten(), other.flatten()]).double())[0, 1]) < limit


def test_dropout_gradient_and_plain_path_have_the_same_mask(threads):
    x = torch.ones(70_003, requires_grad=True)
    out = functions.dropout(x, 0.3, 5)
    out.sum().backward()
    assert torch.equal(x.grad, out) and torch.equal(out, plain.dropout(x, 0.3, 5))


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


def test_thread_counts_and_forked_workers():
    code = """
import torch
from zachvit_timm.models import ops
from zachvit_timm.models.layers import patchify
x, outputs = torch.rand(3, 70_000), []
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


def test_a_full_disk_or_no_writable_folder_does_not_stop_a_kernel():
    compiled = compiling.compiled(numba.njit, "(intp,)")
    with mock.patch("numba.core.caching.CacheImpl._locator_classes", []):
        assert compiled(lambda x: x + 2)(1) == 3
    full = OSError(errno.ENOSPC, "No space left on device")
    with mock.patch("numba.core.caching.IndexDataCacheFile.save", side_effect=full) as save:
        assert compiled(lambda x: x + 1)(1) == 2
    assert save.called
