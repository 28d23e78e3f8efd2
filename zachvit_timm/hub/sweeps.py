"""What is published of a sweep: its best models, and its rows added to the leaderboard that is already there."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from ..artifacts.record import RECORD
from ..bench.board import FILES, Evidence, leaderboard_files
from ..bench.grouping import contests
from ..bench.records import FOLDERS, RECORDS, Record, distinct, parse_records, read_run, run_key
from ..bench.timings import TIMINGS, Measurement, parse_timings, workload
from ..errors import blame
from ..storage import digest, read_json
from .card import public_name
from .publishing import push
from .upload import download, upload

_README = "README.md"
_FIRST_FORMS = _README, *FILES[1:3]  # all that release 0.1.0 published
_OUR_WORDS = {"recipe", "ssda", "layout", "roi", "model_content", "teacher_content", *FOLDERS.values()}


def _public(record: Record) -> Record:
    """Any text in the settings that the user chose, such as a column's name, gives way to a digest."""
    settings = record["settings"]
    public = {role: public_name(settings, role) for role in ("model", "teacher")}
    if settings["unlabelled"]:
        public["unlabelled"] = f"images {settings.get(FOLDERS['unlabelled'], '')[:8]}".strip()
    for name, value in settings.items():
        own = name in _OUR_WORDS or name == "positive_class" or (name, value) == ("group_column", "none")
        if isinstance(value, str) and not own:
            public.setdefault(name, f"column {digest(value)[:6]}")
    return record | {"settings": settings | public}


def _slug(*texts: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", " ".join(texts).lower())[:88].strip("-_")


def _push_best(records: Sequence[Record], folders: dict[str, Path], namespace: str, public: bool) -> list[str]:
    """For each row with runs in `folders`: its best run on validation, unless that is one from an earlier push."""
    urls = []
    for contest in contests(records):
        for entry in contest.entries:
            setting, method = entry.chosen(contest.metric), entry.method
            scores = setting.scores("validation", contest.metric)
            best = setting.runs[max(sorted(setting.runs), key=lambda seed: scores.get(seed, 0))]
            if (folder := folders.get(run_key(best))) is None:
                continue
            own = [run for tried in entry.settings for run in tried.runs.values()]
            held = {card.rpartition("/")[2] for run in own if (card := run["bench"].pop("card", None))}
            taken = {run["bench"].get("card", "").rpartition("/")[2] for run in records}
            name = _slug(contest.dataset, method.model, contest.protocol, method.recipe, method.start)
            name = min(held, default=f"{name}-{run_key(best)[:6]}" if name in taken else name)
            data_name = None if read_json(folder / RECORD)["data"]["credit"] else contest.dataset
            best["bench"]["card"] = push(folder, f"{namespace}/{name}", public, data_name=data_name).url
            urls.append(best["bench"]["card"])
    return urls


def _measurements(there: dict[str, bytes], runs: Sequence[Path], repo_id: str) -> list[Measurement]:
    """Those on the Hub, then those that `leaderboard --measure` left in the sweep's folder."""
    found = []
    if TIMINGS in there:
        with blame(name := f"{repo_id}/{TIMINGS}", "cannot be read"):
            found += parse_timings(json.loads(there[TIMINGS]), name)
    for path in filter(Path.is_file, sorted({run.parent.parent / TIMINGS for run in runs})):
        found += parse_timings(read_json(path), path)
    return found


def push_sweep(runs: Sequence[Path], namespace: str, public: bool = False) -> list[str]:
    """Publish each row's best run on validation, then the leaderboard with these runs added. Returns the addresses."""
    repo_id = f"{namespace}/zachvit-leaderboard"
    there, commit = download(repo_id, [RECORDS, TIMINGS])
    files = {}
    if RECORDS not in there:  # rows without records cannot join the new tables, so they are kept beside them
        files = {f"earlier/{name}": content for name, content in download(repo_id, _FIRST_FORMS)[0].items()}
    known = {run_key(record): record for record in parse_records(there.get(RECORDS, b""), f"{repo_id}/{RECORDS}")}
    folders = {}
    for folder in runs:
        key = run_key(record := _public(read_run(folder / RECORD)))
        record["bench"] = (known[key]["bench"] if key in known else {}) | record["bench"]
        known[key], folders[key] = record, folder
    records = distinct(known.values())
    needed = set(map(workload, records))
    measurements = [one for one in _measurements(there, runs, repo_id) if one["workload"] in needed]

    urls = _push_best(records, folders, namespace, public)
    for name, text in leaderboard_files(Evidence(records, measurements)).items():
        files[_README if name == FILES[0] else name] = text.encode()
    return [*urls, upload(repo_id, files, public, after=commit)]
