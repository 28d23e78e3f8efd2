"""Score a model on test data, with bootstrap intervals."""

import json
from argparse import ArgumentParser
from typing import Any

from .printing import print_scores
from .shared import DATA, MODEL


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL)
    parser.add_argument("data", metavar="DATA", help=DATA)
    parser.add_argument("--positive-class", metavar="NAME", help="of two classes (default: the model's)")
    parser.add_argument("--json", action="store_true", dest="as_json", help="print JSON")


def run(as_json: bool, **options: Any) -> None:
    from ..engine import evaluate

    scores = evaluate(**options)
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        print_scores(scores, scores["positive_class"])
