"""Decode a manifest's clips once, and draw what the network will see."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from .shared import add_columns, add_exam_options, add_output


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("manifest", metavar="MANIFEST", help="a CSV or xlsx table with patient, view, path and label")
    add_output(parser, "DIR")
    parser.add_argument("--image-size", type=int, dest="size", metavar="PIXELS", help="(default: 224)")
    add_columns(parser, images=False)
    add_exam_options(parser)


def run(**options: Any) -> None:
    from ..data import prepare

    made = prepare(**options)
    print(f"Prepared {made['exams']} exams of {made['patients']} patients as {made['images']} images.")
    print(f"Check the regions in {Path(options['out']) / 'contact_sheet.jpg'}")
