"""Decoded samples, kept in memory up to a limit and in a scratch file beyond it."""

import io
import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import filelock

from ..errors import blame
from ..storage import cache_folder, read_json, write_json

IN_MEMORY = 400 << 20  # bytes


class Store:
    """Byte strings by key."""

    def __init__(self) -> None:
        self._file: IO[bytes] = io.BytesIO()
        self._places: dict[int, tuple[int, int]] = {}
        self._end = 0

    def fill(self, keys: Sequence[int], records: Callable[[list[int]], Iterable[Any]]) -> None:
        """Add those of `keys` that are missing; `records` makes theirs."""
        missing = [key for key in keys if key not in self._places]
        for key, record in zip(missing, records(missing), strict=True):
            with blame("the cache folder (ZACHVIT_CACHE)", "has no room for the decoded images"):
                if isinstance(self._file, io.BytesIO) and self._end > IN_MEMORY:
                    self._spill(self._file)
                self._file.seek(self._end)
                self._places[key] = self._end, self._file.write(record)
                self._end = self._file.tell()

    def _spill(self, memory: io.BytesIO) -> None:
        # A plain file, not a memory map: the system can drop its pages, and they never count against the process.
        self._file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file.write(memory.getbuffer())

    def read(self, key: int, into: Any = None) -> Any:
        """The record's bytes, in the writable buffer `into` if one is given."""
        start, size = self._places[key]
        into = bytearray(size) if into is None else into
        self._file.seek(start)
        self._file.readinto(into)  # type: ignore[attr-defined]
        return into


class SharedStore(Store):
    """A store in the file `path`, which processes fill in turn, so that none decodes what another has."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path, self._index = path, path.with_suffix(".json")

    def fill(self, keys: Sequence[int], records: Callable[[list[int]], Iterable[Any]]) -> None:
        if all(key in self._places for key in keys):
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self._path.with_suffix(".lock")):
            # The file is opened again with its index, in case a sweep that has ended removed both.
            self._file.close()
            self._file = open(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600), "r+b")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            index = read_json(self._index) if self._index.exists() else {}
            self._places, self._end = {int(key): place for key, place in index.items()}, self._file.seek(0, os.SEEK_END)
            super().fill(keys, records)
            self._file.flush()
            write_json(self._index, self._places)
