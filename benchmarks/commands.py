"""Commands against the bare work in them: `train` against plain steps, `predict` against decoding plus model."""

import argparse
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import timm
import torch
from measuring import command, save, seconds
from PIL import Image

from zachvit_timm.bench.efficiency import inference_step, training_step
from zachvit_timm.data.media.images import read_still
from zachvit_timm.data.opening import open_source
from zachvit_timm.engine import predict


def training(data, folder):
    step = training_step(timm.create_model("zachvit"), torch.rand(16, 3, 224, 224))
    step()
    bare, rates = [], []
    for _ in range(2):
        bare.append(16 * 100 / seconds(lambda: [step() for _ in range(100)]))
        whole = command("train", data, "--out", folder, "--overwrite", "--shots=50", "--recipe=paper-medmnist")
        timing = json.loads((folder / "run.json").read_text())["timing"]
        rates.append(timing["images_per_second"])
    fixed = whole["seconds"] - timing["train_seconds"]
    return {"bare": max(bare), "command": max(rates), "share": max(rates) / max(bare), "fixed_seconds": fixed}


def prediction(data, run, folder, count, size):
    folder.mkdir()
    source = open_source(data)
    for at, item in enumerate(source.read(np.arange(count))):
        read_still(item, at).image().resize((size, size)).save(folder / f"{at}.jpg", quality=90)
    files = sorted(folder.iterdir())

    def decode(share):
        for path in share:
            np.asarray(Image.open(path).convert("RGB").resize((224, 224), Image.Resampling.BILINEAR))

    threads, step = (
        torch.get_num_threads(),
        inference_step(timm.create_model("zachvit").eval(), torch.rand(16, 3, 224, 224)),
    )
    with ThreadPoolExecutor(threads) as pool:
        jobs = {
            "decode": lambda: list(pool.map(decode, [files[at::threads] for at in range(threads)])),
            "model": lambda: [step() for _ in range(count // 16)],
            "python": lambda: list(predict(run, folder)),
            "command": lambda: command("predict", run, folder),
            "command_one_file": lambda: command("predict", run, files[0]),
        }
        rounds = [{name: seconds(job) for name, job in jobs.items()} for _ in range(3)]
    best = {name: min(times[name] for times in rounds) for name in jobs}
    floor = best["decode"] + best["model"]
    ratios = {
        "python_ratio": best["python"] / floor,
        "command_ratio": (best["command"] - best["command_one_file"]) / floor,
    }
    return {"files": count, "size": size, **best, **ratios}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a data set with 4,000 images or more")
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch) / "run"
        results = {"train": training(data, run)}
        results["predict"] = [
            prediction(data, run, run.with_name(str(size)), count, size) for count, size in ((4000, 200), (800, 1024))
        ]
    save("commands", results)
