"""Options that several commands have."""

from argparse import ArgumentParser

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
