"""Train a model and write a run folder."""

import os
from argparse import ArgumentParser, BooleanOptionalAction
from pathlib import Path
from typing import Any

from .printing import print_scores, print_subgroups
from .shared import DATA, add_columns, add_exam_options, add_output, add_subgroups, add_training_options


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help=DATA)
    add_output(parser, "RUN")
    add("--model", metavar="NAME", help="any timm model or model folder (default: zachvit_plus; for exams, zachvit)")
    add(
        "--recipe",
        metavar="NAME",
        help="default, long, fine-tune, linear-probe, paper-medmnist, paper-lung or FILE.toml",
    )
    add("--shots", type=int, metavar="N", help="train on N images per class")
    add("--validation-in-shots", action="store_true", help="validate on a fifth of those, and use no other labels")
    add("--folds", type=int, metavar="K", help="score by K-fold cross-validation, with groups kept whole")
    add("--folds-by", metavar="COLUMN", help="score by leaving out one value of this column, such as a site, at a time")
    add_subgroups(parser)
    add_training_options(parser)
    add("--curvature", type=float, metavar="C", help="of an hzachvit_* model (default: 0.1)")
    add("--class-weights", action=BooleanOptionalAction, help="weight the loss by class, in place of balanced batches")
    add("--positive-class", metavar="NAME", help="of two classes, the one that sensitivity and F1 refer to")
    add(
        "--sensitivity",
        type=float,
        metavar="S",
        help="of two classes: choose the threshold that reaches S on validation",
    )
    add("--teacher", metavar="MODEL", help="distil from a run folder, or from a pretrained model that is fitted first")
    add("--unlabelled", metavar="PATH", help="more images for the teacher to label")
    add_columns(parser)
    add_exam_options(parser)


def run(**options: Any) -> None:
    from ..engine import train

    record = train(**options)
    if os.environ.get("RANK", "0") == "0":
        positive = record["data"]["positive_class"]
        print_scores(record["test"], positive, "Cross-validated" if record["folds"] else "Test")
        print_subgroups(record["subgroups"], positive)
        print(f"The model is in {options['out']}, and its report in {Path(options['out'], 'report.html')}.")
