"""Small generated data, and a loopback file server."""

import contextlib
import http.server
import threading

import numpy as np
import pydicom
from PIL import Image

COLOURS = {"blue": (70, 70, 190), "green": (70, 190, 70), "red": (190, 70, 70)}


def picture(colour, rng, size=(40, 48)):
    coarse = rng.normal(colour, 30, (4, 4, 3)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR)


def write_folders(root, splits=(("train", 12), ("val", 4), ("test", 5)), colours=COLOURS, seed=0):
    rng = np.random.default_rng(seed)
    for split, count in splits:
        for name, colour in colours.items():
            (root / split / name).mkdir(parents=True)
            for at in range(count):
                picture(colour, rng).save(root / split / name / f"{at}.png")
    return root


def write_dicom(path, pixels, photometric="MONOCHROME2", bits=8, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID, data.SOPInstanceUID = (
        pydicom.uid.UltrasoundMultiFrameImageStorage,
        pydicom.uid.generate_uid(),
    )
    data.set_pixel_data(pixels, photometric, bits)
    for name, value in tags.items():
        setattr(data, name, value)
    data.save_as(path, enforce_file_format=True)
    return path


def speckle(seed, frames=6, shape=(48, 64), level=120):
    return np.random.default_rng(seed).integers(level // 2, level, (frames, *shape), dtype=np.uint8)


def write_cohort(folder, views=(1, 2, 3, 4) * 4):
    """Abnormal patients have brighter clips."""
    lines = ["patient,view,path,label"]
    for patient, count in enumerate(views):
        abnormal = patient % 8 < 4
        for view in range(count):
            write_dicom(
                folder / f"{patient}_{view}.dcm",
                speckle([patient, view], 5 + view, level=240 if abnormal else 90),
            )
            lines.append(f"{patient:03},{view + 1},{patient}_{view}.dcm,{'abnormal' if abnormal else 'normal'}")
    (folder / "exams.csv").write_text("\n".join(lines) + "\n")
    return folder / "exams.csv"


@contextlib.contextmanager
def serving(files):
    """Serve `files`, a dict from URL path to bytes, as the Hub would."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            body = files.get(self.path.partition("?")[0])
            self.send_response(404 if body is None else 200)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header(*(("X-Error-Code", "EntryNotFound") if body is None else ("ETag", f'"{abs(hash(body))}"')))
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            return body or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
