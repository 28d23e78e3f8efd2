import numpy as np
import pytest

from zachvit_timm.scoring.predictions import Predictions, save_predictions
from zachvit_timm.storage import write_json


def _predictions(labels, probabilities, **fields):
    """One probability per row stands for two classes. Patients are the groups, unless groups are given."""
    probabilities = np.array(probabilities, float)
    if probabilities.ndim == 1:
        probabilities = np.stack([1 - probabilities, probabilities], 1)
    ids = [f"{at}.png" for at in range(len(labels))]
    fields = {"classes": tuple("abcdefgh"[: probabilities.shape[1]]), "ids": ids, "keys": ids} | fields
    fields.setdefault("groups", fields.get("patients", ids))
    for name in {"groups", "patients", "folds"} & set(fields):
        fields[name] = np.array(fields[name], str)
    fields["columns"] = {name: np.array(cells, str) for name, cells in fields.get("columns", {}).items()}
    return Predictions(labels=np.array(labels), probabilities=probabilities, **fields)


@pytest.fixture(scope="session")
def predictions():
    return _predictions


@pytest.fixture
def saved(tmp_path):
    """Writes test predictions as an evaluation folder."""

    def save(name, test):
        (folder := tmp_path / name).mkdir()
        positive = None if test.positive is None else test.classes[test.positive]
        write_json(folder / "evaluation.json", {"data": {"classes": test.classes, "positive_class": positive}})
        save_predictions(folder / "predictions.csv", {"test": test})
        return folder

    return save
