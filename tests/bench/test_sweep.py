import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
from helpers import write_folders
from PIL import Image

from zachvit_timm import plugins
from zachvit_timm.bench import bench, read_suite, sweep
from zachvit_timm.data import pixels as decoded
from zachvit_timm.errors import InputError

SUITE = """seeds = [1, 2, 3]
[data]
colours = "images"
[settings]
epochs = 3
image_size = 32
shots = 5
[[runs]]
model = "zachvit"
[[runs]]
model = "hzachvit_klein"
curvature = [0.1, 1.0]
"""


@pytest.fixture
def suite(folders, tmp_path):
    shutil.copytree(folders, tmp_path / "images")
    (tmp_path / "suite.toml").write_text(SUITE)
    return tmp_path / "suite.toml"


def results(out):
    return {path.parent.name: path.read_bytes() for path in out.glob("runs/*/model.safetensors")}


@pytest.mark.parametrize(("name", "count"), [("hzach-vit", 770), ("zach-vit", 90), ("quick", 21)])
def test_a_dry_run_ends_with_the_count(zachvit, name, count):
    *runs, last = zachvit("bench", name, "--dry-run")[1].splitlines()
    assert (len(set(runs)), last) == (count, f"{count} runs")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("shots", "shot", "unknown key 'shot'. Did you mean 'shots'"),
        ("seeds", "Seeds", "Did you mean 'seeds'"),
        ("curvature", "curvture", "block 2 has the unknown key"),
        ("hzachvit_klein", "hzachvit_klien", "Did you mean 'hzachvit_klein'"),
        ("hzachvit_klein", "zachbase_abmil", "has no curvature"),
        ("epochs = 3", 'epochs = "3"', "epochs must be a whole number"),
        ("epochs = 3", "recipe = 'paper'", "recipe must be one of"),
        ("[0.1, 1.0]", "[]", "empty list"),
        ('model = "zachvit"', 'data = "other"', "names the data 'other'"),
        ("epochs = 3", "roi = 5", "region 5 is not"),
        ("[data]", "[data", "cannot be read as TOML"),
    ],
)
def test_mistakes_are_found_before_any_training(suite, old, new, message):
    suite.write_text(SUITE.replace(old, new))
    with pytest.raises(InputError, match=f"suite.toml: .*{message}"):
        read_suite(suite)


def test_only_what_is_missing_or_changed_is_run_and_each_image_is_decoded_once(suite, tmp_path, monkeypatch):
    suite.write_text(SUITE.replace("[1, 2, 3]", "[1, 2]").partition('[[runs]]\nmodel = "h')[0])
    read_still, names = decoded.read_still, []
    monkeypatch.setattr(decoded, "read_still", lambda item, name: names.append(name) or read_still(item, name))
    first = bench(suite, tmp_path / "out").finished
    assert len(names) == len(set(names)) > 40
    names.clear()
    assert bench(suite, tmp_path / "out").finished == first and not names
    Image.new("RGB", (9, 9)).save(tmp_path / "images/test/red/0.png")
    second = bench(suite, tmp_path / "out").finished
    suite.write_text(suite.read_text().replace("epochs = 3", "epochs = 2"))
    assert len({*first, *second, *bench(suite, tmp_path / "out").finished}) == 6


def test_renamed_data_is_not_run_again_but_other_content_is(run, suite, tmp_path):
    suite.write_text('data = {colours = "images"}\nruns = [{epochs = 1, image_size = 32}]')
    (first,) = bench(suite, tmp_path / "out").finished
    assert bench(suite, tmp_path / "out", {"hues": str(tmp_path / "images")}).finished == [first]
    assert json.loads((first / "run.json").read_text())["bench"]["dataset"] == "hues"
    for seed, side in enumerate(("north", "south"), 5):
        write_folders(tmp_path / side / "extra", [("", 1)], seed=seed)
    suite.write_text(
        suite.read_text().replace(
            "{epochs", f'{{teacher = "{run}", unlabelled = ["north/extra", "south/extra"], epochs'
        )
    )
    assert len(set(bench(suite, tmp_path / "out").finished)) == 2


def test_a_users_module_adds_models(zachvit, suite, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plugins, "imported", [])
    (tmp_path / "my_nets.py").write_text(
        "import timm\n@timm.models.register_model\n"
        "def my_net(pretrained=False, **kwargs):\n    return timm.models.build_model_with_cfg(\n"
        "        timm.models.VisionTransformer, 'my_net', pretrained,\n"
        "        **dict(img_size=32, embed_dim=24, depth=1) | kwargs)\n"
    )
    suite.write_text('data = {colours = "images"}\nruns = [{model = "my_net", epochs = 1, image_size = 32}]')
    assert zachvit("bench", suite, "--dry-run")[0] == 1
    assert "cannot be imported" in zachvit("bench", suite, "--dry-run", "--import=my_net")[2]
    status, _, err = zachvit("bench", suite, "--out=out", "--processes=1", "--import=my_nets")
    assert status == 0, err
    (run,) = tmp_path.glob("out/runs/*")
    status, _, err = zachvit("predict", run, "images/test/red/0.png", "--import=my_nets.py")
    assert status == 0, err


def test_failures_are_recorded_and_the_rest_go_on(zachvit, suite, tmp_path):
    suite.write_text(
        'data = {gone = "nowhere", colours = "images"}\nruns = [{shots = [99, 2], epochs = 1, image_size = 32}]'
    )
    status, out, err = zachvit("bench", suite, "--out", tmp_path / "out", "--processes=1")
    assert status == 1 and "1 runs finished, 3 failed" in out and "99 shots" in err and "nowhere: no such" in err
    assert len([json.loads(path.read_text())["error"] for path in tmp_path.glob("out/failed/*")]) == 3


def test_two_processes_killed_and_restarted_equal_one(suite, tmp_path):
    command = [sys.executable, "-m", "zachvit_timm", "bench", suite, "--out", tmp_path / "two", "--processes=2"]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL) as child:
        while child.poll() is None and not (before := list(tmp_path.glob("two/runs/*/run.json"))):
            time.sleep(0.01)
        os.killpg(child.pid, signal.SIGKILL)
    written = before[0].stat().st_mtime_ns
    pair = [subprocess.Popen([*command[:-1], "--processes=1"], stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert all("9 runs finished, 0 failed" in child.communicate()[0] for child in pair)
    assert before[0].stat().st_mtime_ns == written
    bench(suite, tmp_path / "one")
    assert len(results(tmp_path / "one")) == 9 and results(tmp_path / "two") == results(tmp_path / "one")


def test_a_process_that_has_trained_can_start_helpers(run, suite, tmp_path, monkeypatch):
    def after_the_helper(*arguments):
        deadline = time.monotonic() + 120
        while len(results(tmp_path / "out")) < 8:
            assert time.monotonic() < deadline
            time.sleep(0.1)
        return run_experiment(*arguments)

    run_experiment = sweep.run_experiment
    monkeypatch.setattr(sweep, "run_experiment", after_the_helper)
    done = bench(suite, tmp_path / "out", processes=2)
    assert (len(done.finished), done.failed) == (9, {})
