"""The user's own modules, which register their models with timm."""

import importlib
import sys
from collections.abc import Iterable
from pathlib import Path

from .errors import blame

imported: list[str] = []  # so that further processes can do the same


def import_modules(names: Iterable[str]) -> None:
    """Each name is a module that is installed or in the current folder, or the path of a .py file."""
    for name in names:
        folder, module = (Path(name).parent, Path(name).stem) if name.endswith(".py") else (Path(), name)
        sys.path.insert(0, place := str(folder.resolve()))
        try:
            with blame(name, "cannot be imported"):
                importlib.import_module(module)
        finally:
            sys.path.remove(place)
        imported.append(name)
