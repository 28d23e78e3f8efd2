"""Whatever a user gives as DATA, to the reader that lists it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError, blame
from ..extras import require
from ..hub_errors import blame_hub
from ..hub_names import hub_hint, hub_id
from ..specs import Columns
from .columns import part_named
from .files import entries
from .lung.exams import manifest_listing
from .lung.manifest import is_manifest
from .readers import medmnist
from .readers.folders import folder_listing, zip_listing
from .readers.image_sheets import metadata_listing, sheet_listing
from .readers.listing import Listing
from .readers.npz import npz_listing
from .readers.sheets import SHEET_SUFFIXES, read_sheet


def list_rows(data: Any, columns: Columns = Columns(), labelled: bool = True) -> Listing:  # noqa: B008 (frozen)
    """`data` is a path, a MedMNIST name, `hf-hub:OWNER/NAME[/CONFIG]`, a `DatasetDict` or a `Dataset`.

    Unless `labelled`, it needs no labels.
    """
    if not isinstance(data, str | os.PathLike):
        return _from_datasets("the data set", data, columns, labelled)
    name, path = str(data), Path(data).expanduser()
    if on_hub := hub_id(name):
        datasets = require("datasets", f"{name}: loading it from the Hub")
        owner, *rest = on_hub.split("/", 2)
        with blame_hub(name, "cannot be loaded from the Hub"):
            return _from_datasets(
                name, datasets.load_dataset("/".join([owner, *rest[:1]]), *rest[1:]), columns, labelled
            )
    if path.is_dir():
        return _from_folder(path, columns, labelled)
    if path.exists():
        return _from_file(path, columns, labelled)
    if parsed := medmnist.parse_name(name):
        return npz_listing(medmnist.fetch(*parsed), columns, labelled)
    raise InputError(f"{name}: no such file or folder, and it is not a MedMNIST name.{hub_hint(name)}")


def _from_datasets(origin: str, data: Any, columns: Columns, labelled: bool) -> Listing:
    from .readers.tables import dataset_listing

    splits = data if isinstance(data, Mapping) else {"": data}
    if not splits or not all(hasattr(split, "to_iterable_dataset") for split in splits.values()):
        raise InputError(f"{origin}: expected a path, a name, a DatasetDict or a Dataset (not a streaming one).")
    return dataset_listing(origin, splits, columns, labelled)


def _from_parquet(origin: Path, paths: list[Path], columns: Columns, labelled: bool) -> Listing:
    from .readers.tables import parquet_listing

    return parquet_listing(origin, paths, columns, labelled)


def _from_file(path: Path, columns: Columns, labelled: bool) -> Listing:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return npz_listing(path, columns, labelled)
    if suffix == ".zip":
        return zip_listing(path, labelled)
    if suffix == ".parquet":
        return _from_parquet(path, [path], columns, labelled)
    if suffix in SHEET_SUFFIXES:
        sheet = read_sheet(path, columns, ["label"] if labelled else [])
        return manifest_listing(sheet, labelled) if is_manifest(sheet, columns) else sheet_listing(sheet, labelled)
    raise InputError(f"{path}: expected a folder, or a .csv, .tsv, .xlsx, .zip, .npz or .parquet file.")


def _from_folder(path: Path, columns: Columns, labelled: bool) -> Listing:
    if (path / "prepared.json").exists():
        from .lung.prepared import prepared_listing

        return prepared_listing(path)
    if (path / "dataset_dict.json").exists() or (path / "state.json").exists():
        datasets = require("datasets", f"{path}: reading a saved data set")
        with blame(path, "cannot be read as a saved data set"):
            return _from_datasets(str(path), datasets.load_from_disk(str(path)), columns, labelled)
    folders = [path, *filter(Path.is_dir, entries(path))]
    nearby = sorted(file for folder in folders for file in folder.iterdir() if not file.name.startswith("."))
    if tables := [file for file in nearby if file.suffix.lower() == ".parquet"]:
        return _from_parquet(path, tables, columns, labelled)
    sheets = [file for file in nearby if file.name.lower() == "metadata.csv"]
    if sheets := [file for file in sheets if file.parent == path] or [
        file for file in sheets if part_named(file.parent.name)
    ]:
        return metadata_listing(path, sheets, columns, labelled)
    if columns.image or columns.label or (columns.group and not columns.ungrouped):
        raise InputError(f"{path}: holds class folders, which have no columns. Give a sheet, or add a metadata.csv.")
    return folder_listing(path, labelled)
