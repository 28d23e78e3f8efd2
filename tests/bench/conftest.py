import copy
import csv
import json
from pathlib import Path

import pytest

from zachvit_timm import __version__
from zachvit_timm.artifacts.record import current_record
from zachvit_timm.bench import leaderboard
from zachvit_timm.specs import RunSpec

_STORED = json.loads((Path(__file__).parents[1] / "fixtures/v1/image_run/run.json").read_text())


def _record(changes, seed, validation, test):
    record, changes = copy.deepcopy(dict(current_record(_STORED, "fixture"))), dict(changes)
    dataset = changes.pop("dataset", "cells")
    record["data"] |= {"fingerprint": changes.pop("fingerprint", dataset), "classes": list("abc")}
    record["data"] |= changes.pop("data", {})
    record["recipe"] |= changes.pop("resolved", {})
    record["versions"]["zachvit-timm"] = changes.pop("release", __version__)
    record |= {"precision": changes.pop("precision", "float32"), "input_size": [3, 32, 32]}
    record["bench"] = {"dataset": dataset, "sharing": 1, "roc": [0, test, 1]}
    record["settings"] = vars(RunSpec("zachvit", seed=seed, pretrained=False)) | changes
    record["validation"]["macro_f1"], record["test"]["macro_f1"] = validation, test
    return record


class Board:
    """Makes a leaderboard from cases of (changes, validation score, test scores by seed), and returns its CSV rows."""

    def __init__(self, folder):
        self.runs, self.out = folder / "runs", folder / "out"
        self.runs.mkdir()

    def __call__(self, *cases):
        records = [
            _record(changes, seed, validation, test)
            for changes, validation, tests in cases
            for seed, test in (tests.items() if isinstance(tests, dict) else enumerate(tests))
        ]
        (self.runs / "records.jsonl").write_text("\n".join(map(json.dumps, records)))
        leaderboard([self.runs, self.runs], self.out)
        return self.rows

    @property
    def rows(self):
        with (self.out / "leaderboard.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    @property
    def markdown(self):
        return (self.out / "LEADERBOARD.md").read_text("utf-8")

    @property
    def summary(self):
        return json.loads((self.out / "leaderboard.json").read_text())

    @property
    def everything(self):
        return "".join(path.read_text("utf-8") for path in self.out.iterdir())


@pytest.fixture
def board(tmp_path):
    return Board(tmp_path)


@pytest.fixture(scope="module")
def shared_board(tmp_path_factory):
    return Board(tmp_path_factory.mktemp("board"))
