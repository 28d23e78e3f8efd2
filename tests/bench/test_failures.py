import json
import shutil

import pytest

from zachvit_timm.bench import bench, leaderboard


def fail(board, run, error, **more):
    (board.runs / "failed").mkdir(exist_ok=True)
    stored = {"format_version": 1, "run": run, "error": error, "time": 0.0, **more}
    (board.runs / "failed" / f"{'a' * 16}.json").write_text(json.dumps(stored))


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("/home/SECRET name/a.png: is cut short.", "is cut short."),
        ("SECRET: patient 'SECRET 7' has two labels.", "patient … has two labels."),
        ("OSError: cannot open. Tried SECRET name/x", "OSError: cannot open …"),
        ("RuntimeError: no memory (at C:\\SECRET)\nSECRET", "RuntimeError: no memory …"),
        ("data: 2 files are missing: SECRET.dcm, SECRET", "2 files are missing …"),
        ("the loss stopped being finite in epoch 3. Lower --lr from 0.5.", "the loss stopped being finite in epoch 3."),
    ],
)
def test_failures_are_shown_without_paths_or_ids(board, error, cause):
    run = "my cells /SECRET dir/final seed=3 shots=5 teacher=/a SECRET/b group_column=SECRET"
    fail(board, run, error, dataset="my cells", model="/SECRET dir/final")
    board(({}, 0.5, [0.5]))
    assert f"| my cells | final | shots 5 | 3 | {cause}" in board.markdown and "1 that failed" in board.markdown
    assert "SECRET" not in board.everything


def test_a_failure_stays_with_the_records_until_its_run_finishes(board):
    fail(board, "my cells zachvit seed=0 shots=5", "MemoryError: none left")
    alike = {"dataset": "my cells", "shots": 5}
    board((alike, 0.5, [0.5]))
    shutil.rmtree(board.runs / "failed")
    board((alike | {"shots": 6}, 0.5, [0.5]))
    assert "| my cells | zachvit | shots 5 | 0 | MemoryError: none left |" in board.markdown
    board((alike | {"pretrained": True}, 0.5, [0.5]))
    assert board.summary["failed"] == 0 and not (board.out / "failures.json").exists()


def test_a_sweep_in_which_nothing_finished_still_has_a_leaderboard(board, tmp_path):
    (tmp_path / "suite.toml").write_text('seeds = [9, 10]\ndata = {gone = "nowhere"}\nruns = [{model = "zachvit"}]')
    bench(tmp_path / "suite.toml", board.runs)
    for folder in (board.runs, board.out):
        leaderboard([folder], board.out)
        assert "| gone | zachvit | 9, 10 | no such file or folder" in board.markdown and not board.rows
