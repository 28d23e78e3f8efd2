"""Are explanations faithful? Remove the top-ranked patches of test images, against as many random ones."""

import argparse

import numpy as np
import torch
from measuring import save

from zachvit_timm.data.pixel_cache import PixelCache
from zachvit_timm.data.samples import open_samples
from zachvit_timm.engine import load_model
from zachvit_timm.inference.forward import logits
from zachvit_timm.inference.relevance import log_odds, relevance

SHARES = (0, 0.05, 0.1, 0.2, 0.4)


def deletion_curves(model, data, count=100):
    """The mean log-odds of the predicted class after removing each share of the patches."""
    trained, samples, curves = load_model(model), open_samples(data, only="test"), {"top": [], "random": []}
    rows = np.sort(np.random.default_rng(0).permutation(len(samples))[:count])
    decoded, generator = PixelCache()(samples, trained.preprocess, rows), torch.Generator().manual_seed(0)
    for pixels in decoded.take(rows):
        target = int(logits(trained, pixels[None]).argmax())
        ranks = relevance(trained, pixels, target).flatten().argsort(descending=True).argsort()
        for name, order in (("top", ranks), ("random", torch.randperm(len(ranks), generator=generator))):
            masks = [order >= round(share * len(order)) for share in SHARES]
            curves[name].append([log_odds(trained, pixels, kept[None], target).item() for kept in masks])
    top, random = np.array(curves["top"]), np.array(curves["random"])
    faster = float((top.sum(1) < random.sum(1)).mean())
    return {
        "model": model,
        "shares": SHARES,
        "top": top.mean(0).tolist(),
        "random": random.mean(0).tolist(),
        "top_is_faster": faster,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="+", metavar="MODEL=DATA")
    save("faithfulness", [deletion_curves(*pair.split("=")) for pair in parser.parse_args().pairs])
