"""Teach a model a larger one's features, from images that have no labels."""

import os
from argparse import ArgumentParser
from typing import Any

from .shared import add_columns, add_output, add_training_options


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="IMAGES", help="a folder of images at any depth, or any data that train takes")
    add("--teacher", required=True, metavar="MODEL", help="any timm model with weights, or a model folder")
    add_output(parser, "DIR")
    add("--model", metavar="NAME", help="the student: a model of ours, or a model folder (default: zachvit_plus)")
    add("--exclude", metavar="DATA", help="a study whose images and patients must stay unseen")
    add("--live", action="store_true", help="show the teacher every view, which needs a GPU to be quick")
    add("--teacher-size", type=int, metavar="PIXELS", help="of the teacher's input (default: its own, up to 224)")
    add_training_options(parser)
    add_columns(parser, labelled=False)


def run(**options: Any) -> None:
    from ..engine import pretrain

    history = pretrain(**options)["history"]
    if os.environ.get("RANK", "0") == "0":
        print(f"The loss went from {history[0]['train_loss']:.3f} to {history[-1]['train_loss']:.3f}.")
        print(f"Next: zachvit train DATA --model {options['out']} --out RUN")
