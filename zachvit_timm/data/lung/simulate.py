"""Simulated lung-ultrasound clips for the demo: A-lines or B-lines in a speckled sector. They are cartoons."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ...extras import require
from ...storage import save_csv

CLASSES = ("simulated A-lines", "simulated B-lines")
_HEIGHT, _WIDTH = 192, 256


def simulate_clip(b_lines: bool, name: str, rng: np.random.Generator) -> np.ndarray:
    """A-lines repeat the pleural line at equal depths; B-lines are rays that sway with the breath."""
    y, x = np.mgrid[:_HEIGHT, :_WIDTH].astype(np.float32)
    depth, angle = np.hypot(x - _WIDTH / 2, y + 20) - 45, np.arctan2(x - _WIDTH / 2, y + 20)
    sector = (np.abs(angle) < 0.6) & (depth > 0) & (depth < 160)
    pleura, gain = rng.uniform(25, 40), rng.uniform(150, 230)
    rays, phase = rng.uniform(-0.4, 0.4, rng.integers(2, 5)), rng.uniform(0, 2 * np.pi)
    label = Image.new("L", (_WIDTH, _HEIGHT))
    ImageDraw.Draw(label).text((4, 2), f"SIMULATED  {name}", fill=255)

    def line(distance: np.ndarray, width: float) -> np.ndarray:
        return 1 / (1 + np.square(distance / width))

    tissue = np.where(depth < pleura, 0.35, 0.12) + line(depth - pleura, 2)
    for echo in range(2, 6):
        tissue += (0.1 if b_lines else 0.9) * 0.8**echo * line(depth - echo * pleura, 2.5)
    frames = []
    for at in range(rng.integers(16, 32)):
        sway = 0.05 * np.sin(phase + at / 4)
        shine = sum(0.55 * line(angle - ray - sway, 0.03) for ray in rays) * (depth > pleura) if b_lines else 0
        frame = (tissue + shine) * sector * gain * rng.uniform(0.6, 1.4, x.shape)
        frames.append(np.maximum(frame.clip(0, 255).astype(np.uint8), np.asarray(label)))
    return np.stack(frames)


def write_video(path: Path, frames: np.ndarray) -> None:
    av = require("av", "writing video")
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=15)
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:]
        stream.codec_context.bit_rate = 2_000_000
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
        container.mux(stream.encode())


def simulate_cohort(manifest: Path, labels: list[int], seed: int, labelled: bool = True) -> None:
    """Write a manifest, and beside it the clips of one patient for each label: two to four views each."""
    rng, rows = np.random.default_rng(seed), [["patient", "view", "path", "label"]]
    (manifest.parent / "clips").mkdir(exist_ok=True)
    for number, label in enumerate(labels, 1):
        patient = f"sim{seed}-{number:03}"
        for view in range(1, rng.integers(2, 5) + 1):
            path = f"clips/{patient}_{view}.tif"
            first, *rest = map(Image.fromarray, simulate_clip(bool(label), patient, rng))
            # Pages of a TIFF, so that the demo needs no video library.
            first.save(manifest.parent / path, save_all=True, append_images=rest, compression="jpeg")
            rows.append([patient, str(view), path, CLASSES[label]])
    save_csv(manifest, rows if labelled else [row[:3] for row in rows])
