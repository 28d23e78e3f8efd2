"""Tables that hold their images: Parquet files and `datasets` objects."""

import dataclasses
import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import InputError, blame
from ...specs import Columns
from ...storage import file_digest
from ..columns import find_roles, part_named, value
from .listing import Listing, joined, table_cells

_DAMAGED = "cannot be read as a Parquet file"


def _is_plain(kind: pa.DataType) -> bool:
    return not (pa.types.is_nested(kind) or "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType))


def _class_names(schema: pa.Schema, column: str) -> list[str]:
    described = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    feature = described.get("info", {}).get("features", {}).get(column, {})
    feature = feature[0] if isinstance(feature, list) else feature
    return feature.get("feature", feature).get("names", [])


def _texts(origin: str, cells: list[Any], names: Sequence[str]) -> list[str]:
    """A column as text. Where it has class `names`, -1 is the Hub's mark for no label."""
    if any(isinstance(cell, list) and len(cell) != 1 for cell in cells):
        raise InputError(f"{origin}: is a multi-label set. Each image must have exactly one class.")
    cells = [cell[0] if isinstance(cell, list) else cell for cell in cells]
    if not names:
        return ["" if cell is None else str(cell) for cell in cells]
    known = {str(at): name for at, name in enumerate(names)} | {"-1": "", "": ""}
    for row, cell in enumerate(cells):
        if isinstance(cell, int | float) and value(cell) not in known:
            raise InputError(f"{origin}: row {row} has the label {cell}, which stands for no class.")
    return [known.get(value(cell), str(cell)) for cell in cells]


def _listing(
    name: str,
    part: str,
    schema: pa.Schema,
    column: Callable[[str], list[Any]],
    images: Callable[[str, np.ndarray], Iterator[Any]],
    count: int,
    content: Callable[[], str],
    columns: Columns,
    labelled: bool,
) -> Listing:
    roles = find_roles(schema.names, columns, ["image", "label"] if labelled else ["image"], name)
    roles = {role: heading for role, heading in roles.items() if labelled or role != "label"}
    wanted = [field.name for field in schema if _is_plain(field.type) or field.name == roles.get("label")]
    table = {roles["image"]: [""] * count} | {
        heading: _texts(name, column(heading), _class_names(schema, heading))
        for heading in wanted
        if heading != roles["image"]
    }
    cells, others = table_cells(table, roles, part, name)
    if declared := _class_names(schema, roles.get("label", "")):
        cells["label"] = table[roles["label"]]  # a declared class may well be called NA

    def read(rows: np.ndarray) -> Iterator[Any]:
        for row, cell in zip(rows, images(roles["image"], rows), strict=True):
            cell = cell.get("bytes") or cell.get("path") if isinstance(cell, dict) else cell
            if cell is None:
                raise InputError(f"{name}: row {row} has no image.")
            yield (
                Path(name).parent / cell
                if isinstance(cell, str)
                else np.array(cell)
                if isinstance(cell, list)
                else cell
            )

    def old_keys() -> list[str]:
        whole = content()
        return [f"{whole}-{row}" for row in range(count)]

    return Listing(name, [f"{Path(name).stem}/{row}" for row in range(count)], read, cells, others, old_keys, declared)


def parquet_cells(path: Path, column: str, rows: np.ndarray) -> Iterator[Any]:
    """The cells of ascending `rows`, holding only a few in memory."""
    with blame(path, _DAMAGED), pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        end = 0
        for group in range(file.num_row_groups):
            start, end = end, end + file.metadata.row_group(group).num_rows
            wanted = rows[(rows >= start) & (rows < end)]
            for batch in file.iter_batches(32, [group], [column]) if len(wanted) else ():
                inside = wanted[np.searchsorted(wanted, start) : np.searchsorted(wanted, start + len(batch))]
                yield from batch[0].take(inside - start).to_pylist()
                start += len(batch)


def parquet_listing(origin: Path, paths: Sequence[Path], columns: Columns, labelled: bool) -> Listing:
    """A word in a file's name or in its folders below `origin` says which split it is."""

    def piece(path: Path) -> Listing:
        def column(name: str) -> list[Any]:
            with blame(path, _DAMAGED):
                return pq.ParquetFile(path).read([name])[0].to_pylist()

        words = re.findall(r"[^\W\d_]+", str(path.relative_to(origin))) if origin.is_dir() else []
        part = next(filter(None, map(part_named, reversed(words))), "")
        with blame(path, _DAMAGED):
            count, schema = pq.read_metadata(path).num_rows, pq.read_schema(path)
        images = functools.partial(parquet_cells, path)
        return _listing(str(path), part, schema, column, images, count, lambda: file_digest(path), columns, labelled)

    return joined(str(origin), [piece(path) for path in paths])


def _as_picture(cell: Any) -> Any:
    """A transform may give a tensor, which has its channels first."""
    return cell.movedim(0, -1).numpy() if hasattr(cell, "movedim") and cell.ndim == 3 else cell


def _transform_applies(dataset: Any, image: str) -> bool:
    """Whether the transform gives pictures, and the same ones each time. Random or standardised ones are of no use."""
    firsts, seconds = ([dataset[row].get(image) for row in range(min(len(dataset), 16))] for _ in range(2))
    pairs = [(np.asarray(first), np.asarray(second)) for first, second in zip(firsts, seconds, strict=True)]
    return all(a.ndim in (2, 3) and a.min() >= 0 and np.array_equal(a, b) for a, b in pairs)


def dataset_listing(origin: str, splits: Mapping[str, Any], columns: Columns, labelled: bool) -> Listing:
    """`splits` maps names to `datasets.Dataset` objects; the name "" stands for data without splits."""

    def piece(name: str, dataset: Any) -> Listing:
        stored, schema = dataset.with_format("arrow"), dataset.features.arrow_schema
        transformed, applies = dataset.format["type"] == "custom" and len(dataset) > 0, False
        if transformed:
            with blame(origin, "its transform fails"):
                schema = pa.schema(
                    [*schema, *((key, pa.binary()) for key in dataset[0] if key not in schema.names)], schema.metadata
                )
                image = find_roles(schema.names, columns, ["image"], origin)["image"]
                applies = _transform_applies(dataset, image)

        @functools.cache
        def given() -> list[dict[str, Any]]:
            return [{key: cell for key, cell in row.items() if isinstance(cell, str | int | float)} for row in dataset]

        def column(name: str) -> list[Any]:
            if applies and name in given()[0]:
                return [row.get(name) for row in given()]
            return stored.select_columns([name])[:][0].to_pylist()

        def images(name: str, rows: np.ndarray) -> Iterator[Any]:
            return (
                _as_picture(dataset[row][name]) if applies else stored[row][name][0].as_py() for row in rows.tolist()
            )

        part = part_named(name) or name
        listing = _listing(
            name or "rows", part, schema, column, images, len(dataset), lambda: dataset._fingerprint, columns, labelled
        )
        note = (
            "Its transform is applied."
            if applies
            else "Its transform is random or gives no pictures, so the stored images are used."
        )
        return dataclasses.replace(listing, notes=[note] if transformed else [])

    return joined(origin, [piece(str(name), dataset) for name, dataset in splits.items()])
