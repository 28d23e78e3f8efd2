"""Test the differences between runs that were scored on the same samples."""

import itertools
import json
from argparse import ArgumentParser

from ..scoring import tables
from ..scoring.names import visible
from .printing import print_table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", metavar="RUN", help="two or more folders from train or evaluate --out")
    parser.add_argument("--json", action="store_true", dest="as_json", help="print JSON")


def _p(value: float | None) -> str:
    return "undefined" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def run(folders: list[str], as_json: bool) -> None:
    from ..scoring import compare

    result = compare(folders)
    if as_json:
        print(json.dumps(result, indent=2))
        return
    positive = f", positive class {visible(result['positive_class'])}" if result["positive_class"] else ""
    print(f"Paired differences on {tables.counted(result)}{positive} (95% intervals).")
    pairs = list(itertools.combinations(result["runs"], 2))
    kinds = ["p", "p_holm"] if len(pairs) > 1 else ["p"]
    for pair in pairs:
        print(f"\nA is {visible(pair[0])}, B is {visible(pair[1])}:")
        rows = [
            [
                row["score"],
                *(f"{value:.3f}" for value in row["values"]),
                f"{row['difference']:+.3f} {tables.bracketed(*row['interval'], sign='+')}",
                *(_p(row[kind]) for kind in kinds),
                row["test"],
            ]
            for row in result["differences"]
            if tuple(row["runs"]) == pair
        ]
        print_table([["score", "A", "B", "B - A", *kinds, "test"], *rows])
    holm = [f"p_holm is corrected for the {len(pairs)} pairs, score by score."] if len(pairs) > 1 else []
    scope = "The tests allow for the choice of test samples, not for training again with another seed."
    print("", *holm, *result["notes"], scope, sep="\n")
