"""timm's model contract, over everything that the package registers."""

import copy
import subprocess
import sys

import pytest
import timm
import torch
from timm.layers import DropPath
from timm.models import create_feature_extractor, group_parameters
from torch.testing import assert_close

NAMES = timm.list_models(module="zachvit_zoo")
SMALL = [name for name in NAMES if "zachvit" in name or name.endswith(("minimal_vit", "base_abmil", "transmil"))]
MILLIONS = {
    "resnet50": 23.85,
    "densenet121": 7.17,
    "efficientnet_b0": 4.21,
    "convnext_tiny": 27.92,
    "swin_tiny": 28.29,
}
MILLIONS |= {"minimal_vit": 0.62, "abmil": 0.09, "cnn_abmil": 24.70, "transmil": 0.26}
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def build(name, **arguments):
    size = {"img_size": 64} if timm.get_pretrained_cfg(name).fixed_input_size else {}
    torch.manual_seed(0)
    return timm.create_model(name, **size | arguments)


def test_import_adds_models_replaces_none_and_stays_light():
    code = """
import sys, timm
before = {name: timm.model_entrypoint(name) for name in timm.list_models()}
import zachvit_timm
assert all(timm.model_entrypoint(name) is entry for name, entry in before.items())
assert not {"datasets", "transformers", "accelerate", "pydicom", "matplotlib", "numba"} & set(sys.modules)
print(*sorted(set(timm.list_models()) - set(before)))
"""
    added = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    ours = {"zachvit", "zachvit_plus"}
    ours |= {f"h{name}_{geometry}" for name in ours for geometry in ("poincare", "klein", "spherical")}
    assert set(added) == set(NAMES) == ours | {f"zachbase_{name}" for name in MILLIONS}


@pytest.mark.parametrize(("name", "millions"), MILLIONS.items())
def test_baselines_have_the_papers_size(name, millions):
    weights = timm.create_model(f"zachbase_{name}", device="meta").state_dict()
    count = sum(value.numel() for key, value in weights.items() if "num_batches" not in key)
    assert count / 1e6 == pytest.approx(millions, rel=0.02)


@pytest.mark.parametrize("name", NAMES)
def test_interface_on_the_meta_device(name):
    model = build(name, device="meta", num_classes=5, in_chans=1).eval()
    assert all(tensor.is_meta for tensor in model.state_dict().values())
    for key in ("first_conv", "classifier"):
        assert f"{model.default_cfg[key]}.weight" in model.state_dict()
    assert len(set(group_parameters(model, model.group_matcher(), reverse=True).values())) > 1
    x = torch.empty(2, 1, 64, 64, device="meta")
    assert model(x).shape == (2, 5)
    assert model.forward_head(model.forward_features(x), pre_logits=True).shape == (2, model.head_hidden_size)
    assert model.to(torch.bfloat16)(x.bfloat16()).dtype == torch.bfloat16
    for classes, width in ((0, model.head_hidden_size), (1, 1), (3, 3)):
        model.reset_classifier(classes)
        assert model(x.bfloat16()).shape == (2, width)
        assert not any(module.training for module in model.modules())
    with pytest.raises(TypeError):
        build(name, device="meta", no_such_argument=1)


@pytest.mark.parametrize("name", NAMES)
def test_gradients_intermediates_and_pruning(name):
    model, x = build(name), torch.rand(2, 3, 64, 64)
    model(x).square().sum().backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())
    final, taps = model.eval().forward_intermediates(x)
    assert_close(final, model.forward_features(x))
    assert [tap.shape[1:] for tap in taps] == [(t["num_chs"], *[64 // t["reduction"]] * 2) for t in model.feature_info]
    kept = model.prune_intermediate_layers([1], prune_norm=True)
    (tap,) = model.forward_intermediates(x, kept, intermediates_only=True)
    assert_close(tap, taps[1])
    assert len(build(name, features_only=True, device="meta")(x.to("meta"))) == len(taps)


@pytest.mark.parametrize("name", [*SMALL, "zachbase_cnn_abmil"])
def test_script_trace_fx_and_export_agree_with_eager(name):
    model, x = build(name).eval(), torch.rand(2, 3, 64, 64)
    expected = model(x)
    traced = torch.fx.symbolic_trace(model)
    assert torch.equal(traced(x), expected)
    assert create_feature_extractor(model, ["head.neck"] if len(model.head.neck) else ["pool"])(x)
    for other in (
        torch.jit.script(model),
        torch.jit.script(traced),
        torch.export.export(model, (x,)).module(),
    ):
        assert_close(other(x), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", SMALL)
def test_compiles_to_one_graph(name):
    torch.compiler.reset()
    model, x = build(name).eval(), torch.rand(2, 3, 64, 64)
    assert_close(torch.compile(model, backend="eager", fullgraph=True)(x), model(x), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", SMALL)
def test_gradient_checkpointing_repeats_the_dropout(name):
    plain, x = build(name), torch.rand(8, 3, 64, 64)
    saving = copy.deepcopy(plain)
    saving.set_grad_checkpointing()
    for model in (plain, saving):
        torch.manual_seed(1)
        model(x).sum().backward()
    assert_close([p.grad for p in saving.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.parametrize("name", NAMES)
def test_28_px_and_other_sizes(name):
    model = build(name, device="meta", img_size=28, num_classes=3).eval()
    assert model(torch.empty(2, 3, 28, 28, device="meta")).shape == (2, 3)
    model = build(name, device="meta", dynamic_img_size=True, num_classes=3).eval()
    assert model(torch.empty(2, 3, 96, 132, device="meta")).shape == (2, 3)


@pytest.mark.parametrize("name", ["zachvit", "zachbase_abmil", "zachbase_minimal_vit", "zachbase_transmil"])
def test_28_px_are_stretched_to_whole_patches(name):
    model, x = build(name, img_size=28).eval(), torch.rand(2, 3, 28, 28)
    assert_close(model(x), model(torch.nn.functional.interpolate(x, 32, mode="bilinear")))
    assert model.forward_intermediates(x, 1, intermediates_only=True)[0].shape[2:] == (2, 2)


def test_positions_follow_the_grid():
    fixed, dynamic = (build("zachbase_minimal_vit", dynamic_img_size=flag).eval() for flag in (False, True))
    x, wide = torch.rand(1, 3, 64, 64), torch.rand(1, 3, 32, 128)  # equally many patches
    assert torch.equal(fixed(x), dynamic(x))
    assert_close(torch.jit.script(dynamic)(wide), dynamic(wide), atol=1e-4, rtol=1e-4)
    with pytest.raises(ValueError, match="dynamic_img_size=True"):
        fixed(wide)


@pytest.mark.parametrize("name", NAMES)
def test_drop_path_rate_reaches_the_last_block(name):
    if name in ("zachbase_abmil", "zachbase_densenet121"):
        with pytest.warns(UserWarning, match="no residual branches"):
            build(name, device="meta", drop_path_rate=0.3)
        return
    modules = build(name, device="meta", drop_path_rate=0.3).modules()
    assert max(module.drop_prob for module in modules if isinstance(module, DropPath)) == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("name", ["zachvit", "zachvit_plus", "zachbase_minimal_vit", "zachbase_transmil"])
def test_paths_drop_in_training_only(name):
    plain, dropping = (build(name, drop_rate=0.0, drop_path_rate=rate) for rate in (0.0, 0.5))
    x = torch.rand(8, 3, 64, 64)
    assert torch.equal(plain.eval()(x), dropping.eval()(x))
    assert not torch.allclose(plain.train()(x), dropping.train()(x))


def test_backbone_weights_load_under_a_new_head(tmp_path):
    from safetensors.torch import save_file

    stock = timm.create_model("efficientnet_b0")
    save_file(stock.state_dict(), tmp_path / "w.safetensors")
    overlay = {"file": str(tmp_path / "w.safetensors")}
    model = build(
        "zachbase_efficientnet_b0", pretrained=True, in_chans=1, num_classes=4, pretrained_cfg_overlay=overlay
    )
    assert_close(model.backbone.conv_stem.weight, stock.conv_stem.weight.sum(1, keepdim=True))
    assert_close(model.backbone.conv_head.weight, stock.conv_head.weight)
