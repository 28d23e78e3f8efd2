"""ZACH-ViT here against the authors' Keras model, in images per second.

The sides take turns, and the best round of each is compared. The others are idle meanwhile. TensorFlow runs with oneDNN
and without, and the faster counts: which that is depends on the processor and the size.
"""

import argparse
import contextlib
import functools
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from unittest import mock

import onnxruntime
import timm
import torch
from measuring import save, seconds

from zachvit_timm.artifacts.model_folder import Trained
from zachvit_timm.bench.efficiency import inference_step, training_step
from zachvit_timm.devices import has_bfloat16
from zachvit_timm.engine import export
from zachvit_timm.specs import Preprocess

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


def our_step(name, mode, size, batch, half=False, fused=False):
    model, images = timm.create_model(name).train(mode == "train"), torch.rand(batch, 3, size, size)
    if half:
        model.forward = torch.autocast("cpu", torch.bfloat16)(model.forward)
    with mock.patch("torch.optim.Adam", functools.partial(torch.optim.Adam, fused=fused or None)):
        step = (training_step if mode == "train" else inference_step)(model, images)
    step()
    return step


def exported_step(size, batch):
    """The model after `zachvit export`, in ONNX Runtime."""
    options, pixels = onnxruntime.SessionOptions(), 255 * torch.rand(batch, 3, size, size).numpy()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would slow the next side
    with tempfile.TemporaryDirectory() as scratch:
        trained = Trained(timm.create_model("zachvit").eval(), tuple("abcdefgh"), Preprocess((3, size, size)))
        export(trained, path := Path(scratch, "model.onnx"))
        return functools.partial(onnxruntime.InferenceSession(path, options).run, None, {"pixels": pixels})


def compare(keras, rounds, mode, size, batch, steps):
    """`float32` is the like-for-like row. The others change one thing on our side, and nothing on theirs."""
    variants = {"float32": {}}
    if has_bfloat16(torch.device("cpu")) and (size, batch) == (224, 16):
        variants["bfloat16"] = {"half": True}
    if mode == "train" and batch * size**2 < 16 * 224**2:  # where the optimiser's step is a large share
        variants["fused_adam"] = {"fused": True}
    ours = {name: our_step("zachvit", mode, size, batch, **options) for name, options in variants.items()}
    if mode == "infer" and batch * size**2 <= 2 * 224**2:  # where calls from Python are a large share
        ours["onnxruntime"] = exported_step(size, batch)
    request, rates = {"mode": mode, "size": size, "batch": batch}, {name: [] for name in (*keras, *ours)}
    for _ in range(rounds):
        for name, process in keras.items():
            print(json.dumps(request | {"steps": steps}), file=process.stdin, flush=True)
            rates[name].append(float(process.stdout.readline()))
            time.sleep(0.1)  # idle threads spin for a moment
        for name, step in ours.items():
            rates[name].append(batch * steps / seconds(lambda step=step: [step() for _ in range(steps)]))
        time.sleep(0.1)
    theirs = max((rates[name] for name in keras), key=max)
    return request | {
        "images_per_second": {name: max(values) for name, values in rates.items()},
        "ratio": {name: max(rates[name]) / max(theirs) for name in ours},
        "ratio_of_medians": {name: statistics.median(rates[name]) / statistics.median(theirs) for name in ours},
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
    os.environ["ZACHVIT_KERNELS"] = "always"  # both sides are timed once they have compiled
    script = [options.python, Path(__file__).with_name("keras_side.py"), *filter(None, [options.reference])]
    pipes, keras = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}, {}
    with contextlib.ExitStack() as stack:
        for name, switch in (("keras_onednn", "1"), ("keras_eigen", "0")):
            environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": switch}
            keras[name] = stack.enter_context(subprocess.Popen(script, env=environment, **pipes))
            results = json.loads(keras[name].stdout.readline())
        results["cases"] = [
            compare(keras, options.rounds, *case) for case in (OTHER_SIZES if options.other_sizes else CASES)
        ]
    if not options.other_sizes:
        results["heads"] = [head_costs(*case) for case in CASES]
    save("versus_keras_other_sizes" if options.other_sizes else "versus_keras", results)
