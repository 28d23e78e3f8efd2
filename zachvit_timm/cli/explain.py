"""Draw where the evidence is in one image or exam."""

import collections
from argparse import ArgumentParser
from typing import Any

from .shared import MODEL


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=MODEL)
    add("inputs", metavar="INPUT", nargs="+", help="an image; or one exam's clips, or a manifest of one exam")
    add("--out", default="explanation.png", metavar="FILE.png", help="(default: %(default)s)")
    add("--label", metavar="CLASS", help="the class to explain (default: the predicted one)")
    add("--overwrite", action="store_true", help="replace that file")


def run(**options: Any) -> None:
    from ..engine import explain

    made = explain(**options)
    print(f"{made.label}: probability {made.probabilities[made.label]:.3f}")
    for name, distance in (made.distances or {}).items():
        print(f"  distance to {name}: {distance:.3f}")
    views: dict[str, float] = collections.defaultdict(float)
    for part in made.parts:
        views[part["view"]] += part["relevance"]
    for view, total in views.items():
        print(f"  evidence in view {view}: {total:+.3f}")
    print(f"The picture is in {options['out']}.")
