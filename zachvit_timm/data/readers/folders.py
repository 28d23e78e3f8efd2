"""Class folders, with or without split folders above them."""

from pathlib import Path

import numpy as np

from ...errors import InputError
from ...storage import digest, file_digest
from ..files import entries, walk
from ..names import encode_labels, listed, part_named
from ..samples import Source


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
