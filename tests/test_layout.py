"""Imports go one way."""

import ast
import graphlib
import importlib.util
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "zachvit_timm"
LEVELS = {"cli": 8, "hub": 7, "bench": 6, "engine": 5, "training": 4, "inference": 3, "scoring": 2, "artifacts": 2}
LEVELS |= {"data": 1, "models": 1}


def imports():
    """Each module's own imports of the package, wherever they stand in it."""
    modules = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
    found = {}
    for name, path in modules.items():
        found[name] = set()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                target = importlib.util.resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                found[name] |= {target, *({f"{target}.{alias.name}" for alias in node.names} & modules.keys())}
    return found


def test_no_package_imports_one_above_or_beside_it():
    for name, targets in imports().items():
        own = name.split(".")[1]
        for other in {target.split(".")[1] for target in targets if "." in target} - {own}:
            assert own.startswith("__") or LEVELS.get(other, -1) < LEVELS.get(own, 0), (name, other)


def test_no_import_circles():
    found = imports()
    assert set(graphlib.TopologicalSorter(found).static_order()) >= found.keys()
