"""The libraries that a plain install leaves out, and what to tell someone who needs one."""

import importlib
import shlex
import sys
from typing import Any

from .errors import MissingExtra

EXTRAS = {
    "av": "video",
    "datasets": "datasets",
    "imagecodecs": "dicom",
    "onnxruntime": "onnx",
    "onnxscript": "onnx",
    "pydicom": "dicom",
}


def require(module: str, purpose: str) -> Any:
    """Import one of `EXTRAS`. `purpose` starts the message, as in "reading video"."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        command = f'{shlex.quote(sys.executable)} -m pip install ".[{EXTRAS[module]}]"'
        message = f"{purpose} needs {error.name or module}. In the zachvit-timm checkout, run: {command}"
        raise MissingExtra(message, name=error.name) from None
