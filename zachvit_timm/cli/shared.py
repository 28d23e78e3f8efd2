"""Options and output that several commands have."""

from argparse import ArgumentParser
from typing import Any

DATA = "class folders, .npz, Parquet, a MedMNIST name, a Hub dataset id, a manifest of clips or prepared exams"
MODEL = "a run folder, a registered name such as zachvit.blood, or a Hub id"


def add_output(parser: ArgumentParser, name: str) -> None:
    parser.add_argument("--out", required=True, metavar=name, help="the folder to write")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier output in that folder")


def add_exam_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("lung-ultrasound exams")
    group.add_argument(
        "--ssda", metavar="REGIME", help="VI, SVI, VIS, 0, 0_2, 0_2_3, ..., ssda10; in training also random"
    )
    group.add_argument("--layout", choices=["tiles", "strides"], help="tiles (default), or the paper's stride image")
    group.add_argument("--roi", help="auto (default), paper, full, or LEFT,TOP,RIGHT,BOTTOM in pixels")
    group.add_argument("--floor", type=int, metavar="LEVEL", help="make pixels below this black (the paper has 93)")


def print_scores(scores: dict[str, Any], positive_class: str | None, title: str = "Test") -> None:
    positive = f", positive class {positive_class}" if positive_class else ""
    print(f"{title} scores on {scores['count']} {scores['unit']}{positive} (95% bootstrap intervals):")
    for name, interval in scores["intervals"].items():
        value = f"{scores[name]:.3f}  [{interval[0]:.3f}, {interval[1]:.3f}]" if interval else "undefined"
        print(f"  {name:<18} {value}")
