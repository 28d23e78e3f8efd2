"""MedMNIST's catalogue, and downloading its files."""

import functools
import hashlib
import http.client
import os
import re
import tomllib
import urllib.error
import urllib.request
from http import HTTPStatus
from importlib import resources
from pathlib import Path
from typing import Any

import filelock

from ...errors import InputError
from ...progress import track
from ...storage import cache_folder

_PUBLISHER = "https://zenodo.org/records/10519652/files"
_BROKEN = OSError, http.client.HTTPException


@functools.cache
def catalogue() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("medmnist.toml").read_text())


def parse_name(name: str) -> tuple[str, str | None] | None:
    """The set and the size in a name such as `BloodMNIST` or `bloodmnist_64`."""
    match = re.fullmatch(r"([a-z]+mnist(?:3d)?)(?:[_-](\d+))?", name.lower())
    return (match[1], match[2]) if match else None


def credit(name: str) -> dict[str, str]:
    return {
        "name": name.removesuffix("mnist").capitalize() + "MNIST",
        "credit": "MedMNIST v2 (Yang et al., Scientific Data, 2023), which credits the source of each set.",
        "licence": catalogue()[name]["licence"].lower().replace(" ", "-"),
    }


def fetch(name: str, size: str | None) -> Path:
    """The checked file of a MedMNIST set, downloaded unless it is in the cache or in the medmnist package's."""
    if name == "chestmnist":
        raise InputError("chestmnist: is a multi-label set. Each image must have exactly one class.")
    if name not in catalogue():
        raise InputError(f"{name}: is not a file, a folder or one of {', '.join(catalogue())}.")
    size = size or "224"
    checksum = catalogue()[name]["md5"].get(size)
    if checksum is None:
        raise InputError(f"{name}: comes at 28, 64, 128 or 224 px, not {size}.")
    file = f"{name}.npz" if size == "28" else f"{name}_{size}.npz"
    path, url = cache_folder() / file, f"{os.environ.get('ZACHVIT_MEDMNIST_URL', _PUBLISHER)}/{file}"
    for candidate in (path, Path.home() / ".medmnist" / file):
        if candidate.is_file():
            if not _matches(candidate, checksum):
                raise InputError(f"{candidate}: its MD5 is not {checksum}. Delete it, or replace it with {url}.")
            return candidate
    try:
        with filelock.FileLock(path.with_name(f".{file}.lock")):
            if not path.is_file():  # or the process that held the lock has downloaded it
                _download(url, path, checksum)
    except _BROKEN as error:
        again = "Repeat the command to go on from there, or get" if _size(_partial(path)) else "Get"
        raise InputError(f"{name}: the download failed ({error}). {again} {url} and save it as {path}.") from error
    return path


def _matches(path: Path, checksum: str) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest() == checksum


def _partial(path: Path) -> Path:
    return path.with_name(f"{path.name}.part")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _download(url: str, path: Path, checksum: str) -> None:
    """A broken connection is made again for as long as each brings more. What has arrived outlives a failure."""
    if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
        raise OSError("HF_HUB_OFFLINE is set")
    partial = _partial(path)
    while True:
        before = _size(partial)
        try:
            _complete(url, partial)
            break
        except _BROKEN:
            if _size(partial) <= before:
                raise
    if not _matches(partial, checksum):
        partial.unlink()
        raise OSError("the file that arrived has the wrong checksum")
    partial.replace(path)


def _complete(url: str, partial: Path) -> None:
    """Ask for the bytes that `partial` lacks. A server that knows no ranges sends them all."""
    start = _size(partial)
    request = urllib.request.Request(url, headers={"Range": f"bytes={start}-"} if start else {})
    try:
        response = urllib.request.urlopen(request, timeout=30)
    except urllib.error.HTTPError as error:
        if start and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # it lacks none
            return
        raise
    start *= response.status == HTTPStatus.PARTIAL_CONTENT
    total = response.length and start + response.length
    with (
        response,
        partial.open("ab" if start else "wb") as file,
        track(None, partial.stem, initial=start, total=total, unit="B", unit_scale=True) as bar,
    ):
        while chunk := response.read1(1 << 20):
            bar.update(file.write(chunk))
    if response.length:
        raise OSError(f"the connection closed after {_size(partial):,} of {total:,} bytes")
