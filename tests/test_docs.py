"""Every shell and Python example in the README and docs/, in order, on small stand-ins for the files that they name."""

import importlib
import inspect
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import made_up_study, write_folders
from PIL import Image

from zachvit_timm.data import columns

DOCS = Path(__file__).parents[1] / "docs"
QUICK = ["--epochs=1", "--image-size=64"]
QUICKER = {"train": QUICK, "pretrain": QUICK, "prepare": QUICK[1:], "bench": ["--processes=1"]}


def text(page):
    return (DOCS / f"{page}.md").read_text("utf-8")


@pytest.fixture
def follow(zachvit, run, tmp_path, monkeypatch):
    """Runs a page's examples in `tmp_path`, and returns what its commands printed."""
    monkeypatch.chdir(tmp_path)

    def follow(page):
        blocks, printed = re.findall(r"```(sh|python|toml)\n(.*?)```", text(page), re.DOTALL), ""
        assert blocks
        for language, code in sorted(blocks, key=lambda block: block[0] != "toml"):
            if language == "toml":
                Path("suite.toml").write_text(code.replace("epochs = 5", "epochs = 1\nimage_size = 32"))
            elif language == "python":
                exec(code.replace("seed=3)", "seed=3, epochs=1)"), {})
            for line in code.splitlines() if code.startswith("zachvit ") else ():
                # A tiny run stands in for the one model that would be downloaded.
                typed = line.partition(" > ")[0].replace("resnet18.a1_in1k", str(run))
                _, *arguments = shlex.split(typed, comments=True)
                status, out, err = zachvit(*arguments, *QUICKER.get(arguments[0], []))
                assert status == 0, (line, err)
                printed += out
        return printed

    return follow


@pytest.mark.parametrize(
    "page", ["../README", "models", "training", "pretraining", "lung", "publishing", "benchmarks", "scores", "api"]
)
def test_examples_run(page, follow, run, cohort, tmp_path):
    shutil.copytree(cohort.parent, tmp_path, dirs_exist_ok=True)
    made_up_study(tmp_path, 0)
    write_folders(write_folders(Path("images")).parent / "more_images", [("new", 2)], seed=5)
    Image.open("images/test/red/0.png").save("cell.jpg")
    Path("new_patient.csv").write_text("patient,view,path\nnew,1,0_0.dcm\n")
    if page in ("publishing", "scores"):
        shutil.copytree(run, "runs/first")
    follow(page)


def test_the_worked_study_ends_in_its_reports(follow, tmp_path):
    made_up_study(tmp_path, 0, names=("normal", "pneumonia"))
    Path("other").mkdir()
    made_up_study(tmp_path / "other", 1, names=("healthy", "PNA"), sheet=tmp_path / "external.xlsx")
    assert "Paired differences on 30 patients, positive class pneumonia" in follow("study")
    external = json.loads(Path("runs/external/evaluation.json").read_text())
    assert [scores["count"] for scores in external["subgroups"]["site"].values()] == [10, 10, 10]
    assert external["threshold"] == json.loads(Path("runs/plus/run.json").read_text())["threshold"]
    assert "5-fold cross-validation, keeping patients together" in Path("runs/plus/report.html").read_text("utf-8")
    assert "PNA as pneumonia" in Path("runs/external/report.html").read_text("utf-8")


@pytest.mark.parametrize("module", ["engine", "scoring", "data", "bench", "hub"])
def test_the_reference_names_real_functions_and_parameters_in_order(module):
    section = text("api").partition(f"## `zachvit_timm.{module}`")[2].partition("\n## ")[0]
    calls = re.findall(r"^\| `(\w+)\((.*?)\)`", section, re.MULTILINE)
    assert calls
    for name, arguments in calls:
        shown = arguments.replace("*", "").split(", ")
        real = inspect.signature(getattr(importlib.import_module(f"zachvit_timm.{module}"), name)).parameters
        assert [parameter for parameter in real if parameter in shown] == shown, name
        assert ("device" in shown) == ("device" in real), name


@pytest.mark.parametrize("role", ["image", "label", "patient", "video"])
def test_the_manual_lists_the_headings_in_their_ranks(role):
    ranks = re.search(rf"^\| {role.title()} \| (.*?) \|", text("data"), re.MULTILINE)[1].split(";")
    shown = [set(map(columns.heading, rank.split(","))) for rank in ranks]
    assert shown == [set(rank.split()) for rank in columns._HEADINGS[role]]
