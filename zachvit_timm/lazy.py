"""Public names that are imported when first used, because their libraries are slow to load."""

import importlib
from collections.abc import Callable
from typing import Any


def lazy_names(package: str, **homes: str) -> Callable[[str], Any]:
    """A module `__getattr__` that takes each name from the submodule given for it."""

    def lookup(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f".{homes[name]}", package), name)

    return lookup
