"""The run record: its fields, and reading any version of it."""

import importlib.metadata
import platform
import re
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

import torch

from .. import __version__
from ..storage import check_format

FORMAT_VERSION = 2
RECORD = "run.json"
Scores = dict[str, Any]  # as `scoring.metrics.score` gives them


class Epoch(TypedDict):
    epoch: int
    train_loss: float
    validation_loss: float | None


class DataFacts(TypedDict):
    fingerprint: str
    credit: dict[str, str]
    classes: list[str]
    positive_class: str | None
    exams: bool
    train: int
    validation: int
    taught: int  # images that a teacher labelled
    examples_per_epoch: int
    summary: list[str]
    left_out: dict[str, int]
    repeats: int  # rows that the given splits repeat in a later split, whether they were left out or not
    grouping: str
    given_splits: list[str]


class Timing(TypedDict):
    train_seconds: float
    images_per_second: float
    total_seconds: float


class Hardware(TypedDict):
    cpu: str
    gpu: str | None
    threads: int
    processes: int


class BenchFacts(TypedDict):
    dataset: str
    sharing: int  # processes that worked on the sweep at once, which slows each of them
    roc: list[float] | None


class RunRecord(TypedDict):
    format_version: int
    settings: dict[str, Any]  # the fields of `RunSpec`, without paths
    recipe: dict[str, Any]  # the fields of `Recipe`
    data: DataFacts
    parameters: int
    input_size: list[int] | None
    precision: str  # of the training steps: "float32" or "bfloat16"
    selected_epoch: int
    temperature: float
    threshold: float | None
    validation: Scores
    test: Scores
    subgroups: dict[str, dict[str, Scores]]
    folds: list[Scores] | None
    history: list[Epoch]
    timing: Timing
    hardware: Hardware
    versions: dict[str, str]
    licences: NotRequired[dict[str, list[str]]]  # of what went into the weights, by role
    bench: NotRequired[BenchFacts]


def current_record(stored: dict[str, Any], name: object) -> RunRecord:
    """A stored record of any version, in today's."""
    if check_format(stored, FORMAT_VERSION, name)["format_version"] == 1:
        patients = stored["test"]["unit"] == "patients"
        settings: dict[str, Any] = dict.fromkeys(
            ("folds_by", "mirror", "image_column", "label_column", "group_column")
        ) | {"by": [], "validation_in_shots": False}
        recipe = {"stem_share": 1.0, "freeze_early": False, "mirror": True, "colour": 0.0, "bfloat16": True}
        recipe |= {"degrees": 20.0, "zoom": 0.15, "contrast": 0.1}
        data = {
            "exams": patients,
            "validation": stored["validation"]["count"],
            "taught": stored["data"]["examples_per_epoch"] - stored["data"]["train"]
            if stored["settings"]["teacher"]
            else 0,
            "summary": [],
            "left_out": {},
            "repeats": 0,
        }
        data |= {"grouping": "patients" * patients, "given_splits": []}
        added = {"settings": settings, "recipe": recipe, "data": data}
        stored = stored | {key: stored[key] | new for key, new in added.items()}
        half = stored["hardware"]["gpu"] or stored["recipe"]["cpu_bfloat16"]
        stored |= {
            "format_version": 2,
            "input_size": None,
            "subgroups": {},
            "precision": "bfloat16" if half else "float32",
        }
        if "bench" in stored:
            stored["bench"] = stored["bench"] | {"sharing": 1}
    unused = {"least_steps": 0, "stretch": 0.0, "gamma": 0.0, "blur": 0.0}  # which a recipe may predate
    return cast(RunRecord, stored | {"recipe": unused | stored["recipe"]})


def versions() -> dict[str, str]:
    libraries = {name: importlib.metadata.version(name) for name in ("torch", "timm", "accelerate", "numpy", "pillow")}
    return {"zachvit-timm": __version__, "python": platform.python_version(), **libraries}


def hardware(device: torch.device, processes: int = 1) -> Hardware:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return {
        "cpu": named[1] if named else platform.processor() or platform.machine(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "threads": torch.get_num_threads(),
        "processes": processes,
    }
