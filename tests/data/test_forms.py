"""One data set, written in every form, is one table."""

import csv
import shutil

import datasets
import numpy as np
import openpyxl
import pytest
from helpers import picture, write_dicom
from hypothesis import given, settings
from hypothesis import strategies as st

from zachvit_timm.data.samples import open_samples
from zachvit_timm.data.splits import make_folds, make_split


def study(rng, given_splits):
    """Rows of image, label, patient and split. Every fifth patient has both labels, and one image has a copy."""
    rows = []
    for patient in range(21):
        part = ("train", "train", "test")[patient % 3] if given_splits else ""
        for at in range(rng.integers(2, 4)):
            label = ("cyst", "mass")[at % 2 if patient % 5 == 0 else patient % 2]
            rows.append((picture(120, rng, (24, 24)).convert("L"), label, f"P{patient:02}", part))
    return [*rows, (rows[0][0], "cyst", "P03", rows[0][3])]


def write_sheet(path, header, rows):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in (["A study"], [], header, *rows):
            book.active.append(row)
        book.save(path)
    else:
        with path.open("w", newline="") as file:
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows([header, *rows])
    return path


def every_form(root, rows, rng):
    def shuffled():
        return [rows[at] for at in rng.permutation(len(rows))]

    def saved(name, place):
        """Each image under a new name, and its row with that file in its place."""
        for at, (image, *cells) in enumerate(shuffled()):
            (path := root / name / place(at, *cells)).parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".dcm":
                write_dicom(path, np.asarray(image), PatientID=cells[1])
            else:
                image.convert("RGB" if path.suffix == ".bmp" else "L").save(path)
            yield [path.relative_to(root / name).as_posix(), *cells]

    flat = list(saved("flat", lambda at, *_: f"{at}.png"))
    yield write_sheet(root / "flat/a.csv", ["image", "label", "patient", "split"], flat)
    yield write_sheet(root / "flat/b.xlsx", ["File name", "Diagnosis", "PatientID", "Set"], flat)
    untidy = [
        [file[:-4], label.upper(), f"{patient.lower()} " if at % 2 else patient, part]
        for at, (file, label, patient, part) in enumerate(flat)
    ]
    yield write_sheet(root / "flat/c.tsv", ["image_id", "class", "subject_id", "Split"], untidy)
    yield write_sheet(root / "flat/metadata.csv", ["file_name", "label", "case", "split"], flat).parent
    list(saved("dicom", lambda at, label, patient, part: f"{part or '.'}/{label}/{at}.dcm"))
    yield root / "dicom"
    list(saved("nested", lambda at, label, patient, part: f"{label}/{part or '.'}/{patient}/{at}.bmp"))
    yield root / "nested"
    yield shutil.make_archive(root / "zipped", "zip", root, "nested")
    images, labels, patients, parts = map(list, zip(*shuffled(), strict=True))
    table = datasets.Dataset.from_dict({"img": images, "label": labels, "patient_id": patients, "split": parts})
    table.to_parquet(root / "table.parquet")
    yield from (table, root / "table.parquet")
    np.savez(root / "arrays.npz", images=np.stack(images), labels=labels, patient=patients, split=parts)
    yield root / "arrays.npz"


@pytest.mark.parametrize("given_splits", [False, True])
@settings(max_examples=2)
@given(seed=st.integers(0, 999))
def test_every_form_gives_the_same_table_and_splits(tmp_path_factory, given_splits, seed):
    rng, found = np.random.default_rng(seed), []
    rows = study(rng, given_splits)
    for data in every_form(tmp_path_factory.mktemp("forms"), rows, rng):
        samples = open_samples(data)
        names = [samples.classes[label].lower() for label in samples.labels]
        splits = [make_split(samples, seed, shots=4), *([] if given_splits else make_folds(samples, 3, seed))]
        parts = [(np.r_[split.train, split.spare], split.validation, split.test) for split in splits]
        assert all(sum(len(set(samples.groups[part])) for part in three) == 20 for three in parts)
        table = sorted(zip(samples.keys, names, samples.parts, samples.groups, strict=True))
        found.append((table, [[samples.keys[part].tolist() for part in three] for three in parts]))
    assert len(found) == 10 and len(found[0][0]) == len(rows) and all(each == found[0] for each in found)
