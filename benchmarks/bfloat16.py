"""What bfloat16 on a processor does to the released models' answers, and to training."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import torch
from measuring import save

from zachvit_timm.data.names import canonical
from zachvit_timm.data.opening import list_rows
from zachvit_timm.data.pixels import model_pixels
from zachvit_timm.engine import load_model, train
from zachvit_timm.inference.forward import logits, probabilities
from zachvit_timm.scoring.predictions import decide


def answers(name, data):
    """On the test images, against float32."""
    trained, listing = load_model(name), list_rows(data)
    rows = np.flatnonzero([split == "test" for split in listing.cells["split"]])
    pixels = torch.from_numpy(np.stack([model_pixels(item, name, trained.preprocess) for item in listing.read(rows)]))
    classes = list(map(canonical, trained.classes))
    truth = np.array([classes.index(canonical(listing.cells["label"][row])) for row in rows])
    scores = []
    for half in (False, True):
        with torch.autocast("cpu", torch.bfloat16, half):
            scores.append(torch.cat([logits(trained, batch) for batch in pixels.split(16)]))
    chances = list(map(probabilities, scores))
    calls = [decide(each, trained.positive, trained.threshold) for each in chances]
    return {
        "model": name,
        "images": len(rows),
        "largest_logit_change": float((scores[0] - scores[1]).abs().max()),
        "largest_probability_change": float(abs(chances[0] - chances[1]).max()),
        "changed_labels": int((calls[0] != calls[1]).sum()),
        "accuracy": {"float32": (calls[0] == truth).mean(), "bfloat16": (calls[1] == truth).mean()},
    }


def training(data, seed, half):
    with tempfile.TemporaryDirectory() as scratch:
        (recipe := Path(scratch, "recipe.toml")).write_text(f'base = "default"\ncpu_bfloat16 = {str(half).lower()}\n')
        settings = {"model": "zachvit", "pretrained": False, "recipe": str(recipe), "shots": 50, "seed": seed}
        record = train(data, Path(scratch, "run"), **settings)
    scores = {name: record["test"][name] for name in ("roc_auc", "macro_f1")}
    return {"seed": seed, "precision": record["precision"], "seconds": record["timing"]["train_seconds"], **scores}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blood", help="the data of zachvit.blood")
    parser.add_argument("breast", help="the data of zachvit.breast, which is also trained on")
    parser.add_argument("--seeds", type=int, nargs="*", default=[3, 5, 7])
    options = parser.parse_args()
    os.environ["ZACHVIT_KERNELS"] = "always"
    results = {"answers": [answers(f"zachvit.{name}", getattr(options, name)) for name in ("blood", "breast")]}
    results["training"] = [training(options.breast, seed, half) for seed in options.seeds for half in (False, True)]
    save("bfloat16", results)
