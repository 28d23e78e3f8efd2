"""Sheets of images."""

import shutil

import numpy as np
import pytest
from helpers import picture, speckle, write_dicom

from zachvit_timm.data.samples import open_samples
from zachvit_timm.errors import InputError
from zachvit_timm.specs import Columns

CLEAN = "image,label,patient,notes\ns/0.png,a,1,ok\ns/1.png,a,2,ok\ns/2.png,b,2,ok\ns/3.png,b,3,ok\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "s").mkdir()
    for at in range(4):
        picture(120, np.random.default_rng(at)).save(tmp_path / f"s/{at}.png")

    def read(text, name="study.csv", **columns):
        (tmp_path / name).write_text(text)
        return open_samples(tmp_path if name == "metadata.csv" else tmp_path / name, Columns(**columns))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "File,study.xlsx\n\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",2,", ",2.0,", 1).replace("s/", "S\\"),
        CLEAN.replace("s/", "").replace(".png", ""),
        CLEAN.replace("ok", '"wet, then\ndry"'),
        CLEAN.replace("ok", '5" probe'),
        CLEAN.replace("a,1", "A.,1"),
        CLEAN.replace("notes", "diagnosis") + "Total: 4\n",
    ],
)
def test_untidy_sheets_equal_clean_ones(read, text):
    assert read(text).fingerprint == read(CLEAN).fingerprint


@pytest.mark.parametrize("opened", [[1], [4], [1, 2], [2, 4]])
def test_an_open_quote_loses_no_row(read, opened):
    lines = [line.replace("ok", '"wet') if at in opened else line for at, line in enumerate(CLEAN.splitlines())]
    with pytest.raises(InputError, match=f"study.csv: line {opened[0] + 1} opens a quote"):
        read("\n".join(lines))


@pytest.mark.parametrize("missing", ["", "NA", "n/a", "#N/A", "NaN", "-", "?"])
def test_rows_that_lack_something_are_counted(read, missing):
    samples = read(CLEAN.replace("a,1", f"{missing},1").replace("b,3", f"b,{missing}") + f"{missing},a,4,\n")
    assert samples.ids == ["s/1.png", "s/2.png"]
    assert samples.left_out == {"no label": 1, "no patient id": 1, "no image file named": 1}


def test_options_settle_what_headings_do_not(read):
    odd = CLEAN.replace("image,label,patient", "Bild,Befund,Nr")
    assert read(odd, image="bild", label="Befund", group="nr").fingerprint == read(CLEAN).fingerprint
    assert list(read(odd, image="bild", label="Befund").columns) == ["Nr", "notes"]
    assert read(CLEAN, group="none").patients is None
    for text, columns, message in [
        (odd, {}, "no image column, only 'Bild', .*--image-column"),
        (CLEAN, {"group": "mrn"}, "has no column 'mrn'"),
        (CLEAN.replace("notes", "Patient ID"), {}, "more than one patient column.*--group-column"),
        (CLEAN.replace("3.png", "9.png"), {}, "line 5: s/9.png does not exist"),
        (CLEAN.replace("notes", "split"), {}, "s/0.png is in the split 'ok'"),
    ]:
        with pytest.raises(InputError, match=message):
            read(text, **columns)


def test_views_or_clips_make_a_manifest(read, tmp_path):
    views = "image,label,patient,view\ns/0.png,a,1,PA\ns/1.png,a,1,AP\n"
    assert (read(views).exams, read(views, image="image").exams, read(CLEAN).exams) == (True, False, False)
    for at in range(2):
        write_dicom(tmp_path / f"{at}.dcm", speckle(at))
    samples = read("path,label,patient\n0.dcm,a,1\n1.dcm,a,1\n")
    assert (samples.exams, samples.ids) == (True, ["1"])


def test_metadata_takes_what_it_lacks_from_the_folders(read, tmp_path):
    shutil.copytree(tmp_path / "s", tmp_path / "train/cyst")
    shutil.move(tmp_path / "s", tmp_path / "test/mass")
    samples = read("file_name,site\ntrain/cyst/0.png,A\ntest/mass/1.png,B\n", "metadata.csv")
    assert (samples.classes, samples.parts.tolist(), samples.columns["site"].tolist()) == (
        ("cyst", "mass"),
        ["train", "test"],
        ["A", "B"],
    )
    assert samples.left_out == {"not in metadata.csv": 6}


def test_a_minus_is_a_class_beside_a_plus(read):
    assert read(CLEAN.replace(",a,", ",+,").replace(",b,", ",-,")).classes == ("+", "-")


def test_metadata_without_class_folders_needs_a_label_column(read):
    with pytest.raises(InputError, match=r"metadata\.csv: has no label column, only .*'finding'.*--label-column"):
        read(CLEAN.replace("label", "finding"), "metadata.csv")
