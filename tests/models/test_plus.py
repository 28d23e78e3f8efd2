import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

from zachvit_timm.models.traits import traits_of


@pytest.mark.parametrize("name", ["zachvit_plus", "hzachvit_plus_poincare"])
def test_the_order_of_tokens_is_ignored_and_that_of_pixels_is_not(name):
    torch.manual_seed(0)
    # In training mode, since new batch-norm statistics would let the stem's output fade to nothing.
    model, x, order = timm.create_model(name).train(), torch.rand(4, 3, 64, 64), torch.randperm(16)
    tokens, logits = model.patch_embed(x), model(x)
    assert_close(model.blocks(tokens[:, order]), model.blocks(tokens)[:, order], atol=1e-4, rtol=0)
    assert_close(model.forward_head(model.blocks(tokens[:, order])), logits, atol=1e-4, rtol=0)
    halves_swapped = x.roll(32, 3)  # the same 16 px patches, which zachvit could not tell apart
    assert (model(halves_swapped) - logits).abs().max() > 1e-2
    assert not traits_of(name).order_free


@pytest.mark.parametrize("name", ["zachvit_plus.in1k", "hzachvit_plus_klein.in1k"])
def test_the_stem_starts_from_mobilenet(name, tmp_path):
    stock = timm.create_model("mobilenetv3_small_100")
    save_file(stock.state_dict(), tmp_path / "w.safetensors")
    overlay = {"file": str(tmp_path / "w.safetensors")}
    model = timm.create_model(name, pretrained=True, in_chans=1, num_classes=4, pretrained_cfg_overlay=overlay)
    assert_close(model.patch_embed.early[0].weight, stock.conv_stem.weight.sum(1, keepdim=True))
    assert_close(model.patch_embed.late[1].state_dict(), stock.blocks[3].state_dict())
