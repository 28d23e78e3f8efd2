"""Write a data set on which recipes can be compared without touching its test split.

python benchmarks/tuning_sets.py DATA OUT

Validation stays as it is. Of the training split, whole groups go to `train` until each class has enough for
50 shots, and up to 150 images of each class from the rest become `test`.
"""

import argparse
import collections
from pathlib import Path

import numpy as np

from zachvit_timm.data.media.images import read_still
from zachvit_timm.data.samples import open_samples
from zachvit_timm.data.splits import make_split
from zachvit_timm.data.survey import named_items

ROOM = {"train": 70, "test": 150}


def parts(samples):
    split, counts = make_split(samples, 0), collections.Counter()
    chosen = dict.fromkeys(split.validation.tolist(), "val")
    for group in np.random.default_rng(0).permutation(np.unique(samples.groups[split.train])):
        rows = split.train[samples.groups[split.train] == group]
        label = samples.labels[rows[0]]
        if part := next((part for part, room in ROOM.items() if counts[part, label] < room), None):
            counts[part, label] += len(rows)
            chosen |= dict.fromkeys(rows.tolist(), part)
    return dict(sorted(chosen.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    samples = open_samples(options.data)
    chosen = parts(samples)
    items = named_items(samples.listing, samples.rows[list(chosen)])
    for (row, part), item in zip(chosen.items(), items, strict=True):
        (folder := options.out / part / samples.classes[samples.labels[row]]).mkdir(parents=True, exist_ok=True)
        read_still(*item).image().save(folder / f"{row}.png", compress_level=1)
