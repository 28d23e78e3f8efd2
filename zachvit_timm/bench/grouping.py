"""Records into tables, rows and settings, by content, so that only repeats of one setting are ever averaged."""

import collections
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..models.traits import traits_of
from ..storage import digest
from .records import FOLDERS, Record, by_content, release

SCRATCH = "from scratch"
_TUNED = "curvature", "batch_size", "class_weights", "mirror", "floor", "roi"
Names = dict[tuple[str, str], str]  # by role and content


@dataclass(frozen=True, eq=False)
class Setting:
    """Runs that differ in their seed alone."""

    runs: dict[int, Record]

    @property
    def first(self) -> Record:
        return self.runs[min(self.runs)]

    @property
    def label(self) -> str:
        """What was asked for, besides the rate, length and image size that describe every run."""
        settings = self.first["settings"]
        return ", ".join(f"{name} {settings[name]}" for name in _TUNED if settings[name] is not None)

    def scores(self, split: str, metric: str) -> dict[int, float]:
        return {seed: run[split][metric] for seed, run in sorted(self.runs.items()) if run[split][metric] is not None}

    def mean(self, split: str, metric: str) -> float | None:
        scores = self.scores(split, metric).values()
        return statistics.fmean(scores) if scores else None


@dataclass(frozen=True, order=True)
class Method:
    """What makes a row the same row on another data set."""

    model: str
    start: str
    recipe: str
    precision: str

    def __str__(self) -> str:
        return f"{self.model} ({self.start}, {self.recipe}, {self.precision})"


@dataclass(frozen=True, eq=False)
class Entry:
    """A row of the leaderboard, with the settings that were tried for it."""

    method: Method
    settings: list[Setting]

    def chosen(self, metric: str) -> Setting:
        """The best on validation of those with the most seeds: one lucky run of an unfinished sweep cannot win."""
        return max(self.settings, key=lambda one: (len(one.runs), one.mean("validation", metric) or 0))


@dataclass(frozen=True, eq=False)
class Contest:
    """Entries of one release that saw the same data under the same protocol."""

    release: str
    dataset: str
    protocol: str
    binary: bool
    entries: list[Entry]

    @property
    def metric(self) -> str:
        return "roc_auc" if self.binary else "macro_f1"


def grouped(items: Iterable[Any], key: Callable[[Any], Any]) -> dict[Any, list[Any]]:
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _named(record: Record, role: str) -> tuple[str, str]:
    """What the run calls its data, model, teacher or unlabelled images, and their digest, if they have one."""
    if role == "data":
        return record["bench"]["dataset"], record["data"]["fingerprint"]
    settings = record["settings"]
    name, weights = settings[role] or "", settings.get(f"{role}_content")
    return name, settings.get(FOLDERS[role]) or (f"{weights} {name}" if weights else "")  # models may share weights


def _names(records: Sequence[Record]) -> Names:
    """One name for each content: the commonest. Different contents of one name are told apart."""
    found: Names = {}
    for role in ("data", *FOLDERS):
        pairs = sorted(pair for record in records if (pair := _named(record, role))[1])
        names = {key: statistics.mode(same)[0] for key, same in grouped(pairs, lambda pair: pair[1]).items()}
        counts = collections.Counter(names.values())
        found |= {(role, key): f"{name} [{key[:6]}]" if counts[name] > 1 else name for key, name in names.items()}
    return found


def _name(record: Record, role: str, names: Names) -> str:
    name, content = _named(record, role)
    return names.get((role, content), name)


def _method(record: Record, names: Names) -> Method:
    settings, recipe = record["settings"], record["recipe"]
    general = settings.get("model_content") and traits_of(settings["model"]).general
    start = "general weights" if general else "pretrained" if settings["pretrained"] else SCRATCH
    if settings["teacher"]:
        start = f"{f'{start}, ' * settings['pretrained']}distilled from {_name(record, 'teacher', names)}"
        start += f" with {_name(record, 'unlabelled', names)}" if settings["unlabelled"] else ""
    exams = f", {recipe['layout']['kind']}, SSDA {recipe['ssda']}" if record["data"]["exams"] else ""
    threshold = f", sensitivity {settings['sensitivity']}" if settings["sensitivity"] else ""
    return Method(_name(record, "model", names), start, settings["recipe"] + exams + threshold, record["precision"])


def _protocol(record: Record) -> str:
    settings = record["settings"]
    parts = {
        f"{settings['shots']} shots" if settings["shots"] else "all training data": True,
        "validation in the shots": settings["validation_in_shots"],
        f"{settings['folds']} folds": settings["folds"],
        f"folds by {settings['folds_by']}": settings["folds_by"],
        f"groups by {settings['group_column']}": settings["group_column"],
    }
    return ", ".join(text for text, applies in parts.items() if applies)


def _settings(records: list[Record]) -> list[Setting]:
    def key(record: Record) -> str:
        recipe = record["recipe"]  # a scaled length follows the size of a split, which may vary with the seed
        unseeded = {name: value for name, value in by_content(record).items() if name != "seed"}
        return digest(unseeded, recipe | {"epochs": recipe["scale_epochs"] or recipe["epochs"]})

    found = []
    for _, runs in sorted(grouped(records, key).items()):
        repeated = len({run["settings"]["seed"] for run in runs}) < len(runs)  # then the length was a choice
        parts = grouped(runs, lambda run: run["recipe"]["epochs"]).values() if repeated else [runs]
        found += [Setting({run["settings"]["seed"]: run for run in part}) for part in parts]
    return found


def _numbers(text: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", text)))


def _contests(records: Sequence[Record]) -> list[Contest]:
    names, found = _names(records), []
    for (dataset, protocol), runs in grouped(records, lambda run: (_name(run, "data", names), _protocol(run))).items():
        methods = sorted(grouped(runs, lambda run: _method(run, names)).items())
        entries = [Entry(method, _settings(same)) for method, same in methods]
        found.append(Contest(release(runs[0]), dataset, protocol, len(runs[0]["data"]["classes"]) == 2, entries))
    return sorted(found, key=lambda one: (one.dataset, [-n for n in _numbers(one.protocol)], one.protocol))


def contests(records: Sequence[Record]) -> list[Contest]:
    """The newest release first, and in it by data set, the most shots first."""
    releases = grouped(records, release)
    return [contest for name in sorted(releases, key=_numbers, reverse=True) for contest in _contests(releases[name])]
