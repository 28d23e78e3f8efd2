"""MedMNIST's catalogue, and downloading its files."""

import functools
import hashlib
import http.client
import os
import re
import tomllib
import urllib.request
from importlib import resources
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...progress import track
from ...storage import cache_folder, replacing

_PUBLISHER = "https://zenodo.org/records/10519652/files"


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
        _download(url, path, checksum)
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"{name}: the download failed ({error}). Get {url} and save it as {path}.") from error
    return path


def _matches(path: Path, checksum: str) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest() == checksum


def _download(url: str, path: Path, checksum: str) -> None:
    if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
        raise OSError("HF_HUB_OFFLINE is set")
    with replacing(path) as scratch, urllib.request.urlopen(url, timeout=30) as response:
        with (
            scratch.open("wb") as file,
            track(None, path.name, total=response.length, unit="B", unit_scale=True) as bar,
        ):
            while chunk := response.read(1 << 20):
                bar.update(file.write(chunk))
        if not _matches(scratch, checksum):
            raise OSError("the file that arrived has the wrong checksum")
