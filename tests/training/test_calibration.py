import pytest
import torch

from zachvit_timm.training.calibration import fit_temperature


def test_the_temperature_undoes_overconfidence():
    torch.manual_seed(0)
    logits = 2 * torch.randn(5000, 4)
    assert fit_temperature(2.5 * logits, torch.multinomial(logits.softmax(1), 1)[:, 0]) == pytest.approx(2.5, rel=0.08)
