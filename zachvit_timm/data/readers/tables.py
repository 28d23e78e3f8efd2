"""Tables with an image column and a label column: Parquet files and `datasets` objects."""

import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import InputError, blame
from ...storage import file_digest
from ..names import canonical, encode_labels, listed, part_named
from ..samples import Source

_COLUMNS = {
    "image": ("image", "img"),
    "label": ("label", "labels", "class"),
    "patient": ("patient", "patient_id"),
    "split": ("split",),
}
_DAMAGED = "cannot be read as a Parquet file"


@dataclass(frozen=True)
class _Piece:
    name: str
    part: str
    content: str  # changes when the data does
    rows: int
    schema: pa.Schema
    column: Callable[[str], list[Any]]
    cells: Callable[[str, np.ndarray], Iterator[Any]]
    folder: Path = Path()

    def find(self, role: str, required: bool = False) -> str:
        names = {canonical(name): name for name in self.schema.names}
        found = next((names[name] for name in _COLUMNS[role] if name in names), "")
        if required and not found:
            raise InputError(f"{self.name}: has no {role} column, only {listed(self.schema.names)}.")
        return found

    def texts(self, role: str) -> list[str]:
        values = self.column(self.find(role, required=True))
        for row, value in enumerate(values):
            if isinstance(value, list) and len(value) != 1:
                raise InputError(f"{self.name}: is a multi-label set. Each image must have exactly one class.")
            if value is None or value != value or value == "":
                raise InputError(f"{self.name}: row {row} has no {role}.")
        values = [value[0] if isinstance(value, list) else value for value in values]
        return [str(int(value) if isinstance(value, float) and value.is_integer() else value) for value in values]

    def class_names(self) -> list[str]:
        described = json.loads((self.schema.metadata or {}).get(b"huggingface", b"{}"))
        feature = described.get("info", {}).get("features", {}).get(self.find("label"), {})
        return feature.get("feature", feature).get("names", [])

    def labels(self) -> list[str]:
        texts, names = self.texts("label"), {str(at): name for at, name in enumerate(self.class_names())}
        for row, text in enumerate(texts if names else ()):
            if text not in names:
                raise InputError(f"{self.name}: row {row} has the label {text}, which stands for no class.")
        return [names.get(text, text) for text in texts]

    def parts(self, count: int) -> list[str]:
        if self.part or not self.find("split") or not any(self.column(self.find("split"))):
            return [self.part] * count
        return [_part(name, self.name) for name in self.texts("split")]

    def images(self, rows: np.ndarray) -> Iterator[Any]:
        for row, cell in zip(rows, self.cells(self.find("image"), rows), strict=True):
            if isinstance(cell, dict):
                cell = cell.get("bytes") or cell.get("path")
            if cell is None:
                raise InputError(f"{self.name}: row {row} has no image.")
            yield (self.folder / cell if isinstance(cell, str) else np.array(cell) if isinstance(cell, list) else cell)


def _part(name: str, origin: str) -> str:
    if not (part := part_named(name)):
        raise InputError(f"{origin}: the split {name!r} is not train, validation or test.")
    return part


def _combine(origin: str, pieces: Sequence[_Piece], labelled: bool = True) -> Source:
    ids: list[str] = []
    keys, names, parts, patients, starts = [], [], [], [], [0]
    for piece in pieces:
        piece.find("image", required=True)
        labels = piece.labels() if labelled else [""] * piece.rows
        ids += [f"{Path(piece.name).stem}/{row}" for row in range(len(labels))]
        keys += [f"{piece.content}-{row}" for row in range(len(labels))]
        names += labels
        parts += piece.parts(len(labels))
        if any(other.find("patient") for other in pieces):
            patients += piece.texts("patient")
        starts.append(len(ids))
    if "" in parts and any(parts):
        unnamed = next(piece.name for piece in pieces if not piece.part)
        raise InputError(f"{unnamed}: is not named after train, validation or test, as the files beside it are.")
    classes, labels_found = encode_labels(names)
    declared = [name for name in pieces[0].class_names() if name in classes]
    if sorted(declared) == sorted(classes):  # keep the publisher's order
        classes, labels_found = (
            tuple(declared),
            np.array([declared.index(name) for name in classes])[labels_found],
        )

    def read(rows: np.ndarray) -> Iterator[Any]:
        for piece, start, end in zip(pieces, starts, starts[1:], strict=False):
            yield from piece.images(rows[(rows >= start) & (rows < end)] - start)

    return Source(
        origin,
        classes,
        ids,
        labels_found,
        np.array(parts),
        keys,
        read,
        np.array(patients) if patients else None,
    )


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


def parquet_source(origin: Path, paths: Sequence[Path], labelled: bool) -> Source:
    """A word in a file's name or in its folders below `origin` says which split it is."""

    def piece(path: Path) -> _Piece:
        def column(name: str) -> list[Any]:
            with blame(path, _DAMAGED):
                return pq.read_table(path, columns=[name])[0].to_pylist()

        words = re.findall(r"[^\W\d_]+", str(path.relative_to(origin))) if origin.is_dir() else []
        part = next(filter(None, map(part_named, reversed(words))), "")
        with blame(path, _DAMAGED):
            rows, schema = pq.read_metadata(path).num_rows, pq.read_schema(path)
        return _Piece(
            str(path),
            part,
            file_digest(path),
            rows,
            schema,
            column,
            functools.partial(parquet_cells, path),
            path.parent,
        )

    return _combine(str(origin), [piece(path) for path in paths], labelled)


def dataset_source(origin: str, splits: Mapping[str, Any]) -> Source:
    """`splits` maps names to `datasets.Dataset` objects; the name "" stands for data without splits."""

    def piece(name: str, dataset: Any) -> _Piece:
        table = dataset.with_format("arrow")

        def column(name: str) -> list[Any]:
            return table.select_columns([name])[:][0].to_pylist()

        def cells(name: str, rows: np.ndarray) -> Iterator[Any]:
            return (table[int(row)][name][0].as_py() for row in rows)

        part = name and _part(name, origin)
        return _Piece(
            name or "rows",
            part,
            dataset._fingerprint,
            len(dataset),
            dataset.features.arrow_schema,
            column,
            cells,
        )

    return _combine(origin, [piece(str(name), dataset) for name, dataset in splits.items()])
