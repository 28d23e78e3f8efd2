"""Where the time goes in the work that misses its speed goal: each part's share, by cProfile on one thread.

python benchmarks/profiles.py DATA MANIFEST

The profiler slows Python's own calls, so their share is too high.
"""

import argparse
import cProfile
import os
import pstats
import tempfile
from pathlib import Path

import torch
from commands import write_study
from exam_preparation import mapped
from measuring import save
from versus_keras import our_step

from zachvit_timm.data import prepare
from zachvit_timm.engine import train

# Each part is some functions, with all that they call. No part calls another.
NETWORK = {
    "linear layers": ["_product", "_parameter_gradients", "<built-in method torch._C._nn.linear>"],
    "attention": ["_launch_attention"],
    "dropout": ["_drop"],
    "layer norm, forward": ["ops.py:normalise"],
    "Adam": ["adam.py:step"],
}
TRAIN = {
    "steps": ["loop.py:_epoch"],
    "reading, hashing and resizing": ["survey.py:survey"],
    "scoring": ["forward.py:row_logits"],
    "figures and report": ["run.py:_save_reports"],
    "splits": ["holdout.py:hold_out"],
}
EXAMS = {
    "decoding": ["video.py:_decoded"],
    "opening and counting": ["video.py:count"],
    "converting to grey": ["<method 'reformat' of 'av.video.reformatter.VideoReformatter' objects>"],
    "finding the sector": ["regions.py:resolve_region"],
    "shrinking frames": ["layouts.py:_resize_each"],
    "composing images": ["ssda.py:images"],
    "datasets' writer": ["arrow_writer.py:write_batch"],
}


def shares(job, parts):
    job()  # imports and compiles
    profile = cProfile.Profile()
    profile.runcall(job)
    stats = pstats.Stats(profile)
    found = dict.fromkeys(parts, 0.0)
    for (file, _, function), (*_, inside, _) in stats.stats.items():
        for part, names in parts.items():
            found[part] += inside / stats.total_tt * bool({function, f"{Path(file).name}:{function}"} & {*names})
    return {part: round(share, 2) for part, share in (found | {"other": 1 - sum(found.values())}).items() if share}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a labelled data set")
    parser.add_argument("manifest", help="of videos")
    options = parser.parse_args()
    os.environ["ZACHVIT_KERNELS"] = "always"
    torch.set_num_threads(1)
    results = {}
    for case in [("train", 224, 16), ("train", 64, 16), ("infer", 224, 16), ("infer", 224, 1), ("infer", 64, 1)]:
        step, count = our_step("zachvit", *case), 10 if case[1:] == (224, 16) else 100
        results["{} {} px, batch {}".format(*case)] = shares(lambda s=step, n=count: [s() for _ in range(n)], NETWORK)
    with tempfile.TemporaryDirectory() as scratch:
        write_study(options.data, study := Path(scratch), 2000)
        out = study / "exams"
        results |= {
            "train": shares(lambda: train(study / "images", study / "run", epochs=1, overwrite=True), TRAIN),
            "map": shares(lambda: mapped(options.manifest), EXAMS),
            "strides": shares(lambda: prepare(options.manifest, out, "0_2", True, layout="strides"), EXAMS),
        }
    save("profiles", results)
