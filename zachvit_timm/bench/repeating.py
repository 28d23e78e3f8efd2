"""What it takes to run a row again: its command and its recipe."""

import json
import shlex
from typing import Any

from .grouping import Setting
from .records import DEFAULTS, Record, asked
from .tables import span

RECIPE_FILE = "recipe.toml"
_CHANGED = ", changed"


def _option(name: str, value: Any) -> str:
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{'' if value else 'no-'}{flag}"
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return f"--{flag}{'=' if text.startswith('-') else ' '}{shlex.quote(text)}"


def command(setting: Setting) -> str:
    """For a POSIX shell. Records hold no paths, so the data is `$DATA`, and other folders have only their names."""
    settings = {name: value for name, value in asked(setting.first).items() if name in DEFAULTS and name != "seed"}
    if settings.get("recipe", "").endswith(_CHANGED):
        settings["recipe"] = RECIPE_FILE
    options = " ".join(_option(name, settings[name]) for name in DEFAULTS if name in settings)
    seeds = " ".join(str(int(seed)) for seed in sorted(setting.runs))
    return f'for seed in {seeds}; do zachvit train "$DATA" {options} --seed $seed --out runs/again-$seed; done'


def recipe_file(record: Record) -> str:
    """The resolved recipe, as a file that `--recipe` takes. An exam's layout and SSDA are options of their own."""
    values = {"base": record["settings"]["recipe"].removesuffix(_CHANGED)} | record["recipe"] | {"scale_epochs": False}
    kept = {name: value for name, value in values.items() if value is not None and name not in ("layout", "ssda")}
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in kept.items())


def recipe_summary(setting: Setting) -> str:
    first = setting.first
    recipe, size = first["recipe"], (first["input_size"] or [first["settings"]["image_size"]])[-1]
    epochs = span(run["recipe"]["epochs"] for run in setting.runs.values())
    parts = [recipe["optimizer"], f"lr {recipe['lr']:g}", f"{epochs} epoch{'s' * (epochs != '1')}"]
    return ", ".join([*parts, *["frozen"] * recipe["frozen"], *([f"{size} px"] if size else [])])
