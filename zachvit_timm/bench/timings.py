"""Latency and training time from one quiet measurement. The times in a sweep's records are those of a busy machine."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..errors import blame
from ..storage import check_format, digest, read_json
from .grouping import grouped
from .records import Record, architecture, release

TIMINGS = "timings.json"
FORMAT_VERSION = 1
Measurement = dict[str, Any]
_FIGURES = "latency_ms", "seconds_per_image", "seconds_per_embedding"
# What a recipe may change without changing the time of a training step on a CPU.
_FREE = {"lr", "head_lr", "stem_share", "weight_decay", "schedule", "epochs", "scale_epochs", "label_smoothing"}
_FREE |= {"bfloat16", "standardise", "balance", "class_weights", "keep_best", "patience", "calibrate", "layout", "ssda"}
_FREE |= {"least_steps", "degrees", "zoom", "stretch", "contrast"}


def workload(record: Record) -> str:
    """The same for runs whose training steps take the same time."""
    recipe = {name: value for name, value in record["recipe"].items() if name not in _FREE}
    return digest(release(record), architecture(record), record["input_size"], record["data"]["exams"], recipe)


def _machine(measurement: Measurement) -> str:
    hardware = measurement["hardware"]
    return f"{hardware['cpu']}, {hardware['threads']} thread{'s' * (hardware['threads'] != 1)}"


def parse_timings(stored: dict[str, Any], name: object) -> list[Measurement]:
    with blame(name, "is damaged"):
        return [
            one | {"workload": str(one["workload"])} | {key: float(one[key]) for key in _FIGURES}
            for one in check_format(stored, FORMAT_VERSION, name)["measurements"]
            if _machine(one)
        ]


def find_timings(folder: Path) -> list[Measurement]:
    return [one for path in sorted(folder.rglob(TIMINGS)) for one in parse_timings(read_json(path), path)]


class Timings:
    """Keeps every machine's last measurement of each workload, and answers from the machine that covers the most."""

    def __init__(self, measurements: Iterable[Measurement], records: Sequence[Record]) -> None:
        latest = {(_machine(one), one["workload"]): one for one in measurements}
        self.measurements = [latest[key] for key in sorted(latest)]
        needed = set(map(workload, records))
        machines = grouped((one for one in self.measurements if one["workload"] in needed), _machine)
        self.machine: str | None = max(machines, key=lambda name: len(machines[name]), default=None)
        self._known = {one["workload"]: one for one in machines.get(self.machine, ())}

    def latency_ms(self, record: Record) -> float | None:
        measured = self._known.get(workload(record))
        return measured["latency_ms"] if measured else None

    def train_seconds(self, record: Record) -> float | None:
        """For as many images as the run's steps took, in all its folds."""
        if not (measured := self._known.get(workload(record))):
            return None
        images = record["timing"]["train_seconds"] * record["timing"]["images_per_second"]
        embedded = images / record["recipe"]["epochs"]
        return float(images * measured["seconds_per_image"] + embedded * measured["seconds_per_embedding"])
