"""The files of a folder that can be data."""

from collections.abc import Iterator
from pathlib import Path, PurePath

from ..errors import InputError
from .names import natural

_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "license", "licence", "readme", "icon\r", "@eadir", "dicomdir"}
_DOCUMENTS = {".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".xls", ".xlsx", ".log"}
_DOCUMENTS |= {".doc", ".docx", ".pdf", ".html", ".ini", ".db", ".py", ".ipynb"}


def is_clutter(name: str) -> bool:
    """Hidden, or left by an operating system."""
    return name.startswith(".") or name.lower() in _CLUTTER


def is_document(file: PurePath) -> bool:
    return file.suffix.lower() in _DOCUMENTS


def entries(folder: Path) -> list[Path]:
    """What a folder holds, in natural order, without clutter and documents."""
    kept = [path for path in folder.iterdir() if not is_clutter(path.name) and (not is_document(path) or path.is_dir())]
    return sorted(kept, key=lambda path: (natural(path.name), path.name))


def walk(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """A file, or every file below a folder. Whatever is not clutter counts as an image, so none is skipped."""
    if not path.is_dir():
        yield path
        return
    if (real := path.resolve()) in above:
        raise InputError(f"{path}: links back to a folder above it.")
    for entry in entries(path):
        yield from walk(entry, (*above, real))
