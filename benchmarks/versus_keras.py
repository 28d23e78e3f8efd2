"""ZACH-ViT here against the authors' Keras model, in images per second.

The two sides take turns, and the best round of each is compared. The other side is idle meanwhile.
"""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

import timm
import torch
from measuring import save, seconds

from zachvit_timm.bench.efficiency import inference_step, training_step

# mode, image size, batch size, steps per round
CASES = [("train", 224, 16, 25), ("infer", 224, 16, 25), ("infer", 224, 1, 200)]
OTHER_SIZES = [("train", 64, 16, 100), ("infer", 64, 16, 200), ("infer", 64, 1, 500), ("train", 448, 16, 2)]
OTHER_SIZES += [
    ("infer", 448, 16, 3),
    ("infer", 448, 1, 40),
    ("train", 224, 4, 50),
    ("train", 224, 128, 3),
    ("infer", 224, 128, 4),
]


def our_step(name, mode, size, batch):
    model, images = timm.create_model(name).train(mode == "train"), torch.rand(batch, 3, size, size)
    step = (training_step if mode == "train" else inference_step)(model, images)
    step()
    return step


def compare(keras, rounds, mode, size, batch, steps):
    step, ours, theirs = our_step("zachvit", mode, size, batch), [], []
    for _ in range(rounds):
        print(
            json.dumps({"mode": mode, "size": size, "batch": batch, "steps": steps}),
            file=keras.stdin,
            flush=True,
        )
        theirs.append(float(keras.stdout.readline()))
        time.sleep(0.1)  # idle threads spin for a moment
        ours.append(batch * steps / seconds(lambda: [step() for _ in range(steps)]))
        time.sleep(0.1)
    row = {"mode": mode, "size": size, "batch": batch, "keras": max(theirs), "ours": max(ours)}
    return row | {
        "ratio": max(ours) / max(theirs),
        "ratio_of_medians": statistics.median(ours) / statistics.median(theirs),
    }


def head_costs(mode, size, batch, steps):
    """Each curved head's time over the linear head's: the median of step-by-step ratios."""
    names = ["zachvit", "hzachvit_poincare", "hzachvit_klein", "hzachvit_spherical"]
    models = [our_step(name, mode, size, batch) for name in names]
    times = [[seconds(step) for step in models] for _ in range(5 * steps)]
    ratios = {name: statistics.median(row[at] / row[0] for row in times) for at, name in enumerate(names) if at}
    return {"mode": mode, "batch": batch, **ratios}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the interpreter of an environment with TensorFlow 2.19")
    parser.add_argument("--reference", help="an .npz of the authors' weights and outputs, to check the Keras model")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--other-sizes", action="store_true")
    options = parser.parse_args()
    script = [options.python, Path(__file__).with_name("keras_side.py"), *filter(None, [options.reference])]
    with subprocess.Popen(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as keras:
        results = json.loads(keras.stdout.readline())
        results["cases"] = [
            compare(keras, options.rounds, *case) for case in (OTHER_SIZES if options.other_sizes else CASES)
        ]
    if not options.other_sizes:
        results["heads"] = [head_costs(*case) for case in CASES]
    save("versus_keras_other_sizes" if options.other_sizes else "versus_keras", results)
