"""Whole commands: their start-up, and each feature from Python and from the command on small and large inputs."""

import argparse
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import timm
import torch
from measuring import best_in_turns, command, python, save, seconds
from PIL import Image

from zachvit_timm.bench.efficiency import inference_step
from zachvit_timm.data.media.images import read_still
from zachvit_timm.data.opening import list_rows
from zachvit_timm.engine import evaluate, load_model, predict, pretrain, train
from zachvit_timm.inference.prediction import save_embeddings
from zachvit_timm.scoring import compare
from zachvit_timm.storage import save_csv

TEACHER = "zachvit.general"  # it ships in the package


def write_study(data, folder, count):
    """`count` of the images as JPEG in class folders, and a sheet of them. Returns the files."""
    listing = list_rows(data)
    rows = np.sort(np.random.default_rng(0).permutation(len(listing.ids))[:count])
    labels = [str(listing.cells["label"][row]) for row in rows]
    files = [folder / "images" / label / f"{row}.jpg" for row, label in zip(rows, labels, strict=True)]
    for path, item in zip(files, listing.read(rows), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        read_still(item, path).image().save(path, quality=90)
    lines = [[str(path.relative_to(folder)), path.parent.name] for path in files]
    save_csv(folder / "sheet.csv", [["image", "label"], *lines])
    return files


def start_up(folder, file, rounds):
    """With the kernels compiled, with an empty cache, and with the kernels switched off."""
    one = "predict", "zachvit.blood", file
    short = "train", folder / "images", "--out", folder / "short", "--overwrite", "--model=zachvit", "--epochs=3"
    caches = {
        "": {},
        "_empty_cache": {"NUMBA_CACHE_DIR": str(folder / "empty")},
        "_plain": {"ZACHVIT_KERNELS": "never"},
    }
    command(*one, ZACHVIT_KERNELS="always")
    jobs = {"import_timm": lambda: python("-c", "import timm")}
    for name, arguments in {"predict": one, "short_training": short}.items():
        jobs |= {name + cache: lambda a=arguments, v=variables: command(*a, **v) for cache, variables in caches.items()}
    best = best_in_turns(jobs, rounds)
    assert not (folder / "empty").exists(), "something was compiled"
    compiling = command(*one, ZACHVIT_KERNELS="always", **caches["_empty_cache"])["seconds"] - best["predict"]
    return best | {"compiling": compiling, "predict_over_import": best["predict"] / best["import_timm"]}


def bare_work(run, files):
    """Seconds to decode and resize the files with Pillow, and to run the model on as many."""
    trained, threads = load_model(run), torch.get_num_threads()
    channels, *size = trained.preprocess.input_size

    def decode(share):
        for path in share:
            np.asarray(Image.open(path).convert("RGB").resize(size, Image.Resampling.BILINEAR))

    step = inference_step(timm.create_model(f"local-dir:{run}").eval(), torch.rand(16, channels, *size))
    with ThreadPoolExecutor(threads) as pool:
        decoding = seconds(lambda: list(pool.map(decode, [files[at::threads] for at in range(threads)])), 2)
    return {"decode": decoding, "model": seconds(lambda: [step() for _ in range(10)], 2) * len(files) / 160}


def features(folder, files, start):
    """`start` is the time of one prediction, which stands for a command's imports."""
    images, sheet, run, other = (folder / name for name in ("images", "sheet.csv", "run", "other"))
    scored, vectors, student = folder / "scored", folder / "vectors.npz", folder / "student"
    brief, flags = {"epochs": 1, "overwrite": True}, ("--epochs=1", "--overwrite")
    pairs = {
        "train_folders": (lambda: train(images, run, **brief), ("train", images, "--out", run, *flags)),
        "train_sheet": (lambda: train(sheet, other, **brief), ("train", sheet, "--out", other, *flags)),
        "predict": (lambda: list(predict(run, images)), ("predict", run, images)),
        "predict_embeddings": (
            lambda: save_embeddings(vectors, list(predict(run, images, embeddings=True))),
            ("predict", run, images, "--embeddings", vectors, "--overwrite"),
        ),
        "evaluate_out": (
            lambda: evaluate(run, images, out=scored, overwrite=True),
            ("evaluate", run, images, "--out", scored, "--overwrite"),
        ),
        "compare": (lambda: compare([run, other]), ("compare", run, other)),
        "pretrain": (
            lambda: pretrain(images, student, TEACHER, **brief),
            ("pretrain", images, "--teacher", TEACHER, "--out", student, *flags),
        ),
    }
    rows = {name: {"python": seconds(call), **command(*arguments)} for name, (call, arguments) in pairs.items()}
    for name, out in (("train_folders", run), ("train_sheet", other)):
        steps = json.loads((out / "run.json").read_text())["timing"]["train_seconds"]
        rows[name] |= {"steps": steps, "beyond_imports_and_steps": rows[name]["seconds"] - start - steps}
    return {"images": len(files), **bare_work(run, files), **rows}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a labelled data set")
    parser.add_argument("--images", type=int, nargs="+", default=[200, 2000], help="the sizes of the studies")
    parser.add_argument("--rounds", type=int, default=3, help="of the start-up timings")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(count)) for count in options.images]
        studies = [(folder, write_study(options.data, folder, int(folder.name))) for folder in folders]
        start = start_up(folders[0], studies[0][1][0], options.rounds)
        train(folders[0] / "images", Path(scratch, "warm"), epochs=1)  # so that Python's times leave out the imports
        save("commands", {"start_up": start, "features": [features(*study, start["predict"]) for study in studies]})
