"""Decoded samples, kept in memory up to a limit and in a scratch file beyond it."""

import io
import tempfile
import weakref
from collections.abc import Iterable
from typing import IO, Any

from ..errors import blame
from ..storage import cache_folder

IN_MEMORY = 400 << 20  # bytes


class Store:
    """Byte strings by key."""

    def __init__(self) -> None:
        self._file: IO[bytes] = io.BytesIO()
        self._places: dict[int, tuple[int, int]] = {}
        self._end = 0

    def __contains__(self, key: int) -> bool:
        return key in self._places

    def extend(self, records: Iterable[tuple[int, Any]]) -> None:
        for key, record in records:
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
