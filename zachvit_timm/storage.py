"""Writing files so that a crash leaves the old one or the new one, and reading versioned JSON."""

import contextlib
import csv
import hashlib
import io
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import filelock

from .errors import InputError, blame

WORK = ".unfinished"
_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?![\d.]*$))")  # behind apostrophes too, so that adding one can be undone


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which becomes `path` if the block succeeds."""
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def _unfinished(folder: Path) -> str | None:
    """The marker of the output that an interrupted command was writing. Without a note, only `train` leaves work."""
    note = folder / WORK / "marker"
    return note.read_text() if note.is_file() else "run.json" if (folder / WORK).exists() else None


def check_output(folder: Path, marker: str, overwrite: bool) -> None:
    """Refuse a folder that holds finished output, or somebody else's files."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file. The output needs a folder.")
    if (folder / marker).exists():
        if not overwrite:
            raise InputError(f"{folder}: already holds finished output. Choose another folder, or pass --overwrite.")
    elif (owner := _unfinished(folder)) not in (None, marker):
        raise InputError(f"{folder}: holds another command's unfinished work. Finish that, or choose another folder.")
    elif not owner and any(path.name[0] != "." for path in folder.glob("*")):
        raise InputError(f"{folder}: is not empty, and has no {marker}. Choose a new or empty folder.")


def check_output_file(path: Path, suffix: str, overwrite: bool) -> None:
    if path.suffix.lower() != suffix:
        raise InputError(f"{path}: the name must end in {suffix}.")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist.")
    if path.exists() and not overwrite:
        raise InputError(f"{path}: already exists. Choose another name, or pass --overwrite.")


@contextlib.contextmanager
def output_folder(folder: Path, marker: str, overwrite: bool, stale: Iterable[str] = ()) -> Iterator[Path]:
    """Yield an empty staging folder, whose files move into `folder` if the block succeeds, `marker` last.

    They replace the earlier output, including its files named in `stale`. Beside the staging folder is room
    for checkpoints, which outlive a failure.
    """
    check_output(folder, marker, overwrite)
    work, is_new = folder / WORK, not folder.exists()
    stage = work / "stage"
    work.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(work / "lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{folder}: another process is writing to this folder.") from None
    finished = False
    try:
        shutil.rmtree(stage, ignore_errors=True)
        stage.mkdir()
        write_text(work / "marker", marker)
        yield stage
        for name in (marker, *stale):
            (folder / name).unlink(missing_ok=True)
        for path in sorted(filter(Path.is_file, stage.rglob("*")), key=lambda path: path == stage / marker):
            (target := folder / path.relative_to(stage)).parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)
        finished = True
    finally:
        shutil.rmtree(stage, ignore_errors=True)
        lock.release()
        if finished or {path.name for path in work.iterdir()} <= {"lock", "marker"}:
            shutil.rmtree(folder if is_new and not any(folder.glob("[!.]*")) else work, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    with blame(path, "cannot be read"):
        return dict(json.loads(path.read_bytes()))


def check_format(stored: dict[str, Any], newest: int, name: object) -> dict[str, Any]:
    version = stored.get("format_version")
    if not isinstance(version, int):
        raise InputError(f"{name}: has no format_version, so zachvit-timm did not write it.")
    if version > newest:
        raise InputError(f"{name}: has format version {version}; this release reads up to {newest}. Upgrade it.")
    return stored


def encodable(text: str) -> str:
    """Bytes of a file name that were not UTF-8 become escapes, so that different names stay different."""
    return text.encode("utf-8", "backslashreplace").decode()


def write_csv(file: IO[str], rows: Iterable[Iterable[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    line = io.StringIO()
    writer = csv.writer(line)  # it quotes only the line breaks that it ends its own rows with: here, both
    for row in rows:
        writer.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row)
        file.write(line.getvalue().removesuffix("\r\n") + "\n")
        line.seek(0)
        line.truncate()


def save_csv(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        write_csv(file, rows)


def read_csv(path: Path) -> list[list[str]]:
    """The cells that `save_csv` was given, as `encodable` text."""
    limit = csv.field_size_limit(2**31 - 1)
    try:
        with blame(path, "cannot be read"), path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.reader(file, strict=True)
            return [[cell.removeprefix("'") if _FORMULA.match(cell) else cell for cell in row] for row in rows if row]
    finally:
        csv.field_size_limit(limit)


def digest(*parts: Any) -> str:
    """A short, stable name for values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with blame(path, "cannot be read"), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def cache_folder() -> Path:
    """Where downloads and scratch pixels go. It is on disk, which the system's temporary folder may not be."""
    folder = Path(os.environ.get("ZACHVIT_CACHE") or Path.home() / ".cache" / "zachvit").expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    return folder
