"""How well copies are recognised: false matches among distinct images, and misses among converted ones.

python benchmarks/copies.py NAME=DATA...

A match between two images of a set is listed with the correlation of their fine detail at full size, which the
thumbnails never saw. Distinct images have none to speak of, so a match below 0.5 is counted as a mistake.
"""

import argparse
import io

import numpy as np
from measuring import save
from PIL import Image, ImageFilter

from zachvit_timm.data.identity import copies, flattened, mark, pixel_key
from zachvit_timm.data.media.images import read_still
from zachvit_timm.data.samples import open_samples
from zachvit_timm.data.splits import make_split


def as_jpeg(image, quality):
    image.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(buffer)


CONVERSIONS = {
    "jpeg_90": lambda image: as_jpeg(image, 90),
    "jpeg_75": lambda image: as_jpeg(image, 75),
    "jpeg_50": lambda image: as_jpeg(image, 50),
    "half_size": lambda image: image.resize((image.width // 2, image.height // 2), Image.Resampling.BICUBIC),
    "double_size": lambda image: image.resize((image.width * 2, image.height * 2), Image.Resampling.BICUBIC),
}


def images(samples, rows):
    rows = np.unique(rows)
    return {
        row: read_still(item, "").image()
        for row, item in zip(rows, samples.listing.read(samples.rows[rows]), strict=True)
    }


def detail_correlation(first, second):
    def detail(image):
        grey = image.convert("L").resize(first.size)
        return (np.float32(grey) - np.float32(grey.filter(ImageFilter.GaussianBlur(2)))).ravel()

    return float(np.corrcoef(detail(first), detail(second))[0, 1])


def measure(data):
    samples = open_samples(data)
    marks = flattened(samples.looks)[1]
    pairs = np.unique(np.sort(copies(marks, marks), 1), axis=0)
    pairs = pairs[samples.keys[pairs[:, 0]] != samples.keys[pairs[:, 1]]]
    shown = images(samples, pairs.ravel())
    correlations = sorted(detail_correlation(shown[a], shown[b]) for a, b in pairs)
    probe, found = images(samples, np.random.default_rng(0).permutation(len(samples))[:200]), {}
    for name, convert in CONVERSIONS.items():
        converted = [mark(pixel_key(np.asarray(image)), image) for image in map(convert, probe.values())]
        at, known = copies(converted, marks).T
        found[name] = len(set(at[samples.groups[known] == samples.groups[np.array(list(probe))[at]]])) / len(probe)
    return {
        "images": len(samples),
        "identical": len(samples) - len(set(samples.keys)),
        "near_pairs": len(pairs),
        "mistaken_pairs": sum(value < 0.5 for value in correlations),
        "lowest_correlations": correlations[:5],
        "repeats_across_splits": make_split(samples, 0).repeats,
        "found": found,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", metavar="NAME=DATA", nargs="+")
    save("copies", {name: measure(data) for name, data in (text.split("=", 1) for text in parser.parse_args().sets)})
