import shutil

import pytest
import timm
from helpers import write_folders
from PIL import Image
from timm.models._hub import save_for_hf

from zachvit_timm.engine import train
from zachvit_timm.training import experiment, fitting


def test_a_run_teaches_the_rest_of_the_training_split(run, folders, tmp_path):
    record = train(folders, tmp_path, shots=1, teacher=run, epochs=10, image_size=32)
    assert (record["settings"]["teacher"], record["data"]["examples_per_epoch"]) == (run.name, 36)
    assert record["test"]["accuracy"] > 0.9 and record["parameters"] < 300_000


def test_held_out_images_never_teach_even_as_copies(run, folders, tmp_path):
    pool = shutil.copytree(folders, tmp_path / "pool", ignore=shutil.ignore_patterns("train"))
    Image.open(pool / "test/red/0.png").save(pool / "renamed.jpg", quality=95)
    write_folders(pool, [("new", 2)], seed=5)
    record = train(folders, tmp_path / "run", teacher=run, unlabelled=pool, epochs=1, image_size=32)
    assert record["data"]["examples_per_epoch"] == 36 + 6


def test_a_pretrained_teacher_is_fitted_first_without_validation(folders, tmp_path, monkeypatch):
    save_for_hf(timm.create_model("test_resnet"), tmp_path / "backbone", safe_serialization=True)
    fit, fits = fitting.fit, []
    for module in (fitting, experiment):
        monkeypatch.setattr(module, "fit", lambda *a, **k: fits.append(fit(*a, **k)) or fits[-1])
    train(folders, tmp_path / "run", shots=2, teacher=tmp_path / "backbone", epochs=1, image_size=32)
    teacher, student = fits
    assert (teacher.examples, teacher.recipe.optimizer, student.examples) == (6, "adamw", 36)
    assert {entry["validation_loss"] for entry in teacher.progress.history} == {None}
    assert teacher.temperature == pytest.approx(1)
