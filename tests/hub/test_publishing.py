import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import transformers
from helpers import write_folders
from huggingface_hub import ModelCard

from zachvit_timm.engine import predict, train

FILES = {"README.md", "config.json", "model.safetensors", "report.png", "modeling_zachvit.py"}


def snippets(hub, repo):
    return re.findall(r"```python\n(.*?)```", hub.repos[repo]["files"]["README.md"].decode(), re.DOTALL)


def test_one_private_commit_and_a_second_push_updates_the_card(zachvit, hub, run):
    assert zachvit("push", run, "me/a", "--dry-run")[0] == 0 and not hub.received
    assert zachvit("push", run, "me/a")[0] == 0
    repo = hub.repos["me/a"]
    assert (repo["private"], repo["commits"], set(repo["files"])) == (True, 1, FILES)
    assert zachvit("push", run, "me/a", "--data-name", "Colours: <b>#1</b>", "--licence", "cc-by-4.0")[0] == 0
    card = ModelCard(repo["files"]["README.md"].decode())
    assert card.data.license == "cc-by-4.0" and "<b>" not in card.text.replace("\\<", "")
    assert "95% intervals" in card.text and "bootstrap" not in card.text.lower()
    result = next(result for result in card.data.eval_results if result.metric_type == "macro_f1")
    expected = json.loads((run / "run.json").read_text())["test"]["macro_f1"]
    assert (result.dataset_name, result.metric_value) == ("Colours: <b>#1</b>", pytest.approx(expected, abs=1e-4))


def test_a_public_repository_needs_the_flag(zachvit, hub, run):
    assert zachvit("push", run, "me/a", "--public")[0] == 0 and not hub.repos["me/a"]["private"]
    status, _, err = zachvit("push", run, "me/a")
    assert (status, hub.repos["me/a"]["commits"]) == (1, 1) and "--public" in err


@pytest.mark.parametrize(("failure", "message"), [(401, "token"), (429, "Wait"), (503, "503"), ("drop", "connection")])
def test_a_failed_upload_can_be_retried(zachvit, hub, run, failure, message):
    hub.commit_failure = failure
    status, _, err = zachvit("push", run, "me/a")
    assert status == 1 and message in err and err.count("\n") == 1
    hub.commit_failure = None
    assert zachvit("push", run, "me/a")[0] == 0 and set(hub.repos["me/a"]["files"]) == FILES


def test_a_missing_token_stops_a_sweep_before_it_trains(zachvit, hub, tmp_path, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    status, _, err = zachvit("bench", "quick", "--out", tmp_path / "out", "--push-to", "me")
    assert status == 1 and "token" in err and not (tmp_path / "out").exists()


def test_ids_and_paths_never_leave(zachvit, hub, run, cohort, tmp_path):
    home = tmp_path / "SECRET-home"
    teacher = shutil.copytree(run, home / "SECRET-teacher")
    images = write_folders(home / "SECRET-images", seed=3)
    for path in list(images.glob("*/*/*")):
        path.rename(path.with_stem(f"SECRET-{path.stem}"))
    shutil.copytree(cohort.parent, home / "clips")
    header, *lines = cohort.read_text().splitlines()
    sheet = "\n".join([f"{header},SECRET-site", *(f"SECRET-{line},SECRET-{int(line[:3]) % 2}" for line in lines)])
    (home / "clips/SECRET.csv").write_text(sheet)
    (home / "SECRET.toml").write_text("""
        seeds = [1, 2]
        data = {images = "SECRET-images", exams = "clips/SECRET.csv"}
        settings = {epochs = 1, image_size = 64}
        [[runs]]
        data = "exams"
        folds_by = "SECRET-site"
        by = ["SECRET-site"]
        [[runs]]
        data = "images"
        shots = 2
        model = "SECRET-teacher"
        teacher = "SECRET-teacher"
        unlabelled = "SECRET-images"
        [[runs]]
        data = "images"
        shots = 99
    """)
    status, _, err = zachvit("bench", home / "SECRET.toml", "--out", home / "out", "--processes=1", "--push-to=me")
    assert status == 1 and err.count("failed: ") == 1 and "99 shots" in err, err
    assert teacher.name in "".join(path.read_text() for path in home.glob("out/runs/*/run.json"))
    assert "SECRET-0" in "".join(path.read_text() for path in home.glob("out/runs/*/predictions.csv"))
    assert len(hub.repos) == 3 and all(repo["private"] for repo in hub.repos.values())
    forms = {f"leaderboard.{suffix}" for suffix in ("csv", "html", "json")}
    assert set(hub.repos["me/zachvit-leaderboard"]["files"]) == {"README.md", "records.jsonl", *forms}
    sent = hub.received + b"".join(content for repo in hub.repos.values() for content in repo["files"].values())
    assert b"secret" not in sent.lower() and str(tmp_path.parent).encode() not in sent
    (exams,) = (repo for repo in hub.repos if "exams" in repo)
    exec(snippets(hub, exams)[0], scope := {"clips": [home / "clips/0_0.dcm"]})
    assert scope["label"] in ("normal", "abnormal")


STANDALONE = """
import sys
sys.modules["zachvit_timm"] = sys.modules["numba"] = None
{code}
import transformers
classify.model.save_pretrained("again")
features = transformers.AutoModel.from_pretrained("{repo}", trust_remote_code=True)
inputs = classify.image_processor(transformers.image_utils.load_image("image.png"))
print(ranked[0]["score"], features(**inputs).pooler_output.sum().item())
"""


@pytest.mark.parametrize("settings", [{"model": "zachvit"}, {"model": "hzachvit_plus_klein", "curvature": 2.0}])
def test_the_cards_snippets_load_it_back_even_without_the_package(
    zachvit, hub, folders, tmp_path, monkeypatch, settings
):
    repo, image = f"me/back-{len(settings)}", shutil.copy(folders / "test/red/0.png", tmp_path / "image.png")
    train(folders, tmp_path / "run", epochs=8, image_size=32, pretrained=False, **settings)
    zachvit("push", tmp_path / "run", repo)
    monkeypatch.chdir(tmp_path)
    local = next(predict(tmp_path / "run", image, embeddings=True))
    *with_package, standalone = snippets(hub, repo)
    assert len(with_package) == 2
    for code in with_package:
        exec(code, scope := {})
        assert scope["label"] == local.label
    assert next(predict(f"hf-hub:{repo}", image)) == local
    hub.fetched.clear()
    command = [sys.executable, "-c", STANDALONE.format(code=standalone, repo=repo)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ)
    expected = [local.probabilities[local.label], local.embedding.sum()]
    assert list(map(float, done.stdout.split())) == pytest.approx(expected, abs=1e-3), done.stderr
    assert hub.fetched and all(repo in path for path in hub.fetched if "/resolve/" in path)
    assert next(predict("again", image)) == local
    best = transformers.pipeline("image-classification", "again")("image.png")[0]
    assert best["score"] == pytest.approx(expected[0], abs=1e-4)
