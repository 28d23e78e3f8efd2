"""Class folders, on disk or in a zip file: CLASS, SPLIT/CLASS or CLASS/SPLIT."""

import collections
import os
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from ...errors import InputError, blame
from ...storage import digest, file_digest
from ..columns import part_named
from ..files import entries, is_clutter, is_document, walk
from ..names import canonical, file_text, listed, natural
from .listing import Listing

MAX_MEMBER = 2 << 30  # bytes of one file in a zip
Steps = tuple[str, ...]  # a path's folders and file name


def video_folders(paths: Sequence[Steps], labels: Sequence[str], parts: Sequence[str]) -> list[str]:
    """The folder of frames that each file lies in, or "". Folders that hold a whole class are only wrapping.

    Folders of one name are one video, or patient, in whichever class or split they lie, unless their file names
    repeat across splits: then each split has numbered its own.
    """
    folders = [
        [step for step in path[:-1] if canonical(step) != canonical(label) and not part_named(step)]
        for path, label in zip(paths, labels, strict=True)
    ]
    by_class = collections.defaultdict(list)
    for label, folder in zip(labels, folders, strict=True):
        by_class[canonical(label)].append(folder)
    depths = {label: len(os.path.commonprefix(own)) for label, own in by_class.items()}  # noqa: RUF071 (of lists)
    names = [
        canonical("".join(folder[depths[canonical(label)] :][:1]))
        for folder, label in zip(folders, labels, strict=True)
    ]
    homes: dict[tuple[str, str], str] = {}
    places = list(zip(names, paths, parts, strict=True))
    renumbered = {name for name, path, part in places if homes.setdefault((name, path[-1]), part) != part}
    return [name and (f"{part}/{name}" if name in renumbered else name) for name, _, part in places]


def _split_level(origin: object, paths: Sequence[Steps]) -> int | None:
    """0 for SPLIT/CLASS, 1 for CLASS/SPLIT, None without splits."""
    for level in (0, 1):
        names = sorted({path[:-1][level] for path in paths if len(path) > level + 1})
        if not any(map(part_named, names)):
            continue
        if others := [name for name in names if not part_named(name)]:
            raise InputError(
                f"{origin}: {listed(others)} stands beside split folders, but is not train, validation or test."
            )
        if level == 0 and len(set(map(part_named, names))) < len(names):
            raise InputError(f"{origin}: two of {listed(names)} name the same split.")
        return level
    return None


def tree_cells(origin: object, paths: Sequence[Steps], labelled: bool) -> dict[str, Sequence[str]]:
    """The label, split and video of each file, from the folders that it lies in."""
    if not labelled:
        return {"split": [next(filter(None, map(part_named, path[:-1])), "train") for path in paths]}
    level = _split_level(origin, paths)
    classed = {path[0] for path in paths if len(path) > 2}
    labels, parts = [], []
    for path in paths:
        folders = list(path[:-1])
        part = part_named(folders.pop(level)) if level is not None and len(folders) > level else ""
        unlabelled_split = level == 0 and part in ("validation", "test") and path[0] not in classed
        if (level is not None and not part) or not (folders or unlabelled_split):
            where = "class folder" if level != 1 else "split folder"
            raise InputError(f"{origin}/{'/'.join(path)}: is not inside a {where}. Expected [SPLIT/]CLASS/IMAGE.")
        labels.append(folders[0] if folders else "")
        parts.append(part or "")
    return {"label": labels, "split": parts, "video": video_folders(paths, labels, parts)}


def old_file_keys(files: Sequence[Path]) -> list[str]:
    return [digest(file.name, file_digest(file)) if file.is_file() else "" for file in files]


def folder_listing(root: Path, labelled: bool) -> Listing:
    files = list(walk(root))
    paths = [tuple(map(file_text, file.relative_to(root).parts)) for file in files]
    for top in filter(Path.is_dir, entries(root)) if labelled else ():
        part = part_named(top.name)
        for folder in entries(top) if part == "train" else [] if part else [top]:
            if folder.is_dir() and next(walk(folder), None) is None:
                raise InputError(f"{folder}: this class has no images.")
    return Listing(
        str(root),
        ["/".join(path) for path in paths],
        lambda rows: (files[row] for row in rows),
        tree_cells(root, paths, labelled),
        old_keys=lambda: old_file_keys(files),
    )


def zip_listing(path: Path, labelled: bool) -> Listing:
    problem = "cannot be read as a zip file"
    with blame(path, problem), zipfile.ZipFile(path) as archive:
        found = {
            PurePosixPath(member.filename.replace("\\", "/")): member
            for member in archive.infolist()
            if not member.is_dir()
        }
    names = [name for name in found if not any(map(is_clutter, name.parts)) and not is_document(name)]
    names.sort(key=lambda name: list(map(natural, name.parts)))
    if large := [name for name in names if found[name].file_size > MAX_MEMBER]:
        raise InputError(f"{path}: {large[0]} is larger than the limit of {MAX_MEMBER >> 30} GB.")
    paths = [name.parts for name in names]
    while len({steps[0] for steps in paths}) == 1 and min(map(len, paths)) > 2 and not part_named(paths[0][0]):
        paths = [steps[1:] for steps in paths]  # the folder that was zipped

    def read(rows: np.ndarray) -> Iterator[bytes]:
        with blame(path, problem), zipfile.ZipFile(path) as archive:
            yield from (archive.read(found[names[row]].filename) for row in rows)

    return Listing(str(path), ["/".join(steps) for steps in paths], read, tree_cells(path, paths, labelled))
