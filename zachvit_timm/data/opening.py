"""Whatever a user gives as DATA, to a `Source`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError, blame
from .files import entries
from .lung.manifest import MANIFEST_SUFFIXES
from .readers import medmnist
from .readers.folders import folder_source
from .readers.npz import npz_source
from .samples import Source


def is_hub_id(name: str) -> bool:
    """True for `owner/name`, unless `owner` is a folder here: then it is a mistyped path."""
    named_like_a_file = Path(name).suffix.lower() in (".npz", ".parquet", *MANIFEST_SUFFIXES)
    shaped = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)
    return bool(shaped) and not named_like_a_file and not Path(name).parent.exists()


def open_source(data: Any, labelled: bool = True) -> Source:
    """`data` is a path, a MedMNIST name, a Hub dataset id, a `DatasetDict` or a `Dataset`.

    Unless `labelled`, tables and archives need no labels, and those they have are ignored.
    """
    if isinstance(data, Source):
        return data
    if not isinstance(data, str | os.PathLike):
        return _from_datasets("the data set", data)
    name, path = str(data), Path(data).expanduser()
    if path.is_dir():
        return _from_folder(path, labelled)
    if path.exists():
        return _from_file(path, labelled)
    if parsed := medmnist.parse_name(name):
        return npz_source(medmnist.fetch(*parsed))
    if is_hub_id(name):
        import datasets

        with blame(name, "is not a file or folder, and cannot be loaded from the Hub"):
            return _from_datasets(name, datasets.load_dataset(name))
    raise InputError(f"{name}: no such file or folder, and it is not a MedMNIST name or a Hub dataset id.")


def _from_datasets(origin: str, data: Any) -> Source:
    from .readers.tables import dataset_source

    splits = data if isinstance(data, Mapping) else {"": data}
    if not splits or not all(hasattr(split, "_fingerprint") for split in splits.values()):
        raise InputError(f"{origin}: expected a path, a name, a DatasetDict or a Dataset (not a streaming one).")
    return dataset_source(origin, splits)


def _from_file(path: Path, labelled: bool) -> Source:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return npz_source(path, labelled)
    if suffix == ".parquet":
        from .readers.tables import parquet_source

        return parquet_source(path, [path], labelled)
    if suffix in MANIFEST_SUFFIXES:
        from .lung.exams import manifest_source

        return manifest_source(path)
    raise InputError(f"{path}: expected a folder, or an .npz, .parquet, .csv or .xlsx file.")


def _from_folder(path: Path, labelled: bool) -> Source:
    if (path / "prepared.json").exists():
        from .lung.prepared import prepared_source

        return prepared_source(path)
    if (path / "dataset_dict.json").exists() or (path / "state.json").exists():
        import datasets

        with blame(path, "cannot be read as a saved data set"):
            return _from_datasets(str(path), datasets.load_from_disk(str(path)))
    nearby = [file for entry in entries(path) for file in (entry.iterdir() if entry.is_dir() else [entry])]
    if tables := sorted(file for file in nearby if file.suffix.lower() == ".parquet" and file.name[0] != "."):
        from .readers.tables import parquet_source

        return parquet_source(path, tables, labelled)
    return folder_source(path)
