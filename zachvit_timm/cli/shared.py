"""Options that several commands have."""

from argparse import ArgumentParser, BooleanOptionalAction

DATA = "class folders, a sheet, .zip, .npz, Parquet, a MedMNIST name, hf-hub:OWNER/NAME or prepared exams"
MODEL = "a run folder, a registered name such as zachvit.blood, or hf-hub:OWNER/NAME"


def add_output(parser: ArgumentParser, name: str, required: bool = True) -> None:
    parser.add_argument("--out", required=required, metavar=name, help="the folder to write")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier output in that folder")


def add_columns(parser: ArgumentParser, images: bool = True, labelled: bool = True) -> None:
    add = parser.add_argument_group("columns, where their headings do not say").add_argument
    if images:
        add("--image-column", metavar="NAME", help="with the images or their files")
    if labelled:
        add("--label-column", metavar="NAME", help="with the classes")
    add("--group-column", metavar="NAME", help="with the patients; `none` also ignores subfolders and DICOM headers")


def add_subgroups(parser: ArgumentParser) -> None:
    parser.add_argument("--by", action="append", metavar="COLUMN", help="also score each site, sex, ...; may repeat")


def add_training_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--pretrained", action=BooleanOptionalAction, help="start from published weights (default: our general ones)")
    add("--seed", type=int, metavar="S", help="decides splits, weights and batches (default: 0)")
    add("--epochs", type=int, metavar="N")
    add("--lr", "--learning-rate", type=float)
    add("--batch-size", type=int, metavar="N")
    add("--image-size", type=int, metavar="PIXELS")
    add("--mirror", action=BooleanOptionalAction, help="whether augmentation may swap left and right (default: it may)")


def add_exam_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("lung-ultrasound exams")
    group.add_argument(
        "--ssda", metavar="REGIME", help="VI, SVI, VIS, 0, 0_2, 0_2_3, ..., ssda10; in training also random"
    )
    group.add_argument("--layout", choices=["tiles", "strides"], help="tiles (default), or the paper's stride image")
    group.add_argument("--roi", help="auto (default), paper, full, or LEFT,TOP,RIGHT,BOTTOM in pixels")
    group.add_argument("--floor", type=int, metavar="LEVEL", help="make pixels below this black (the paper has 93)")
