"""A leaderboard as one page that needs no other file and no network."""

from importlib import resources
from typing import Any

import jinja2

from ..contents import Contents
from ..records import METRIC_NAMES, rounded
from ..repeating import RECIPE_FILE
from ..tables import Column, Row, span

_ASSETS = {"style": "page.css", "script": "page.js", "library": "chart.umd.min.js", "licence": "chart.LICENSE.txt"}


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _seed(run: dict[str, Any], metric: str) -> str:
    score, ends = run["test"][metric], run["test"].get("intervals", {}).get(metric)
    text = "undefined" if score is None else f"{score:.3f}"
    return f"{run['settings']['seed']}: {text}" + (f" ({ends[0]:.3f} to {ends[1]:.3f})" if ends else "")


def _details(row: Row, recipes: dict[str, int]) -> dict[str, Any]:
    """What opens from a row. Many rows share a recipe, so each text is kept once."""
    runs = row["runs"]
    given = "{} labels for training and {} for validation".format(
        *(span(run["data"][name] for run in runs) for name in ("train", "validation"))
    )
    if row["taught"]:
        given += f", and {span(run['data']['taught'] for run in runs)} images that a teacher labelled"
    machines = sorted({run["hardware"]["gpu"] or run["hardware"]["cpu"] for run in runs})
    facts = {
        "Given": given,
        "Recipe": ", ".join(filter(None, [row["resolved"], row["setting"]])),
        f"Test {METRIC_NAMES[row['metric']]} by seed, with the test set's 95% interval": "; ".join(
            _seed(run, row["metric"]) for run in runs
        ),
        "Run with": f"zachvit-timm {row['release']} in {row['precision']} on {', '.join(machines)}",
    }
    return {
        "title": f"{row['dataset']}, {row['protocol']}",
        "dataset": row["dataset"],
        "facts": list(facts.items()),
        "recipe": recipes.setdefault(row["recipe_file"], len(recipes)),
        **{name: row[name] for name in ("command", "card", "roc")},
    }


def _sort_value(column: Column, row: Row) -> object:
    value = row.get(column.key)
    return rounded(value[0] if isinstance(value, tuple) else value) if column.form else None


def as_page(contents: Contents) -> str:
    recipes: dict[str, int] = {}
    details = [_details(row, recipes) for row in contents.rows]
    places = {id(row["runs"]): at for at, row in enumerate(contents.rows)}

    def drawn(row: Row) -> dict[str, Any]:
        """What the charts need of a row, and where its details are."""
        figures = {name: row[name] for name in ("test", "interval", "parameters", "latency_ms", "train_seconds")}
        first = row.get("parts", [row])[0]["runs"][0]["settings"]
        start = "distilled" if first["teacher"] else "pretrained" if first["pretrained"] else "from scratch"
        parts = [places[id(part["runs"])] for part in row.get("parts", [row])]
        return dict(rounded(figures)) | {"name": f"{row['place']}. {row['model']}", "start": start, "details": parts}

    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    tables = [table for own in contents.parts.values() for table in own]
    datasets = [row["dataset"] for table in tables for row in table.rows if "dataset" in row]
    return environment.from_string(_read("page.html")).render(
        contents=contents,
        datasets=sorted(set(datasets)),
        protocols=list(dict.fromkeys(table.protocol for table in tables if table.protocol)),
        data={"details": details, "recipes": list(recipes), "recipeFile": RECIPE_FILE},
        drawn=drawn,
        sort_value=_sort_value,
        **{name: _read(file) for name, file in _ASSETS.items()},
    )
