"""MedMNIST-style .npz files, read a row at a time: PathMNIST-224 unpacks to 13 GB."""

import dataclasses
import functools
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from ...errors import InputError, blame
from ...specs import Columns
from ...storage import digest
from ..columns import find_roles, part_named
from ..names import listed
from .listing import Listing, joined, table_cells
from .medmnist import catalogue, credit, parse_name

_DAMAGED = "cannot be read as an .npz file"


def _header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    old = np.lib.format.read_magic(member) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(member)


def _rows(path: Path, name: str, rows: np.ndarray) -> Iterator[np.ndarray]:
    with blame(path, _DAMAGED), zipfile.ZipFile(path) as archive, archive.open(name) as member:
        shape, column_major, dtype = _header(member)
        if column_major:  # its rows are not stored one after another
            whole = np.frombuffer(member.read(), dtype).reshape(shape, order="F")
            yield from (whole[row] for row in rows)
            return
        size, start = math.prod(shape[1:]) * dtype.itemsize, member.tell()
        for row in rows.tolist():
            member.seek(start + row * size)
            yield np.frombuffer(member.read(size), dtype).reshape(shape[1:])


def _labels(path: Path, archive: zipfile.ZipFile, name: str, labelled: bool) -> np.ndarray:
    with archive.open(name) as member:
        shape, _, dtype = _header(member)
    if dtype.kind not in "uifb" or not (len(shape) == 3 or (len(shape) == 4 and shape[3] in (1, 3, 4))):
        raise InputError(f"{path}: {name[:-4]} is {dtype} {shape}; expected [images, height, width(, channels)].")
    if not labelled:
        return np.full(shape[0], "")
    name = name.replace("images", "labels")
    if name not in archive.namelist():
        raise InputError(f"{path}: has no {name[:-4]}.")
    with archive.open(name) as member:
        labels = np.lib.format.read_array(member, allow_pickle=False)
    if len(labels) != shape[0]:
        raise InputError(f"{path}: {name[:-4]} has {len(labels)} labels for {shape[0]} images.")
    if labels.size != len(labels):
        raise InputError(f"{path}: is a multi-label set ({labels.shape[1]} per image). Each image must have one class.")
    if labels.dtype.kind == "f" and not np.array_equal(labels, labels.round()):
        raise InputError(f"{path}: {name[:-4]} holds missing or fractional values, which are not classes.")
    return (labels.astype(int) if labels.dtype.kind == "f" else labels).ravel().astype(str)


def _piece(
    path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo, prefix: str, columns: Columns, labelled: bool
) -> Listing:
    """One array of images. Arrays such as `train_patient_id` beside it are its columns."""
    labels = _labels(path, archive, member.filename, labelled).tolist()
    start, table = member.filename.removesuffix("images.npy"), {"label": labels}
    for name in archive.namelist():
        if name.startswith(start) and not name.endswith(("images.npy", "labels.npy")):
            with archive.open(name) as column:
                shape, _, dtype = _header(column)
                if shape in ((len(labels),), (len(labels), 1)) and not dtype.hasobject:
                    table[name[len(start) : -4]] = np.frombuffer(column.read(), dtype).astype(str).tolist()
    cells, others = table_cells(table, find_roles(list(table), columns, (), path), part_named(prefix) or "", path)
    rows, content = range(len(labels)), digest(member.CRC, member.file_size)
    ids, read = [f"{prefix or 'images'}/{row}" for row in rows], functools.partial(_rows, path, member.filename)
    return Listing(str(path), ids, read, cells, others, lambda: [f"{content}-{row}" for row in rows])


def npz_listing(path: Path, columns: Columns, labelled: bool) -> Listing:
    with blame(path, _DAMAGED), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith("images.npy")]
        prefixes = [member.filename.removesuffix("images.npy").rstrip("_") for member in members]
        if not members or not all(part_named(prefix) for prefix in prefixes if prefix):
            found = listed(name.removesuffix(".npy") for name in archive.namelist())
            raise InputError(f"{path}: expected train_images, train_labels, val_..., test_..., but found {found}.")
        pieces = [_piece(path, archive, *pair, columns, labelled) for pair in zip(members, prefixes, strict=True)]
    listing = joined(str(path), pieces)
    name = (parse_name(path.stem) or [""])[0]
    classes = {str(at): known for at, known in enumerate(catalogue().get(name, {}).get("classes", ()))}
    if set(listing.cells["label"]) != set(classes):
        return listing
    cells = {**listing.cells, "label": [classes[label] for label in listing.cells["label"]]}
    return dataclasses.replace(listing, cells=cells, declared=list(classes.values()), credit=credit(name))
