"""Write a model as one ONNX file, with its normalisation, labels and threshold inside."""

from argparse import ArgumentParser
from typing import Any

from .shared import MODEL


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL)
    parser.add_argument("--out", required=True, metavar="FILE.onnx")
    parser.add_argument("--overwrite", action="store_true", help="replace that file")


def run(**options: Any) -> None:
    from ..engine import export

    error = export(**options)
    print(f"Wrote {options['out']}. Its probabilities are within {error:.0e} of PyTorch's.")
