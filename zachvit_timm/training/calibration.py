"""What is fitted on validation after training: a temperature, folded into the weights, and a threshold."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..artifacts.model_folder import Trained, classifiers, cpu_weights
from ..data.pixels import Pixels
from ..inference.forward import logits, row_logits
from ..models.heads import Prototypes
from ..scoring.predictions import Predictions


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The temperature from 1/4 to 4 with the least loss.

    The labels are smoothed by 2 / (n + 2), as in Platt scaling, so that a few correct answers cannot justify
    certainty.
    """
    candidates = torch.logspace(-2, 2, 129, base=2)
    losses = [F.cross_entropy(logits / t, labels, label_smoothing=2 / (len(labels) + 2)) for t in candidates]
    return float(candidates[torch.stack(losses).argmin()])


@torch.no_grad()
def calibrate(trained: Trained, pixels: Pixels, rows: np.ndarray) -> float:
    """Divide the model's logits by the fitted temperature, and return it: 1 if its head cannot be scaled."""
    before = row_logits(trained, pixels, rows)
    temperature = fit_temperature(before, torch.from_numpy(pixels.samples.labels[rows]))
    heads = torch.nn.ModuleList(classifiers(trained.model))
    original = cpu_weights(heads.state_dict())
    for head in heads:
        last = [module for module in head.modules() if list(module.parameters(recurse=False))][-1]
        if isinstance(last, Prototypes):
            scale = F.softplus(last.raw_scale) / temperature
            last.raw_scale.copy_(scale + torch.log(-torch.expm1(-scale)))  # the inverse of softplus
        else:
            for parameter in last.parameters(recurse=False):
                parameter.div_(temperature)
    after = logits(trained, pixels.take(rows[:2]))
    if torch.allclose(after, before[:2] / temperature, rtol=1e-2, atol=1e-2):
        return temperature
    heads.load_state_dict(original)
    return 1.0


def threshold_for(sensitivity: float, validation: Predictions, positive: int) -> float:
    """The highest threshold that reaches the sensitivity, moved halfway down to the next score."""
    validation = validation.by_patient()
    scores = validation.probabilities[:, positive]
    cases = np.sort(scores[validation.labels == positive])[::-1]
    lowest_found = cases[max(1, math.ceil(sensitivity * len(cases) - 1e-9)) - 1]
    return float(lowest_found + scores[scores < lowest_found].max(initial=0)) / 2
