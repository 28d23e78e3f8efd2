"""MedMNIST-style .npz files, read a row at a time: PathMNIST-224 unpacks to 13 GB."""

import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from ...errors import InputError, blame
from ...storage import digest
from ..names import encode_labels, listed, part_named
from ..samples import Source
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


def npz_source(path: Path, labelled: bool = True) -> Source:
    with blame(path, _DAMAGED), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith("images.npy")]
        prefixes = [member.filename.removesuffix("images.npy").rstrip("_") for member in members]
        parts = [part_named(prefix) if prefix else "" for prefix in prefixes]
        if not members or None in parts:
            found = listed(name.removesuffix(".npy") for name in archive.namelist())
            raise InputError(f"{path}: expected train_images, train_labels, val_..., test_..., but found {found}.")
        columns = [_labels(path, archive, member.filename, labelled) for member in members]
    counts = [len(column) for column in columns]
    classes, labels = encode_labels(np.concatenate(columns).tolist())
    name, credited = (parse_name(path.stem) or [""])[0], {}
    known = catalogue().get(name)
    if known and classes == tuple(map(str, range(len(known["classes"])))):
        classes, credited = tuple(known["classes"]), credit(name)

    def read(rows: np.ndarray) -> Iterator[np.ndarray]:
        for member, start, count in zip(members, np.cumsum([0, *counts]), counts, strict=False):
            yield from _rows(path, member.filename, rows[(rows >= start) & (rows < start + count)] - start)

    ids, keys = [], []
    for member, prefix, count in zip(members, prefixes, counts, strict=True):
        content = digest(member.CRC, member.file_size)
        ids += [f"{prefix or 'images'}/{row}" for row in range(count)]
        keys += [f"{content}-{row}" for row in range(count)]
    return Source(str(path), classes, ids, labels, np.repeat(np.array(parts), counts), keys, read, credit=credited)
