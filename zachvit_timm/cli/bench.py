"""Run a suite of data sets x models x settings x seeds. The same command again does only what is missing."""

import os
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from ..errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("suite", metavar="SUITE", help="a TOML file, or hzach-vit, zach-vit or quick")
    add("--out", metavar="DIR", help="the folder for the runs")
    add("--data", action="append", default=[], metavar="[NAME=]DATA", help="replaces the suite's data sets; may repeat")
    add(
        "--processes",
        type=int,
        metavar="N",
        help="(default: one per GPU, or per core up to 8; 1 under a launcher)",
    )
    add("--at-once", type=int, metavar="N", help="runs that each process trains side by side on its GPU (default: 1)")
    add("--push-to", metavar="NAMESPACE", help="publish each entry's best model on validation, and the leaderboard")
    add("--public", action="store_true", help="publish them as public repositories")
    add("--dry-run", action="store_true", help="list the runs and their count; download nothing")


def _named(text: str) -> tuple[str, str]:
    name, _, data = text.partition("=")
    return (name, data) if data and not os.path.exists(text) else (Path(text).resolve().stem, text)


def run(
    suite: str,
    data: list[str],
    dry_run: bool,
    public: bool,
    push_to: str | None = None,
    out: str | None = None,
    processes: int | None = None,
    **options: Any,
) -> int:
    from ..bench import bench, read_suite

    if len(datasets := dict(map(_named, data))) < len(data):
        raise InputError("two --data options have the same name. Name them, as in --data NAME=DATA.")
    if dry_run:
        jobs = read_suite(suite, datasets)
        print(*jobs, f"{len(jobs)} runs", sep="\n")
        return 0
    if out is None:
        raise InputError("give the folder for the runs with --out DIR.")
    if push_to:
        from ..hub import check_access, push_sweep

        if any(_named(text)[1] == text for text in data):
            raise InputError("--push-to publishes the names of data sets. Choose them, as in --data NAME=DATA.")
        check_access(f"{push_to}/name")
    sweep = bench(suite, out, datasets, processes, fresh=True, **options)
    if os.environ.get("RANK", "0") == "0":
        causes: dict[str, list[str]] = {}
        for job, cause in sweep.failed.items():
            causes.setdefault(cause, []).append(job)
        for cause, (first, *more) in causes.items():
            print(f"zachvit: {first}{f' and {len(more)} more' if more else ''} failed: {cause}", file=sys.stderr)
        print(f"{len(sweep.finished)} runs finished, {len(sweep.failed)} failed. Next: zachvit leaderboard {out}")
        if push_to and sweep.finished:
            print(*push_sweep(sweep.finished, push_to, public), sep="\n")
    return int(bool(sweep.failed))
