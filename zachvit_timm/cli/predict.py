"""Print a label and probabilities for each image or exam, as CSV."""

import sys
from argparse import ArgumentParser

from .shared import MODEL


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL)
    about = "image files or folders; for a model of exams, a manifest or the clips of one exam"
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help=about)


def run(model: str, inputs: list[str]) -> None:
    from ..engine import predict
    from ..storage import write_csv

    for at, row in enumerate(predict(model, inputs)):
        header = [] if at else [["input", "label", *row.probabilities]]
        write_csv(sys.stdout, [*header, [row.input, row.label, *(f"{p:.6f}" for p in row.probabilities.values())]])
