"""Simulate a small lung-ultrasound cohort, then prepare, train and predict. Needs no network."""

import shlex
from argparse import ArgumentParser
from pathlib import Path

from .printing import print_scores


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out", default="zachvit-demo", metavar="DIR", help="the folder to write (default: %(default)s)"
    )


def run(out: str, device: str | None = None) -> None:
    from ..engine import demo

    made = demo(out, device=device)
    folder = Path(out)
    print("SIMULATED exams (A-lines against B-lines): these scores show that the code works, and nothing clinical.")
    print_scores(made.record["test"], made.record["data"]["positive_class"])
    probability = made.prediction.probabilities[made.prediction.label]
    print(f"A new simulated patient with {made.truth}: predicted {made.prediction.label} ({probability:.2f}).")
    name = f"local-dir:{folder / 'run'}"
    print(f"Reloaded with timm.create_model({name!r}, pretrained=True): {made.parameters:,} parameters.")
    print(f"\nLook at {folder / 'prepared' / 'contact_sheet.jpg'} and {folder / 'run' / 'report.html'}. Then try:")
    print(" ", shlex.join(["zachvit", "predict", str(folder / "run"), str(folder / "new_patient.csv")]))
    print(f"  zachvit train YOUR_TABLE.csv --folds 5 --out run   # a table like {folder / 'manifest.csv'}")
    print("  zachvit train YOUR_CLASS_FOLDERS --out run")
