"""Small generated data."""

import numpy as np
import openpyxl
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
        pydicom.uid.generate_uid(entropy_srcs=["fixed"]),  # an exam's split follows the bytes of its clips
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


def write_study(folder, images, labels, names=("nevus", "melanoma"), sheet=None):
    """PNG and DICOM stills in turn. Two rows in a row are one patient's."""
    book, sheet = openpyxl.Workbook(), sheet or folder / "study.xlsx"
    book.active.append(["file", "label", "PatientID", "site"])
    for at, (image, label) in enumerate(zip(images, labels, strict=True)):
        path = folder / f"{at}.{('png', 'dcm')[at % 2]}"
        write_dicom(path, np.asarray(image)) if at % 2 else image.save(path)
        book.active.append([path.relative_to(sheet.parent).as_posix(), names[label], f"P{at // 2}", "ABC"[at // 4 % 3]])
    book.save(sheet)
    return sheet


def made_up_study(folder, seed, **options):
    rng, labels = np.random.default_rng(seed), np.arange(60) // 2 % 2
    return write_study(folder, [picture(110 + 15 * label, rng).convert("L") for label in labels], labels, **options)
