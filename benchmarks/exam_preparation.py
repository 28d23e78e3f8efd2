"""Time, output size and memory of preparing exams, on generated clips and optionally on a manifest of videos."""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import pydicom
import torch
from measuring import best_in_turns, command, save, seconds
from PIL import Image

from zachvit_timm.data import SSDA, load_exams, prepare
from zachvit_timm.data.lung.manifest import read_manifest
from zachvit_timm.data.lung.simulate import simulate_clip, write_video


def frames(count, size, seed):
    clip = simulate_clip(True, "", np.random.default_rng(seed))
    return np.resize(np.stack([Image.fromarray(frame).resize(size) for frame in clip]), (count, *size[::-1]))


def write_manifest(path, patients, clips):
    rows = [f"{patient},{view},{clip.name},x" for patient in range(patients) for view, clip in enumerate(clips)]
    path.write_text("\n".join(["patient,view,path,label", *rows]))
    return path


def one_patient(folder, colour, **layout):
    """Four 90-frame 640x480 DICOMs in regime 0_2."""
    clips = [folder / f"{view}.dcm" for view in range(4)]
    for view, path in enumerate(clips):
        data, pixels = pydicom.Dataset(), frames(90, (640, 480), view)
        data.SOPClassUID, data.SOPInstanceUID = (
            pydicom.uid.UltrasoundMultiFrameImageStorage,
            pydicom.uid.generate_uid(),
        )
        data.set_pixel_data(*((np.stack([pixels] * 3, -1), "RGB") if colour else (pixels, "MONOCHROME2")), 8)
        data.save_as(path, enforce_file_format=True)
    manifest, out, times = write_manifest(folder / "one.csv", 1, clips), folder / "one", []
    for _ in range(4):
        start = time.process_time()
        times.append(
            (
                seconds(lambda: prepare(manifest, out, "0_2", overwrite=True, **layout)),
                time.process_time() - start,
            )
        )
    wall, cpu = min(times)
    return {
        "rgb": colour,
        **layout,
        "seconds": wall,
        "cpu_seconds": cpu,
        "mb": sum(p.stat().st_size for p in out.iterdir()) / 1e6,
    }


def memory(folder):
    clips = [folder / f"{view}.mp4" for view in range(4)]
    for view, path in enumerate(clips):
        write_video(path, frames(30, (256, 192), view))
    write_video(folder / "long.mp4", frames(10_000, (640, 480), 0))
    cases = {
        "10 exams": (10, clips),
        "1,000 exams": (1000, clips),
        "10,000 frames": (1, [folder / "long.mp4"]),
    }
    options = "--out", folder / "m", "--ssda=0_2", "--overwrite"
    return {name: command("prepare", write_manifest(folder / "m.csv", *case), *options) for name, case in cases.items()}


def mapped(manifest):
    exams = load_exams(manifest)
    exams.map(SSDA("0_2"), batched=True, remove_columns=exams.column_names)


def against_decoding(manifest, folder, rounds):
    def decode(path):
        with av.open(path) as container:
            container.streams.video[0].codec_context.thread_count = 1
            for _ in container.decode(video=0):
                pass

    paths = [path for exam in read_manifest(manifest) for path in exam.paths]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        jobs = {
            "decode": lambda: list(pool.map(decode, paths)),
            "prepare": lambda: prepare(manifest, folder / "real", overwrite=True),
            "prepare_0_2": lambda: prepare(manifest, folder / "real", "0_2", overwrite=True),
            "prepare_0_2_strides": lambda: prepare(manifest, folder / "real", "0_2", overwrite=True, layout="strides"),
            "map_0_2": lambda: mapped(manifest),
        }
        best = best_in_turns(jobs, rounds)
    return {"clips": len(paths), "seconds": best, "ratios": {name: best[name] / best["decode"] for name in best}}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", nargs="?", type=Path)
    parser.add_argument("--memory", action="store_true", help="measure peak memory instead of time")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, paper = Path(scratch), {"layout": "strides", "roi": "paper", "floor": 93}
        if options.memory:
            save("exam_memory", memory(folder))
        else:
            videos = options.manifest and against_decoding(options.manifest, folder, options.rounds)
            patient = [one_patient(folder, colour, **layout) for colour in (False, True) for layout in ({}, paper)]
            save("exam_preparation", {"videos": videos, "one_patient": patient})
