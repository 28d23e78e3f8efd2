"""A suite file to its list of runs. Nothing is downloaded or decoded here."""

import dataclasses
import difflib
import itertools
import math
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from ..artifacts.model_folder import locate
from ..data.lung.regimes import Regime
from ..data.names import listed
from ..errors import InputError, blame
from ..hub_names import hub_id
from ..specs import RunSpec, override
from ..training.recipes import RECIPES, read_recipe
from ..training.start import find_start

MAX_RUNS = 100_000
_SETTINGS = [field.name for field in dataclasses.fields(RunSpec) if field.name != "seed"]
_SHIPPED = resources.files(__package__) / "suites"


@dataclass(frozen=True)
class Job:
    dataset: str  # its name on the leaderboard
    data: str
    spec: RunSpec

    def __str__(self) -> str:
        plain = RunSpec(self.spec.model)
        changed = [
            f"{name}={value}"
            for name, value in vars(self.spec).items()
            if value != getattr(plain, name) or name == "seed"
        ]
        return " ".join([self.dataset, self.spec.model or "default", *changed])


def _check_keys(table: Any, allowed: Collection[str], where: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table of keys and values.")
    for key in table:
        if key not in allowed:
            close = difflib.get_close_matches(key.lower(), allowed, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"The keys are {listed(allowed, 99)}."
            raise InputError(f"{where} has the unknown key {key!r}. {hint}")
    return table


def _choices(name: str, value: Any) -> list[Any]:
    """A list gives one run for each of its values, except for the columns of `by` and the four numbers of a region."""
    if value == []:
        raise InputError(f"{name} is an empty list.")
    is_one = not isinstance(value, list) or name == "by" or (name == "roi" and isinstance(value[0], int))
    return [value] if is_one else value


def _beside(folder: Path, name: Any) -> Any:
    """Paths in a suite are relative to its file."""
    return str(folder / name) if isinstance(name, str) and name and (folder / name).exists() else name


def _checked(spec: RunSpec) -> RunSpec:
    override(RECIPES[read_recipe(spec.recipe)[0]].layout, kind=spec.layout)
    Regime.parse(spec.ssda or "VIS")
    if spec.teacher and not hub_id(spec.teacher):
        locate(spec.teacher)
    if not hub_id(spec.model or ""):
        find_start(spec)
    return spec


def _jobs(suite: dict[str, Any], folder: Path, replacement: Mapping[str, str]) -> list[Job]:
    _check_keys(suite, ("seeds", "data", "settings", "runs"), "the file")
    declared, blocks = suite.get("data", {}), suite.get("runs")
    if not isinstance(declared, dict) or not all(isinstance(data, str) for data in declared.values()):
        raise InputError('[data] must be a table of name = "DATA".')
    datasets = replacement or {name: _beside(folder, data) for name, data in declared.items()}
    if not datasets or not blocks or not isinstance(blocks, list):
        raise InputError("a suite needs a [data] table and at least one [[runs]] block.")
    shared, jobs = _check_keys(suite.get("settings", {}), _SETTINGS, "[settings]"), list[Job]()
    for number, block in enumerate(blocks, 1):
        block = {"seeds": suite.get("seeds", 0), "data": list(datasets), **shared} | _check_keys(
            block, [*_SETTINGS, "data", "seeds"], f"[[runs]] block {number}"
        )
        axes = {name.replace("seeds", "seed"): _choices(name, value) for name, value in block.items()}
        if unknown := [name for name in axes["data"] if str(name) not in {*declared, *datasets}]:
            raise InputError(f"[[runs]] block {number} names the data {listed(unknown)}, which [data] lacks.")
        if len(jobs) + math.prod(map(len, axes.values())) > MAX_RUNS:
            raise InputError(f"it has more than the limit of {MAX_RUNS:,} runs.")
        for values in itertools.product(*axes.values()):
            settings = dict(zip(axes, values, strict=True))
            dataset = settings.pop("data")
            settings |= {
                key: _beside(folder, settings[key])
                for key in {"model", "teacher", "unlabelled", "recipe"} & {*settings}
            }
            if dataset in datasets:
                jobs.append(Job(dataset, datasets[dataset], _checked(RunSpec(**settings))))
    return sorted(dict.fromkeys(jobs), key=lambda job: list(datasets).index(job.dataset))


def read_suite(suite: str | Path, data: Mapping[str, str] | None = None) -> list[Job]:
    """The runs of a TOML file or a shipped suite, data set by data set. `data` replaces its data sets."""
    path, shipped = Path(suite), _SHIPPED / f"{Path(suite).name}.toml"
    if not path.is_file() and not (str(suite) == path.name and shipped.is_file()):
        names = sorted(file.name.removesuffix(".toml") for file in _SHIPPED.iterdir())
        raise InputError(f"{suite}: is not a file or one of the suites {listed(names)}.")
    with blame(suite, "cannot be read as TOML"):
        table = tomllib.loads((path if path.is_file() else shipped).read_text("utf-8-sig"))
    try:
        return _jobs(table, path.parent, data or {})
    except InputError as error:
        raise InputError(f"{suite}: {error}") from None
