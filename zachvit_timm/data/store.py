"""Decoded samples, kept in memory up to a limit and in a file beyond it."""

import io
import os
import struct
import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import filelock

from ..errors import blame
from ..storage import cache_folder

IN_MEMORY = 400 << 20  # bytes
_HEADER = struct.Struct("<qq")  # a record's key and size


class Store:
    """Byte strings by key."""

    def __init__(self) -> None:
        self._file: IO[bytes] = io.BytesIO()
        self._places: dict[int, tuple[int, int]] = {}
        self._end = 0

    def add(self, key: int, record: Any) -> None:
        with blame("the cache folder (ZACHVIT_CACHE)", "has no room for the decoded images"):
            if isinstance(self._file, io.BytesIO) and self._end > IN_MEMORY:
                self._spill(self._file)
            size = memoryview(record).nbytes
            self._file.seek(self._end)
            self._file.writelines([_HEADER.pack(key, size), record])
            self._note(key, size)

    def _note(self, key: int, size: int) -> None:
        self._places[key] = self._end + _HEADER.size, size
        self._end += _HEADER.size + size

    def fill(self, keys: Sequence[int], records: Callable[[list[int]], Iterable[Any]]) -> None:
        """Add those of `keys` that are missing; `records` makes theirs."""
        if missing := [key for key in keys if key not in self._places]:
            for key, record in zip(missing, records(missing), strict=True):
                self.add(key, record)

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
    """A store in the file `path`, which processes fill in turn, so that none makes what another has.

    The file is its own index and only ever grows. So it outlives a kill, and deleting it harms nobody who uses it.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path, self._wanted = path, set[int]()

    def fill(self, keys: Sequence[int], records: Callable[[list[int]], Iterable[Any]]) -> None:
        if all(key in self._places for key in keys):
            return
        self._wanted.update(keys)  # earlier keys too, in case the file has been deleted since
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self._path.with_suffix(".lock")):
            self._open()
            super().fill(sorted(self._wanted), records)
            self._file.flush()

    def _open(self) -> None:
        self._file.close()
        self._file = open(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600), "r+b")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places, self._end, length = {}, 0, self._file.seek(0, os.SEEK_END)
        while self._file.seek(self._end) + _HEADER.size <= length:
            key, size = _HEADER.unpack(self._file.read(_HEADER.size))
            if not 0 < size <= length - self._end - _HEADER.size:
                break
            self._note(key, size)
        self._file.truncate(self._end)  # what a killed writer left half done
