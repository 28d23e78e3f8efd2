"""A sweep's failed runs, without the paths and ids that their messages may hold."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..errors import blame
from ..storage import check_format, read_json
from ..training.recipes import RECIPES
from .records import Record, asked

FAILURES = "failures.json"
FORMAT_VERSION = 1
Failure = dict[str, Any]
_FIELDS = {"dataset": str, "model": str, "settings": dict, "cause": str, "alike": int}
_PLAIN = re.compile("|".join([r"\d+(\.\d+)?(e[+-]\d+)?|True|False", *map(re.escape, RECIPES)]))
_PATH = re.compile(r"[/\\]|\w\.[A-Za-z]\w{1,10}\b")
_LONGEST = 200


def _cause(error: str) -> str:
    """The message up to its first clause with a path, without the file that it starts with or anything quoted."""
    line = error.strip().partition("\n")[0]
    subject, _, rest = line.partition(": ")
    if rest and not re.fullmatch(r"[A-Z]\w*(Error|Exception)", subject):
        line = rest
    kept = ""
    for clause in re.split(r"(?=: |\. | \()", re.sub(r"""(?<!\w)(['"]).*?\1(?!\w)""", "…", line)):
        if _PATH.search(clause) or len(kept + clause) > _LONGEST:
            return f"{kept} …".strip()
        kept += clause
    return kept


def _plain(settings: Iterable[tuple[str, object]]) -> dict[str, str]:
    """Numbers, switches and the names of our recipes. Any other text is the user's."""
    return {name: str(value) for name, value in settings if _PLAIN.fullmatch(str(value))}


def _failure(path: Path) -> Failure:
    stored = check_format(read_json(path), FORMAT_VERSION, path)
    with blame(path, "is not a whole record of a failed run"):
        head, *pairs = re.split(r" (?=\w+=)", stored["run"])
        dataset, _, model = head.partition(" ") if re.search(r"[/\\]", head) else head.rpartition(" ")
        return {
            "dataset": stored.get("dataset", dataset),
            "model": re.split(r"[/\\]", (stored.get("model") or model).rstrip("/\\"))[-1],
            "settings": _plain(pair.partition("=")[::2] for pair in pairs),
            "cause": _cause(stored["error"]),
        }


def _alike(failure: Failure, records: Sequence[Record]) -> int:
    """How many finished runs could be this one. A record fills in the model and `pretrained`, which a suite may not."""

    def fits(record: Record) -> bool:
        settings = _plain((asked(record) | {"seed": record["settings"]["seed"]}).items())
        wanted = {"pretrained": settings.get("pretrained")} | failure["settings"]
        return failure["model"] in ("default", record["settings"]["model"]) and settings == wanted

    return sum(fits(record) for record in records if record["bench"]["dataset"] == failure["dataset"])


def failure_files(folder: Path) -> list[Path]:
    return sorted(folder.rglob(f"failed/{'[0-9a-f]' * 16}.json"))


def read_failures(folders: Sequence[Path], records: Sequence[Record]) -> dict[str, Failure]:
    """Those of the sweeps below the folders, and those of earlier leaderboards whose run has not finished since."""
    found = {}
    for path in (path for folder in folders for path in sorted(folder.rglob(FAILURES))):
        with blame(path, "is damaged"):
            for key, stored in check_format(read_json(path), FORMAT_VERSION, path)["failures"].items():
                failure: Failure = {name: kind(stored[name]) for name, kind in _FIELDS.items()}
                if _alike(failure, records) <= failure["alike"]:
                    found[key] = failure
    for path in (path for folder in folders for path in failure_files(folder)):
        found[path.stem] = (failure := _failure(path)) | {"alike": _alike(failure, records)}
    return dict(sorted(found.items()))
