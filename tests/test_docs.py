"""Every shell and Python example in the README and docs/, in order, on small stand-ins for the files that they name."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import write_folders
from PIL import Image

DOCS = Path(__file__).parents[1] / "docs"
QUICK = ["--epochs=1", "--image-size=64"]


@pytest.mark.parametrize("page", ["../README", "models", "training", "lung", "publishing", "benchmarks"])
def test_examples_run(page, zachvit, run, cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(cohort.parent, tmp_path / "here"))
    write_folders(write_folders(Path("images")).parent / "more_images", [("new", 2)], seed=5)
    Image.open("images/test/red/0.png").save("cell.jpg")
    Path("new_patient.csv").write_text("patient,view,path\nnew,1,0_0.dcm\n")
    if page == "publishing":
        shutil.copytree(run, "runs/first")
    blocks = re.findall(r"```(sh|python|toml)\n(.*?)```", (DOCS / f"{page}.md").read_text("utf-8"), re.DOTALL)
    assert blocks
    for language, code in sorted(blocks, key=lambda block: block[0] != "toml"):
        if language == "toml":
            Path("suite.toml").write_text(code.replace("epochs = 5", "epochs = 1\nimage_size = 32"))
        elif language == "python":
            exec(code.replace("seed=3)", "seed=3, epochs=1)"), {})
        for line in code.splitlines() if code.startswith("zachvit ") else ():
            # A tiny run stands in for the one model that would be downloaded.
            _, *arguments = shlex.split(line.partition(" > ")[0].replace("resnet18.a1_in1k", str(run)), comments=True)
            quicker = {"train": QUICK, "prepare": QUICK[1:], "bench": ["--processes=1"]}.get(arguments[0], [])
            status, _, err = zachvit(*arguments, *quicker)
            assert status == 0, (line, err)
