"""A sheet with a row per image file, and a folder that has such a sheet as its metadata.csv."""

import collections
import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ...specs import Columns
from ..columns import part_named, value
from ..files import walk
from ..names import canonical, file_text
from .folders import old_file_keys, tree_cells, video_folders
from .listing import Listing, joined, table_cells
from .sheets import Sheet, read_sheet

_FEWEST_VIDEOS = 6  # fewer folders than this sort a sheet's images by something else, such as site or batch


def file_finder(folder: Path) -> Callable[[str], Path | None]:
    """Finds what a cell names: a path from `folder`, or else the one file below it whose path ends that way.

    That ending may differ in letter case and may lack the suffix, as the ids of many public sets do.
    """

    @functools.cache
    def endings() -> dict[str, list[Path]]:
        found = collections.defaultdict(list)
        for file in walk(folder):
            steps = file.relative_to(folder).parts
            names = {"/".join((*steps[at:-1], name)) for at in range(len(steps)) for name in (file.name, file.stem)}
            for name in names:
                found[canonical(name)].append(file)
        return found

    def find(cell: str) -> Path | None:
        typed = cell.replace("\\", "/")
        if os.path.exists(path := Path(os.path.abspath(folder / os.path.expanduser(typed)))):
            return path
        matches = [] if os.path.isabs(typed) else endings().get(canonical(typed), [])
        return matches[0].absolute() if len(matches) == 1 else None

    return find


def named_files(sheet: Sheet) -> dict[int, tuple[str, Path | None]]:
    """For each row that names a file: its id, and that file if it can be found."""
    find, cells = file_finder(sheet.path.parent), enumerate(sheet.table[sheet.roles["image"]])
    return {row: (cell.replace("\\", "/"), find(cell)) for row, cell in cells if value(cell)}


def not_found(sheet: Sheet, row: int) -> str:
    cell = sheet.table[sheet.roles["image"]][row]
    return f"line {sheet.lines[row]}: {cell} does not exist, or is the name of several files"


def sheet_listing(sheet: Sheet, labelled: bool, part: str = "", prefix: str = "") -> Listing:
    """Rows without a label will be left out, so their files need not exist."""
    cells, others = table_cells(sheet.table, sheet.roles, part, sheet.path)
    named, labels = named_files(sheet), cells.get("label") if labelled else None
    sheet.refuse(
        [not_found(sheet, row) for row, (_, file) in named.items() if not file and (not labels or labels[row])]
    )
    cells, others = (
        {name: [column[row] for row in named] for name, column in table.items()} for table in (cells, others)
    )
    files = [file or sheet.path.parent / name for name, file in named.values()]
    if "label" in cells and not any(cells.get("patient", ())) and "video" not in cells:
        videos = video_folders([file.parts for file in files], cells["label"], cells.get("split", [""] * len(files)))
        cells |= {"video": videos} if len(set(videos)) >= _FEWEST_VIDEOS else {}
    return Listing(
        str(sheet.path),
        [prefix + name for name, _ in named.values()],
        lambda rows: (files[row] for row in rows),
        cells,
        others,
        lambda: old_file_keys(files),
        left_out={"no image file named": len(sheet.lines) - len(files)},
    )


def metadata_listing(root: Path, sheets: Sequence[Path], columns: Columns, labelled: bool) -> Listing:
    """`sheets` lie in `root`, or in its split folders. What they do not say comes from the folders."""

    def piece(path: Path) -> Listing:
        folder = "" if path.parent == root else path.parent.name
        return sheet_listing(read_sheet(path, columns, ()), labelled, part_named(folder) or "", folder and f"{folder}/")

    listing = joined(str(root), [piece(path) for path in sheets])
    files, cells = list(listing.read(np.arange(len(listing.ids)))), dict(listing.cells)
    paths = [tuple(map(file_text, Path(os.path.relpath(file, root)).parts)) for file in files]
    if labelled and "label" not in cells:
        if len({next((step for step in path[:-1] if not part_named(step)), "") for path in paths} - {""}) < 2:
            read_sheet(sheets[0], columns, ["label"])  # no class folders either: this says which columns there are
        cells = tree_cells(root, paths, labelled) | cells
    elif "split" not in cells:
        cells["split"] = [next(filter(None, map(part_named, path[:-1])), "") for path in paths]
    unlisted = {Path(os.path.abspath(file)) for file in walk(root)} - set(files)
    return dataclasses.replace(
        listing, cells=cells, left_out={**listing.left_out, "not in metadata.csv": len(unlisted)}
    )
