"""Class folders, with or without split folders above them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..storage import digest, file_digest
from .names import encode_labels, listed, natural, part_named
from .source import Source

_CLUTTER = {
    "thumbs.db",
    "desktop.ini",
    "__macosx",
    "license",
    "licence",
    "readme",
    "icon\r",
    "@eadir",
    "dicomdir",
}
_DOCUMENTS = {
    ".txt",
    ".md",
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".xml",
    ".yaml",
    ".yml",
    ".xls",
    ".xlsx",
    ".log",
}
_DOCUMENTS |= {".doc", ".docx", ".pdf", ".html", ".ini", ".db", ".py", ".ipynb"}


def entries(folder: Path) -> list[Path]:
    """What a folder holds, in natural order, without hidden files, system clutter and documents."""
    kept = [
        path
        for path in folder.iterdir()
        if not path.name.startswith(".")
        and path.name.lower() not in _CLUTTER
        and (path.suffix.lower() not in _DOCUMENTS or path.is_dir())
    ]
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


def _subfolders(folder: Path) -> list[Path]:
    found = entries(folder)
    if loose := [path for path in found if not path.is_dir()]:
        raise InputError(f"{loose[0]}: is not inside a class folder. Expected [SPLIT/]CLASS/IMAGE below {folder}.")
    return found


def folder_source(root: Path) -> Source:
    top = _subfolders(root)
    splits = {folder: part for folder in top if (part := part_named(folder.name))}
    if splits and len(splits) < len(top):
        others = listed(folder.name for folder in top if folder not in splits)
        raise InputError(f"{root}: {others} stands beside split folders, but is not train, validation or test.")
    if len(set(splits.values())) < len(splits):
        raise InputError(f"{root}: two of {listed(folder.name for folder in top)} name the same split.")
    paths, names, parts = [], [], []
    for folder, part in (splits or {root: ""}).items():
        for class_folder in _subfolders(folder):
            files = list(walk(class_folder))
            if not files and part in ("", "train"):
                raise InputError(f"{class_folder}: this class has no images.")
            paths += files
            names += [class_folder.name] * len(files)
            parts += [part] * len(files)
    ids = [path.relative_to(root).as_posix() for path in paths]
    keys = [digest(path.name, file_digest(path)) for path in paths]
    classes, labels = encode_labels(names)
    return Source(str(root), classes, ids, labels, np.array(parts), keys, lambda rows: (paths[row] for row in rows))
