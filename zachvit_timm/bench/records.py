"""Run records, read from folders and grouped so that only repeats of one setting are ever averaged."""

import collections
import json
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..artifacts.record import RECORD, current_record
from ..errors import InputError, blame
from ..storage import WORK, digest, read_json

RECORDS = "records.jsonl"
Record = dict[str, Any]
_TUNED = ("curvature", "lr", "epochs", "batch_size", "image_size", "class_weights", "floor", "roi")
_KEPT = ("format_version", "settings", "recipe", "data", "parameters", "validation", "test", "timing", "hardware")


def _found(folder: Path) -> Iterator[tuple[Path, Record]]:
    for path in sorted(folder.rglob(RECORDS)):
        with blame(path, "cannot be read"):
            yield from [(path, json.loads(line)) for line in path.read_bytes().splitlines() if line.strip()]
    yield from ((path, read_json(path)) for path in sorted(folder.rglob(RECORD)) if WORK not in path.parts)


def _arithmetic(record: Record) -> tuple[str, bool]:
    """The release, and whether a GPU trained in bfloat16. Runs that differ in either are not repeats."""
    return record["versions"]["zachvit-timm"], bool(record["hardware"]["gpu"])


def run_key(record: Record) -> str:
    return digest(record["data"]["fingerprint"], record["settings"], record["recipe"], _arithmetic(record))


def read_records(folders: Iterable[str | Path]) -> list[Record]:
    """Every run.json and records.jsonl below the folders, in a fixed order. A run found twice counts once."""
    records = {}
    for folder in map(Path, folders):
        found = list(_found(folder))
        if not found:
            raise InputError(f"{folder}: holds no {RECORD} or {RECORDS}.")
        for path, record in found:
            with blame(path, "is not a whole run record"):
                record = dict(current_record(record, path))
                unnamed = {"dataset": f"data {record['data']['fingerprint'][:6]}", "latency_ms": None, "roc": None}
                kept = {key: record[key] for key in (*_KEPT, "versions")} | {"bench": record.get("bench", unnamed)}
                for split in ("validation", "test"):  # the tables by class and the confusion counts stay with the run
                    kept[split] = {
                        key: cell for key, cell in kept[split].items() if key not in ("per_class", "confusion")
                    }
                records[run_key(record)] = kept
    return [records[key] for key in sorted(records)]


@dataclass(frozen=True, eq=False)
class Setting:
    """Runs that differ in their seed alone."""

    runs: dict[int, Record]

    @property
    def first(self) -> Record:
        return self.runs[min(self.runs)]

    @property
    def label(self) -> str:
        settings = self.first["settings"]
        return ", ".join(f"{name} {settings[name]}" for name in _TUNED if settings[name] is not None)

    def timed(self) -> tuple[str, list[Record]]:
        """The machine that did most of the runs, and those runs: times from several machines are not mixed."""

        def machine(run: Record) -> str:
            return f"{run['hardware']['gpu'] or run['hardware']['cpu']} (threads: {run['hardware']['threads']})"

        return max(_grouped(self.runs.values(), machine).items(), key=lambda group: len(group[1]))

    def scores(self, split: str, metric: str) -> dict[int, float]:
        return {seed: run[split][metric] for seed, run in sorted(self.runs.items()) if run[split][metric] is not None}

    def mean(self, split: str, metric: str) -> float:
        return statistics.fmean(self.scores(split, metric).values() or [float("nan")])


def best(settings: Sequence[Setting], split: str, metric: str) -> Setting:
    """Among those with the most seeds, so that one lucky run of an unfinished sweep cannot win."""
    return max(settings, key=lambda setting: (len(setting.scores(split, metric)), setting.mean(split, metric)))


@dataclass(frozen=True, eq=False)
class Entry:
    """A row of the leaderboard: a model under a recipe, with the settings that were tried for it."""

    model: str
    start: str
    recipe: str
    settings: list[Setting]

    @property
    def name(self) -> str:
        return f"{self.model} ({self.recipe}, {self.start})"


@dataclass(frozen=True, eq=False)
class Contest:
    """Entries that saw the same data, with the same number of shots and folds."""

    dataset: str
    protocol: str
    binary: bool
    entries: list[Entry]

    @property
    def title(self) -> str:
        return f"{self.dataset}, {self.protocol}"

    @property
    def metric(self) -> str:
        return "roc_auc" if self.binary else "macro_f1"


def _entry_key(record: Record) -> tuple[str, str, str]:
    settings, recipe = record["settings"], record["recipe"]
    pretrained = settings["pretrained"]

    def named(role: str) -> str:  # folders of one name may hold different things
        content = settings.get(f"{role}_weights") or settings.get("unlabelled_content" if role == "unlabelled" else "")
        return f"{settings[role]} [{content[:6]}]" if content and content[:6] not in settings[role] else settings[role]

    start = "pretrained" if pretrained else "from scratch"
    if settings["teacher"]:
        start = f"{'pretrained, ' * pretrained}distilled from {named('teacher')}"
        start += f" with {named('unlabelled')}" if settings["unlabelled"] else ""
    exams = f", {recipe['layout']['kind']}, SSDA {recipe['ssda']}" if record["data"]["exams"] else ""
    threshold = f", sensitivity {settings['sensitivity']}" if settings["sensitivity"] else ""
    return named("model"), start, settings["recipe"] + exams + threshold


def _grouped(records: Iterable[Record], key: Any) -> dict[Any, list[Record]]:
    groups = collections.defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return dict(sorted(groups.items()))


def _settings(records: list[Record]) -> list[Setting]:
    def key(record: Record) -> str:  # the default length follows the size of a split, which may vary with the seed
        return digest(record["settings"] | {"seed": None}, record["recipe"] | {"epochs": None}, _arithmetic(record))

    return [Setting({run["settings"]["seed"]: run for run in runs}) for runs in _grouped(records, key).values()]


def _data_names(records: Sequence[Record]) -> dict[str, str]:
    """One name for each content: the commonest. Different contents of one name are told apart."""
    by_content = _grouped(records, lambda record: record["data"]["fingerprint"])
    names = {key: statistics.mode(sorted(run["bench"]["dataset"] for run in runs)) for key, runs in by_content.items()}
    releases = {key: max(_arithmetic(run)[0] for run in runs) for key, runs in by_content.items()}

    def distinct(key: str) -> str:
        others = [releases[other] for other in names if other != key and names[other] == names[key]]
        if releases[key] in others:
            return f"{names[key]} [{key[:6]}]"
        return (
            f"{names[key]} (release {releases[key]})" if any(other > releases[key] for other in others) else names[key]
        )

    return {key: distinct(key) for key in names}


def contests(records: Sequence[Record]) -> list[Contest]:
    def key(record: Record) -> tuple[str, int, str]:
        settings = record["settings"]
        folds = (
            f"{settings['folds']} folds"
            if settings["folds"]
            else settings["folds_by"] and f"folds by {settings['folds_by']}"
        )
        return names[record["data"]["fingerprint"]], settings["shots"] or 0, folds or ""

    names, found = _data_names(records), []
    for (name, shots, folds), runs in _grouped(records, key).items():
        protocol = (f"{shots} shots" if shots else "all training data") + (f", {folds}" if folds else "")
        entries = [
            Entry(model, start, recipe, _settings(same))
            for (model, start, recipe), same in _grouped(runs, _entry_key).items()
        ]
        found.append(Contest(name, protocol, len(runs[0]["data"]["classes"]) == 2, entries))
    return found
