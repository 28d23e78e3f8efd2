import csv

import numpy as np
import pytest
import torch

from zachvit_timm.data import prepare
from zachvit_timm.data.lung.pixels import ExamPixels
from zachvit_timm.data.lung.regimes import Regime
from zachvit_timm.data.pixel_cache import PixelCache
from zachvit_timm.data.samples import open_samples
from zachvit_timm.engine import evaluate, load_model, predict, train
from zachvit_timm.errors import InputError
from zachvit_timm.specs import Layout, Preprocess

QUICK = {"epochs": 2, "image_size": 64}


def predictions(run, split="test"):
    return [row for row in csv.DictReader((run / "predictions.csv").read_text().splitlines()) if row["split"] == split]


def test_folds_score_each_patient_once(cohort, tmp_path):
    record = train(cohort, tmp_path, folds=3, image_size=64, epochs=15)
    assert sorted(row["patient"] for row in predictions(tmp_path)) == [f"{at:03}" for at in range(16)]
    assert (record["test"]["count"], record["test"]["unit"], len(record["folds"])) == (16, "patients", 3)
    assert record["test"]["roc_auc"] > 0.9 and record["data"]["positive_class"] == "abnormal"
    with pytest.raises(InputError, match="used all of it"):
        evaluate(tmp_path, cohort)


@pytest.mark.parametrize(("regime", "each"), [("0_2", 48), ("random", 1), ("SVI", 1)])
def test_only_training_exams_are_augmented(cohort, tmp_path, monkeypatch, regime, each):
    augmented, seen = ExamPixels.augmented, set()

    def spy(self, rows, numbers, regime, rng):
        seen.update(self.samples.ids[row] for row in rows if regime.name != "vis")
        return augmented(self, rows, numbers, regime, rng)

    monkeypatch.setattr(ExamPixels, "augmented", spy)
    record = train(cohort, tmp_path, ssda=regime, epochs=1, image_size=64)
    held_out = {row["patient"] for split in ("validation", "test") for row in predictions(tmp_path, split)}
    trained = 16 - len(held_out)
    assert len(held_out) >= 4 and not seen & held_out and len(seen) > trained / 2  # a balanced epoch may miss some
    assert record["data"]["examples_per_epoch"] == trained * each


@pytest.mark.parametrize("kind", ["tiles", "strides"])
def test_random_variants_neither_pile_up_nor_depend_on_earlier_ones(cohort, kind):
    def draw(exams, seed):
        return exams.augmented([0], [0], Regime("random"), np.random.default_rng(seed))

    preprocess = Preprocess((3, 64, 64), layout=Layout(kind, size=64))
    used, fresh = (PixelCache()(open_samples(cohort), preprocess, np.arange(1)) for _ in range(2))
    images = [draw(used, seed) for seed in range(50)]
    assert torch.equal(images[-1], draw(fresh, 49)) and not torch.equal(images[-1], images[0])
    composer = used._recent(0)
    assert max(len(composer._strips), len(composer._shuffles)) <= len(composer.views)


def test_prepared_exams_train_as_their_manifest_does(cohort, tmp_path):
    prepare(cohort, tmp_path / "prepared", size=64)
    train(tmp_path / "prepared", tmp_path / "a", **QUICK)
    train(cohort, tmp_path / "b", **QUICK)
    assert predictions(tmp_path / "a") == predictions(tmp_path / "b")
    for clash in ({"floor": 5}, {"recipe": "paper-lung"}):
        with pytest.raises(InputError, match="was prepared as"):
            train(tmp_path / "prepared", tmp_path / "c", **clash)


def test_predict_applies_the_stored_preprocessing(cohort, tmp_path, folders):
    train(cohort, tmp_path / "run", recipe="paper-lung", roi="4,4,60,40", ssda="VIS", **QUICK)
    assert load_model(tmp_path / "run").preprocess.layout == Layout("strides", (4, 4, 60, 40), 93, 64)
    row = predictions(tmp_path / "run")[0]
    clips = sorted(cohort.parent.glob(f"{int(row['patient'])}_*.dcm"))
    lines = [f"{row['patient']},{at},{clip}" for at, clip in enumerate(clips)]
    (tmp_path / "new.csv").write_text("\n".join(["patient,view,path", *lines]))
    for inputs in (clips, tmp_path / "new.csv"):
        (made,) = predict(tmp_path / "run", inputs)
        assert made.probabilities["abnormal"] == pytest.approx(float(row["abnormal"]), abs=1e-5)
    with pytest.raises(InputError, match="holds images, but the model was trained on exams"):
        evaluate(tmp_path / "run", folders)
