"""Run records as a leaderboard keeps them: read from folders, cut down to what it shows, and one to a line."""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..artifacts.model_folder import CONFIG
from ..artifacts.record import RECORD, current_record
from ..errors import blame
from ..specs import RunSpec
from ..storage import WORK, digest, read_json

RECORDS = "records.jsonl"
Record = dict[str, Any]
METRIC_NAMES = {"macro_f1": "macro-F1", "roc_auc": "ROC-AUC", "balanced_accuracy": "balanced accuracy"}
DEFAULTS: dict[str, Any] = dataclasses.asdict(RunSpec()) | {"by": []}
# The settings that name a folder, and the setting that has the digest of what it holds.
FOLDERS = {"model": "model_weights", "teacher": "teacher_weights", "unlabelled": "unlabelled_content"}
_WHOLE = "format_version", "recipe", "parameters", "input_size", "precision", "hardware"
_DATA = "fingerprint", "classes", "exams", "train", "validation", "taught", "examples_per_epoch"
_AS_STORED = "as_stored"


def rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: rounded(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(rounded, value))
    return round(value, 5) if isinstance(value, float) else value


def _scores(scores: dict[str, Any]) -> dict[str, Any]:
    kept = {key: scores[key] for key in (*METRIC_NAMES, "accuracy", "count", "unit")}
    intervals = {key: ends for key, ends in scores.get("intervals", {}).items() if key in METRIC_NAMES}
    return dict(rounded(kept | ({"intervals": intervals} if intervals else {})))


def _cut(record: Record) -> Record:
    """Summaries, subgroups, curves of the loss and scores by class stay with the run."""
    bench = record.get("bench") or {"dataset": f"data {record['data']['fingerprint'][:6]}", "roc": None}
    return {key: record[key] for key in _WHOLE} | {
        "settings": record["settings"] | {"by": []},
        "data": {key: record["data"][key] for key in _DATA},
        "validation": _scores(record["validation"]),
        "test": _scores(record["test"]),
        "timing": rounded({key: record["timing"][key] for key in ("train_seconds", "images_per_second")}),
        "versions": {key: record["versions"][key] for key in ("zachvit-timm", "torch", "timm")},
        "bench": {"dataset": bench["dataset"], "roc": bench["roc"]}
        | {key: bench[key] for key in ("architecture", "card") if key in bench},
    }


def _record(stored: Record, name: object) -> Record:
    with blame(name, "is not a whole run record"):
        record = _cut(dict(current_record(stored, name)))
        record["settings"] = DEFAULTS | record["settings"]
        return record


def read_run(path: Path) -> Record:
    """From a run.json. A run that started from a folder does not name its architecture there."""
    record = _record(read_json(path), path)
    if record["settings"].get(FOLDERS["model"]) and (config := path.with_name(CONFIG)).is_file():
        record["bench"]["architecture"] = read_json(config).get("architecture")
    return record


def parse_records(content: bytes, name: object) -> Iterator[Record]:
    """From a records.jsonl. A line of an older format may hold more than is shown, and is written back as it was."""
    for number, line in enumerate(content.splitlines(), 1):
        if line.strip():
            with blame(where := f"{name}, line {number}", "cannot be read"):
                stored = dict(json.loads(line))
            record = _record(stored, where)
            yield record | ({_AS_STORED: stored} if stored["format_version"] < record["format_version"] else {})


def find_records(folder: Path) -> Iterator[Record]:
    """Of every records.jsonl and run.json below the folder."""
    for path in sorted(folder.rglob(RECORDS)):
        yield from parse_records(path.read_bytes(), path)
    yield from (read_run(path) for path in sorted(folder.rglob(RECORD)) if WORK not in path.parts)


def release(record: Record) -> str:
    return str(record["versions"]["zachvit-timm"])


def architecture(record: Record) -> str | None:
    settings = record["settings"]
    return record["bench"].get("architecture") if settings.get(FOLDERS["model"]) else settings["model"].split(".")[0]


def asked(record: Record) -> dict[str, Any]:
    """The settings that are not the defaults."""
    return {name: value for name, value in record["settings"].items() if value != DEFAULTS.get(name)}


def by_content(record: Record) -> dict[str, Any]:
    """`asked`, without the names of folders: their digests say what they are."""
    settings = asked(record)
    return {name: value for name, value in settings.items() if FOLDERS.get(name) not in settings}


def run_key(record: Record) -> str:
    facts = record["data"]["fingerprint"], record["recipe"], release(record), record["precision"]
    return digest(by_content(record), *facts)


def distinct(records: Iterable[Record]) -> list[Record]:
    """In a fixed order. Of a run that was found twice, the later one counts."""
    return [record for _, record in sorted({run_key(record): record for record in records}.items())]


def as_lines(records: Iterable[Record]) -> str:
    stored = (record.get(_AS_STORED) or record | {"settings": asked(record)} for record in records)
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in stored)
