import json

import pytest
from helpers import write_folders
from huggingface_hub import ModelCard

from zachvit_timm.artifacts.licences import combined, run_licences
from zachvit_timm.engine import train
from zachvit_timm.hub import push

QUICK = {"epochs": 1, "image_size": 32}


def card(run, **options):
    return ModelCard(push(run, "me/a", dry_run=True, **options).files["README.md"].decode())


@pytest.mark.parametrize(
    ("licences", "expected"),
    [
        ("mit cc0-1.0", "mit"),
        ("apache-2.0 cc-by-4.0", "cc-by-4.0"),
        ("mit cc-by-nc-4.0 cc-by-4.0", "cc-by-nc-4.0"),
        ("cc-by-sa-4.0 cc-by-4.0", "cc-by-sa-4.0"),
        ("cc-by-nc-sa-4.0 cc-by-nc-4.0", "cc-by-nc-sa-4.0"),
        ("cc-by-sa-4.0 cc-by-nc-4.0", "other"),
        ("cc-by-sa-4.0 cc-by-nc-sa-4.0", "other"),
        ("gpl-3.0", "gpl-3.0"),
        ("mit a-vendors-terms", "other"),
        ("cc-by-4.0 unstated", "unknown"),
    ],
)
def test_the_strictest_licence_holds(licences, expected):
    assert combined(licences.split()) == expected


def test_licences_pass_through_the_hub_teachers_and_folders(hub, folders, tmp_path, caplog):
    first, second, third = (tmp_path / name for name in "abc")
    train(folders, first, model="zachvit.blood", **QUICK)
    assert card(first).data.license == "unknown"
    assert card(first, licence="MIT").data.license == "cc-by-4.0" and "bound by cc-by-4.0, mit" in caplog.text
    push(first, "me/teacher", licence="cc-by-nc-4.0")
    config = json.loads(hub.repos["me/teacher"]["files"]["config.json"])
    assert config["pretrained_cfg"]["license"] == "cc-by-nc-4.0"

    other = write_folders(tmp_path / "other", seed=7)
    train(other, second, model="zachvit", pretrained=False, teacher="hf-hub:me/teacher", **QUICK)
    assert "- the teacher: cc-by-4.0, cc-by-nc-4.0" in card(second).text and "starting weights" not in card(second).text
    train(other, third, model=second, **QUICK)
    made = card(third, licence="mit")
    assert made.data.license == "cc-by-nc-4.0"
    assert "- the data: mit\n- the starting weights: cc-by-4.0, cc-by-nc-4.0, mit\n" in made.text

    record = json.loads((first / "run.json").read_text())
    assert run_licences({key: record[key] for key in ("settings", "data")}) == record["licences"]  # an older record
    record["data"]["credit"] = {"name": "Skin", "licence": "cc-by-nc-4.0"}
    del record["licences"]
    (first / "run.json").write_text(json.dumps(record))
    assert card(first).data.license == card(first, licence="mit").data.license == "cc-by-nc-4.0"
