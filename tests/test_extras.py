"""A plain install: what it declares, what it imports, and what it says about the rest."""

import ast
import importlib.metadata
import io
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import imagecodecs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydicom
import pytest
from helpers import COLOURS, picture, speckle, write_dicom

from zachvit_timm.data import load_exams, read_clip
from zachvit_timm.data.lung.simulate import write_video
from zachvit_timm.data.media import dicom_codecs
from zachvit_timm.extras import EXTRAS

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
OPTIONAL = [*EXTRAS, "llvmlite", "numba", "onnx", "transformers"]


def names(requirements):
    return {re.match(r"[\w-]+", each)[0].lower().replace("_", "-") for each in requirements}


def test_what_is_imported_is_declared():
    extras = PROJECT["optional-dependencies"]
    every = re.search(r"\[(.*)\]", extras["all"][0])[1].split(",")
    assert set(every) == extras.keys() - {"all", "test", "lint"}
    assert all(module in names(extras[extra]) for module, extra in EXTRAS.items())
    imported = set()
    for path in (ROOT / "zachvit_timm").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    homes = importlib.metadata.packages_distributions()
    for module in imported - sys.stdlib_module_names:
        declared = (
            [each for extra in every for each in extras[extra]] if module in OPTIONAL else PROJECT["dependencies"]
        )
        assert names(homes[module]) & names(declared), module


def test_training_on_pictures_and_the_demo_need_no_extra(folders, tmp_path):
    rng, rows = np.random.default_rng(0), []
    for label in [*COLOURS] * 12:
        picture(COLOURS[label], rng).save(buffer := io.BytesIO(), "JPEG")
        rows.append({"image": {"bytes": buffer.getvalue()}, "label": label})
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "all.parquet")
    code = f"""
import sys
from pathlib import Path
sys.modules.update(dict.fromkeys({[*OPTIONAL, "openpyxl"]}))  # importing any of these now fails
from zachvit_timm.cli.main import main
from zachvit_timm.data.lung.simulate import simulate_cohort
simulate_cohort(Path("exams.csv"), [0, 1], 0)
for data in ({str(folders)!r}, "all.parquet"):
    assert main(["train", data, "--out=run", "--overwrite", "--epochs=1", "--image-size=32"]) == 0
assert main(["predict", "run", {str(folders / "test")!r}]) == main(["prepare", "exams.csv", "--out=exams"]) == 0
"""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("module", ["pydicom", "imagecodecs", "av", "onnxruntime", "onnxscript"])
def test_a_command_names_the_missing_extra_once(module, zachvit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for at in range(2):
        write_dicom(f"{at}.dcm", speckle(at)[0])
        write_video(Path(f"{at}.mp4"), speckle(at))
        Path(f"{at}.png").write_bytes(imagecodecs.png_encode(speckle(at, 8, (8, 3)).astype(np.uint16)))
    Path("exams.csv").write_text("patient,view,path,label\na,1,0.mp4,x\nb,1,1.mp4,y\n")
    arguments = {
        "pydicom": ["predict", "zachvit.blood", "0.dcm", "1.dcm"],
        "imagecodecs": ["predict", "zachvit.blood", "0.png", "1.png"],
        "av": ["prepare", "exams.csv", "--out=out"],
    }.get(module, ["export", "zachvit.blood", "--out=model.onnx"])
    monkeypatch.setitem(sys.modules, module, None)
    status, out, err = zachvit(*arguments)
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert f"needs {module}." in err and err.endswith(f' -m pip install ".[{EXTRAS[module]}]"\n')


def test_python_gets_an_import_error_with_the_command(cohort, tmp_path, monkeypatch):
    data = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", frame := speckle(0)[0]))
    data.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLSLossless
    data.PixelData = pydicom.encaps.encapsulate([imagecodecs.jpegls_encode(frame)])
    data.save_as(tmp_path / "a.dcm")
    dicom_codecs._decoder.cache_clear()
    for module in ("datasets", "imagecodecs"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"pip install \"\.\[datasets\]"):
        load_exams(cohort)
    with pytest.raises(ImportError, match=r"compressed DICOM needs imagecodecs.*\[dicom\]"):
        read_clip(tmp_path / "a.dcm")


def test_the_models_are_registered_whatever_the_script_is_called(tmp_path):
    (tmp_path / "zachvit").write_text("import zachvit_timm, timm\nprint(timm.is_model('zachvit'))")
    assert subprocess.check_output([sys.executable, tmp_path / "zachvit"], text=True).strip() == "True"
