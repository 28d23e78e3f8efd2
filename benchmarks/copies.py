"""How well copies are recognised: false matches among distinct images, and misses among converted ones.

python benchmarks/copies.py NAME=DATA...

A match between two images of a set is checked by the correlation of their fine detail at full size, which the
thumbnails never saw, at the best shift of up to eight pixels. A match is doubtful if that is no higher than in 99% of
200 random pairs of one class.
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


SHIFTS = range(-8, 9)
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
    def spectrum(image):
        grey = image.convert("L").resize(first.size)
        detail = np.float32(grey) - np.float32(grey.filter(ImageFilter.GaussianBlur(2)))
        detail -= detail.mean()
        return np.fft.rfft2(detail / max(np.linalg.norm(detail), 1e-6))

    by_shift = np.fft.irfft2(spectrum(first) * spectrum(second).conj(), first.size[::-1])
    return float(by_shift[np.ix_(SHIFTS, SHIFTS)].max())


def correlations(samples, pairs):
    shown = images(samples, np.ravel(pairs))
    return sorted(detail_correlation(shown[a], shown[b]) for a, b in pairs)


def unrelated_pairs(samples, rng):
    def partner(row):
        return rng.choice(
            np.flatnonzero((samples.labels == samples.labels[row]) & (samples.groups != samples.groups[row]))
        )

    return [(row, partner(row)) for row in rng.permutation(len(samples))[:200]]


def measure(data):
    samples = open_samples(data)
    marks = flattened(samples.looks)[1]
    pairs = np.unique(np.sort(copies(marks, marks), 1), axis=0)
    pairs = pairs[samples.keys[pairs[:, 0]] != samples.keys[pairs[:, 1]]]
    matched = correlations(samples, pairs)
    chance = float(np.quantile(correlations(samples, unrelated_pairs(samples, np.random.default_rng(1))), 0.99))
    probe, found = images(samples, np.random.default_rng(0).permutation(len(samples))[:200]), {}
    for name, convert in CONVERSIONS.items():
        converted = [mark(pixel_key(np.asarray(image)), image) for image in map(convert, probe.values())]
        at, known = copies(converted, marks).T
        found[name] = len(set(at[samples.groups[known] == samples.groups[np.array(list(probe))[at]]])) / len(probe)
    return {
        "images": len(samples),
        "identical": len(samples) - len(set(samples.keys)),
        "near_pairs": len(pairs),
        "doubtful_pairs": sum(value <= chance for value in matched),
        "lowest_correlations": matched[:5],
        "chance_correlation": chance,
        "repeats_across_splits": make_split(samples, 0).repeats,
        "found": found,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", metavar="NAME=DATA", nargs="+")
    save("copies", {name: measure(data) for name, data in (text.split("=", 1) for text in parser.parse_args().sets)})
