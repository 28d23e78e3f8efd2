import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close


@pytest.mark.parametrize(
    ("name", "classes", "count"),
    [
        ("zachvit", 8, 248_712),
        ("zachvit", 1, 248_257),
        ("hzachvit_klein", 8, 248_705),
        ("hzachvit_spherical", 1, 248_321),
    ],
)
def test_parameter_count(name, classes, count):
    assert sum(p.numel() for p in timm.create_model(name, num_classes=classes).parameters()) == count


def test_matches_the_authors_model(real_data):
    keras = {name: torch.from_numpy(value) for name, value in np.load(real_data / "keras/zachvit_binary.npz").items()}
    weights = {"patch_embed.proj.weight": keras["dense/kernel"].view(16, 16, 3, 128).permute(3, 2, 0, 1)}
    weights["patch_embed.proj.bias"] = keras["dense/bias"]
    dense = ["blocks.0.mlp.0", "blocks.1.mlp.0", "blocks.1.skip", "head.neck.0.0", "head.neck.1.0", "head.fc"]
    for at, name in enumerate(dense, 1):
        weights |= {
            f"{name}.weight": keras[f"dense_{at}/kernel"].T,
            f"{name}.bias": keras[f"dense_{at}/bias"],
        }
    for at, suffix in enumerate(("", "_1", "_2", "_3")):
        name, norm = f"blocks.{at // 2}.{'norm' if at % 2 else 'attn.norm'}", f"layer_normalization{suffix}"
        weights |= {f"{name}.weight": keras[f"{norm}/gamma"], f"{name}.bias": keras[f"{norm}/beta"]}
    for at, layer in enumerate(("multi_head_attention", "multi_head_attention_1")):
        name, parts = f"blocks.{at}.attn", [f"{layer}/{part}" for part in ("query", "key", "value")]
        weights[f"{name}.qkv.weight"] = torch.cat([keras[f"{part}/kernel"].flatten(1).T for part in parts])
        weights[f"{name}.qkv.bias"] = torch.cat([keras[f"{part}/bias"].flatten() for part in parts])
        weights[f"{name}.proj.weight"] = keras[f"{layer}/attention_output/kernel"].flatten(0, 1).T
        weights[f"{name}.proj.bias"] = keras[f"{layer}/attention_output/bias"]
    model = timm.create_model("zachvit", num_classes=1).eval()
    model.load_state_dict(weights)
    x = keras["images"].permute(0, 3, 1, 2) / 255
    assert_close(model.forward_features(x).mean(1), keras["pooled"], atol=1e-4, rtol=0)
    assert_close(model(x), keras["logit"], atol=1e-4, rtol=0)


@given(
    st.sampled_from(["zachvit", "hzachvit_poincare", "zachbase_abmil"]),
    st.integers(1, 7),
    st.integers(1, 7),
    st.integers(0, 99),
)
def test_patch_order_does_not_matter(name, rows, columns, seed):
    torch.manual_seed(seed)
    model, patches = timm.create_model(name).eval(), torch.rand(2, 3, rows * columns, 16, 16)

    def image(patches):
        return patches.unflatten(2, (rows, columns)).transpose(3, 4).reshape(2, 3, 16 * rows, 16 * columns)

    assert_close(model(image(patches[:, :, torch.randperm(rows * columns)])), model(image(patches)), atol=2e-5, rtol=0)


def test_q_k_and_v_each_start_glorot_uniform():
    qkv = timm.create_model("zachvit").blocks[1].attn.qkv
    assert qkv.weight.abs().max().item() == pytest.approx((6 / (128 + 64)) ** 0.5, rel=0.01)
    assert not qkv.bias.any()


def test_one_logit_is_the_difference_of_two_prototypes():
    two, one = (timm.create_model("hzachvit_klein", num_classes=classes).eval() for classes in (2, 1))
    one.load_state_dict(two.state_dict())
    x = torch.rand(3, 3, 32, 32)
    assert_close(one(x), two(x).diff())


def test_bad_arguments_say_what_to_do():
    with pytest.raises(ValueError, match="above 0"):
        timm.create_model("hzachvit_klein", curvature=-1)
