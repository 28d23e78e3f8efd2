"""Peak memory of a 50-shot run on a generated file with PathMNIST-224's shapes: 13.5 GB of training pixels."""

import tempfile
import zipfile
from pathlib import Path

import numpy as np
from measuring import command, save

COUNTS = {"train": 89_996, "val": 10_004, "test": 7_180}


def generate(path):
    """Deflated, as the real file is, so that no row can be reached without unpacking those before it."""
    rng = np.random.default_rng(0)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for split, count in COUNTS.items():
            labels = np.arange(count, dtype=np.int64)[:, None] % 9
            with archive.open(f"{split}_labels.npy", "w") as member:
                np.lib.format.write_array(member, labels)
            with archive.open(f"{split}_images.npy", "w", force_zip64=True) as member:
                header = {"descr": "|u1", "fortran_order": False, "shape": (count, 224, 224, 3)}
                np.lib.format.write_array_header_1_0(member, header)
                for label in labels.ravel().tolist():  # a mosaic, so that no image is a copy of another
                    cells = rng.integers(20 * label, 20 * label + 80, (8, 8), np.uint8)
                    member.write(cells.repeat(28 * 3, 1).repeat(28, 0).tobytes())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        generate(path := Path(scratch) / "pathmnist_224.npz")
        measured = command("train", path, "--out", path.with_name("run"), "--shots=50", "--epochs=1")
        save("large_npz", {"peak_mb": measured["peak_mb"]})
