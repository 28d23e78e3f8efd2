"""Score a model on data that it has not seen, with intervals."""

import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from ..errors import InputError
from .printing import print_scores, print_subgroups
from .shared import DATA, MODEL, add_columns, add_output, add_subgroups


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=MODEL)
    add("data", metavar="DATA", help=DATA)
    add_output(parser, "DIR", required=False)
    add_subgroups(parser)
    add("--map", action="append", dest="pairs", metavar="THEIRS=OURS", help="the model's name for a class; may repeat")
    add("--positive-class", metavar="NAME", help="of two classes (default: the model's)")
    add("--json", action="store_true", dest="as_json", help="print JSON")
    add_columns(parser)


def _class_map(pairs: list[str]) -> dict[str, str]:
    """One option may hold several pairs between commas, unless a name has a comma of its own."""
    pairs = [
        part for text in pairs for part in (text.split(",") if all("=" in part for part in text.split(",")) else [text])
    ]
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise InputError(f"--map takes THEIRS=OURS, not {wrong[0]!r}.")
    return {theirs: ours for theirs, _, ours in (pair.rpartition("=") for pair in pairs)}


def run(as_json: bool, pairs: list[str] | None = None, **options: Any) -> None:
    from ..engine import evaluate

    scores = evaluate(**options, class_map=_class_map(pairs or []))
    if as_json:
        print(json.dumps(scores, indent=2))
        return
    print_scores(scores, scores["positive_class"])
    print_subgroups(scores.get("subgroups", {}), scores["positive_class"])
    if "out" in options:
        print(f"The report is in {Path(options['out'], 'report.html')}.")
