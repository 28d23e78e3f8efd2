"""Print a label and probabilities for each image or exam, as CSV."""

import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from .shared import MODEL

_LEADING = "input", "label"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=MODEL)
    about = "image files, folders or sheets; for a model of exams, a manifest or the clips of one exam"
    add("inputs", metavar="INPUT", nargs="+", help=about)
    add("--embeddings", metavar="FILE.npz", type=Path, help="also save the features that the classifier takes")
    add("--overwrite", action="store_true", help="replace that file")
    add("--image-column", metavar="NAME", help="a sheet's column of files, where its heading does not say")


def run(model: str, inputs: list[str], overwrite: bool, embeddings: Path | None = None, **options: Any) -> None:
    from ..inference.prediction import UnreadInputs, predict, save_embeddings
    from ..scoring.predictions import headings
    from ..storage import check_output_file, write_csv

    if embeddings:
        check_output_file(embeddings, ".npz", overwrite)
    kept, unread = [], None
    try:
        for at, row in enumerate(predict(model, inputs, embeddings=bool(embeddings), **options)):
            if embeddings:
                kept.append(row)
            if row.probabilities:
                header = [] if at else [[*_LEADING, *headings(row.probabilities, _LEADING, "class")]]
                cells = [row.input, row.label, *(f"{p:.6f}" for p in row.probabilities.values())]
                write_csv(sys.stdout, [*header, cells])
    except UnreadInputs as error:
        unread = error
    if embeddings and kept:
        save_embeddings(embeddings, kept)
    if unread:
        sys.stdout.flush()
        raise unread
