"""`leaderboard`: run records in, and the files of a leaderboard out."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..artifacts.record import RECORD
from ..errors import InputError
from ..storage import encodable, write_text
from . import cards, failures, timings
from .contents import Contents
from .forms import as_csv, as_json, as_markdown
from .page import as_page
from .records import RECORDS, Record, as_lines, distinct, find_records

FILES = "LEADERBOARD.md", "leaderboard.csv", "leaderboard.html", "leaderboard.json"


@dataclass(frozen=True)
class Evidence:
    """All that a leaderboard is made from, and keeps beside itself."""

    records: list[Record]
    measurements: list[timings.Measurement] = field(default_factory=list)
    failed: dict[str, failures.Failure] = field(default_factory=dict)
    links: cards.Links = field(default_factory=dict)


def _read(folders: Sequence[Path]) -> Evidence:
    found = []
    for folder in folders:
        own = list(find_records(folder))
        if not own and not failures.failure_files(folder) and not (folder / failures.FAILURES).exists():
            raise InputError(f"{folder}: holds no {RECORD} or {RECORDS}.")
        found += own
    records = distinct(found)
    measurements = [one for folder in folders for one in timings.find_timings(folder)]
    return Evidence(records, measurements, failures.read_failures(folders, records), cards.read_links(folders))


def leaderboard_files(evidence: Evidence) -> dict[str, str]:
    """The text of each file: the evidence, then the forms that are made from it."""

    def versioned(version: int, **content: Any) -> str:
        return json.dumps({"format_version": version, **content}, indent=1) + "\n" if any(content.values()) else ""

    times = timings.Timings(evidence.measurements, evidence.records)
    contents = Contents(evidence.records, times, list(evidence.failed.values()), evidence.links)
    files = {
        RECORDS: as_lines(evidence.records),
        timings.TIMINGS: versioned(timings.FORMAT_VERSION, measurements=times.measurements),
        failures.FAILURES: versioned(failures.FORMAT_VERSION, failures=evidence.failed),
        cards.CARDS: versioned(cards.FORMAT_VERSION, **evidence.links),
    }
    files |= zip(FILES, (form(contents) for form in (as_markdown, as_csv, as_page, as_json)), strict=True)
    return {name: encodable(text) for name, text in files.items() if text or name == RECORDS}


def leaderboard(folders: Iterable[str | Path], out: str | Path, measure: bool = False) -> list[Path]:
    """Write the forms of the leaderboard into `out`, with the records from which they can be made again.

    What `out` already holds stays: it may be the only copy. `measure` first times the models on this machine's CPU.
    """
    out = Path(out)
    evidence = _read(list(dict.fromkeys([*([out] if (out / RECORDS).exists() else []), *map(Path, folders)])))
    if measure:
        from . import measuring

        evidence.measurements.extend(measuring.measure(evidence.records))
    files = leaderboard_files(evidence)
    out.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        write_text(out / name, text)
    if not evidence.failed:
        (out / failures.FAILURES).unlink(missing_ok=True)
    return [out / name for name in FILES]
