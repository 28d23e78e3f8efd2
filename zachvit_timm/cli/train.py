"""Train a model and write a run folder."""

import os
from argparse import ArgumentParser, BooleanOptionalAction
from typing import Any

from .printing import print_scores
from .shared import DATA, add_exam_options, add_output


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help=DATA)
    add_output(parser, "RUN")
    add(
        "--model",
        metavar="NAME",
        help="any timm model, or a run folder or Hub id to start from (default: zachvit)",
    )
    add("--recipe", metavar="NAME", help="default, long, paper-medmnist, paper-lung, fine-tune or linear-probe")
    add("--shots", type=int, metavar="N", help="train on N images per class")
    add("--folds", type=int, metavar="K", help="score by K-fold cross-validation, by patient")
    add("--seed", type=int, metavar="S", help="decides splits, weights and batches (default: 0)")
    add("--epochs", type=int, metavar="N")
    add("--lr", "--learning-rate", type=float)
    add("--batch-size", type=int, metavar="N")
    add("--image-size", type=int, metavar="PIXELS")
    add("--curvature", type=float, metavar="C", help="of an hzachvit_* model (default: 0.1)")
    add(
        "--class-weights",
        action=BooleanOptionalAction,
        help="weight the loss by class, in place of balanced batches",
    )
    add("--positive-class", metavar="NAME", help="of two classes, the one that sensitivity and F1 refer to")
    add(
        "--sensitivity",
        type=float,
        metavar="S",
        help="of two classes: choose the threshold that reaches S on validation",
    )
    add("--pretrained", action="store_true", help="start from the model's published weights")
    add(
        "--teacher",
        metavar="MODEL",
        help="distil from a run folder, or from a pretrained model that is fitted first",
    )
    add("--unlabelled", metavar="PATH", help="more images for the teacher to label")
    add_exam_options(parser)


def run(**options: Any) -> None:
    from ..engine import train

    record = train(**options)
    if os.environ.get("RANK", "0") == "0":
        print_scores(record["test"], record["data"]["positive_class"], "Cross-validated" if record["folds"] else "Test")
        print(f"The model is in {options['out']}.")
