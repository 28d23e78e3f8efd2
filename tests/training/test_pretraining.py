import shutil

import pytest
import timm
import torch
from helpers import write_folders
from safetensors.torch import load_file
from timm.models._hub import save_for_hf
from torch.testing import assert_close

from zachvit_timm.engine import evaluate, load_model, pretrain, train
from zachvit_timm.errors import InputError
from zachvit_timm.training import features, loop

QUICK = {"device": "cpu", "epochs": 3, "image_size": 32, "batch_size": 8}


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    return write_folders(tmp_path_factory.mktemp("pool"), [("any/depth", 8)], seed=4)


def weights(folder):
    return load_file(folder / "model.safetensors")


@pytest.mark.parametrize(
    ("model", "teacher"),
    [
        ("zachvit", "test_vit"),
        ("zachvit_plus", "test_resnet"),
        ("hzachvit_klein", "zachvit.blood"),
        ("zachbase_transmil", "zachvit.blood"),
    ],
)
@pytest.mark.parametrize("live", [False, True])
def test_the_student_learns_and_training_starts_from_it(pool, folders, tmp_path, model, teacher, live):
    if teacher.startswith("test_"):
        torch.manual_seed(0)
        save_for_hf(timm.create_model(teacher), teacher := tmp_path / "teacher", safe_serialization=True)
    history = pretrain(
        pool, tmp_path / "start", teacher, model=model, live=live, teacher_size=32, **QUICK | {"epochs": 20}
    )["history"]
    assert history[-1]["train_loss"] < 1.8  # a student that knows nothing has 2
    assert "unstated" in load_model(tmp_path / "start", classifier=False).licences  # that of the images
    train(folders, tmp_path / "run", model=tmp_path / "start", recipe="linear-probe", epochs=1)
    start, tuned = weights(tmp_path / "start"), weights(tmp_path / "run")
    assert_close({name: tuned[name] for name in start}, start)
    with pytest.raises(InputError, match="used all of it"):
        evaluate(tmp_path / "run", pool / "any/depth")


def test_it_resumes_to_the_same_weights_and_asks_the_teacher_once(pool, tmp_path, monkeypatch):
    pretrain(pool, tmp_path / "whole", "zachvit.breast", **QUICK)
    epoch, seen = loop.Loop._epoch, []

    def interrupted(self, number, bar):
        seen.append(number)
        if seen == [1, 2]:
            raise KeyboardInterrupt
        return epoch(self, number, bar)

    monkeypatch.setattr(loop.Loop, "_epoch", interrupted)
    monkeypatch.delattr(features.KeptFeatures, "_features")
    with pytest.raises(KeyboardInterrupt):
        pretrain(pool, tmp_path / "run", "zachvit.breast", **QUICK)
    pretrain(pool, tmp_path / "run", "zachvit.breast", **QUICK)
    assert seen == [1, 2, 2, 3]
    assert_close(weights(tmp_path / "run"), weights(tmp_path / "whole"), atol=0, rtol=0)
    early = timm.create_model("zachvit_plus", pretrained=True).state_dict()
    assert all(
        torch.equal(early[name], value) for name, value in weights(tmp_path / "run").items() if ".early." in name
    )


def test_a_study_can_stay_out_of_an_archive(zachvit, pool, folders, tmp_path):
    archive = shutil.copytree(pool, tmp_path / "archive")
    shutil.copytree(folders / "train", archive / "study")
    common = "pretrain", archive, "--teacher=zachvit.blood", "--epochs=1", "--image-size=32"
    assert zachvit(*common, "--out", tmp_path / "all")[0] == 0
    with pytest.raises(InputError, match="pretrain --exclude"):
        train(folders / "train", tmp_path / "run", model=tmp_path / "all", epochs=1)
    assert "Left out: 36" in zachvit(*common, "--out", tmp_path / "rest", "--exclude", folders / "train")[2]
    assert train(folders / "train", tmp_path / "run", model=tmp_path / "rest", epochs=1)["settings"]["model"] == "rest"
    assert pretrain(folders, tmp_path / "split", "zachvit.blood", **QUICK)["data"]["images"] == 36
