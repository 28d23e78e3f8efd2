"""A sweep's leaderboard on the Hub grows with each push."""

import csv
import io
import json

import pytest
from helpers import write_folders

from zachvit_timm.bench import bench, leaderboard, measuring
from zachvit_timm.errors import InputError
from zachvit_timm.hub import push_sweep

BOARD = "me/zachvit-leaderboard"


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory):
    """The run folders of three sweeps: two seeds on one data set, and other data under the same name."""
    home, found = tmp_path_factory.mktemp("sweeps"), []
    for at, (data, seed) in enumerate([(1, 1), (1, 2), (2, 1)]):
        write_folders(home / f"data{at}", seed=data)
        run = '{model = "zachvit", pretrained = false, epochs = 1, image_size = 32}'
        (home / "suite.toml").write_text(f'seeds = [{seed}]\ndata = {{cells = "data{at}"}}\nruns = [{run}]')
        found.append(bench(home / "suite.toml", home / f"out{at}").finished)
    return found


def rows(hub):
    return list(csv.DictReader(io.StringIO(hub.repos[BOARD]["files"]["leaderboard.csv"].decode())))


def test_later_pushes_keep_the_rows_and_models_that_are_there(hub, sweeps, monkeypatch):
    monkeypatch.setattr(measuring, "SECONDS", 0.01)
    leaderboard([sweeps[0][0].parents[1]], sweeps[0][0].parents[1], measure=True)
    model, _ = push_sweep(sweeps[0], "me")
    assert hub.repos[model.removeprefix(f"{hub.url}/")]["files"]["report.png"].startswith(b"\x89PNG")
    for _ in range(2):
        push_sweep(sweeps[1], "me")
    assert [(row["dataset"], row["seeds"], row["card"]) for row in rows(hub)] == [("cells", "2", model)]
    assert hub.repos[BOARD]["parent"] == "a" * 40
    other, _ = push_sweep(sweeps[2], "me")
    assert {row["card"]: row["seeds"] for row in rows(hub)} == {model: "2", other: "1"} and len(hub.repos) == 3
    assert all(float(row["latency_ms"]) > 0 for row in rows(hub))
    assert f"[card]({model})" in hub.repos[BOARD]["files"]["README.md"].decode()


def test_a_leaderboard_without_records_is_kept_beside_the_new_one(hub, sweeps):
    old = {"README.md": b"old rows", "leaderboard.csv": b"a,b"}
    hub.repos[BOARD] = {"private": True, "files": dict(old), "commits": 1}
    for runs in sweeps[:2]:
        push_sweep(runs, "me")
    assert {name: hub.repos[BOARD]["files"][f"earlier/{name}"] for name in old} == old


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"{", "records.jsonl, line 1: cannot be read"), (json.dumps({"format_version": 99}).encode(), "Upgrade")],
)
def test_records_that_cannot_be_read_are_not_replaced(hub, sweeps, content, message):
    hub.repos[BOARD] = {"private": True, "files": {"records.jsonl": content}, "commits": 1}
    with pytest.raises(InputError, match=message):
        push_sweep(sweeps[0], "me")
    assert not hub.received


def test_a_refused_read_sends_nothing_and_a_push_in_between_is_reported(hub, sweeps):
    push_sweep(sweeps[0], "me")
    hub.received, hub.refusal = b"", (403, "")
    with pytest.raises(InputError, match="cannot be read before it is added to"):
        push_sweep(sweeps[1], "me")
    assert not hub.received
    hub.refusal, hub.commit_failure = None, 412
    with pytest.raises(InputError, match="was changed during this push"):
        push_sweep(sweeps[1], "me")
