"""A manifest, checked as a whole, to its exams."""

import collections
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError
from ...specs import parse_region
from ..names import canonical, listed, natural, part_named, spellings
from ..readers.sheets import Row, read_rows

MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
MAX_VIEWS = 64
_SHOWN = 100  # problems
_NO_VALUE = re.compile(r"#?n/a|nan|null|\?|#[a-z/0]+[!?]", re.IGNORECASE)
_SIDES = ("left", "top", "right", "bottom")
_COLUMNS = {name: name for name in ("patient", "view", "path", "label", "exam", "split", "roi", *_SIDES)}
_COLUMNS |= {"patientid": "patient", "examid": "exam", "filepath": "path", "region": "roi"}
_COLUMNS |= dict(zip(("x0", "y0", "x1", "y1"), _SIDES, strict=True))


@dataclass(frozen=True)
class Exam:
    patient: str
    paths: Sequence[str]
    views: Sequence[str] = ()
    regions: Sequence[str] = ()  # "" where the layout's region applies
    exam: str = ""
    label: str = ""
    split: str = ""

    @property
    def id(self) -> str:
        return f"{self.patient}/{self.exam}" if self.exam else self.patient


def read_manifest(path: Path, labelled: bool | None = True) -> list[Exam]:
    """Exams and their views in natural order. Labels are required, ignored (False) or taken if present (None)."""
    required = ["patient", "view", "path"]
    rows = read_rows(path, _COLUMNS, [*required, "label"] if labelled else required)
    if not rows:
        raise InputError(f"{path}: has no rows under its header.")
    for name in ("label", "split") if labelled is False else ():
        rows = [(line, row | {name: ""}) for line, row in rows]
    required += [
        name for name in ("label", "split") if (labelled and name == "label") or any(row.get(name) for _, row in rows)
    ]
    for _, row in rows:  # numbers that passed through a float column
        row |= {name: re.sub(r"^(\d+)\.0+$", r"\1", row.get(name, "")) for name in ("exam", "view", "label")}
    for name in ("patient", "exam", "view", "label"):
        spelling = spellings(row.get(name, "") for _, row in rows)
        for _, row in rows:
            row[name] = spelling[canonical(row.get(name, ""))]
    problems = [f"line {line}: {problem}" for line, row in rows for problem in _tidy(row, path.parent, required)]
    exams: dict[tuple[str, str], list[Row]] = collections.defaultdict(list)
    for line, row in sorted(
        rows, key=lambda row: [(natural(row[1][name]), row[1][name]) for name in ("patient", "exam", "view")]
    ):
        if row["patient"]:
            exams[row["patient"], row["exam"]].append((line, row))
    problems += _conflicts(exams)
    if problems:
        more = [f"and {len(problems) - _SHOWN} more"] if len(problems) > _SHOWN else []
        heading = f"{path}: {len(problems)} problem{'s' * (len(problems) > 1)}:"
        raise InputError("\n  ".join([heading, *problems[:_SHOWN], *more]))
    return [_exam([row for _, row in clips]) for clips in exams.values()]


def _exam(rows: list[dict[str, str]]) -> Exam:
    paths, views, regions = ([row[name] for row in rows] for name in ("path", "view", "roi"))
    first = rows[0]
    return Exam(first["patient"], paths, views, regions, first["exam"], first["label"], first["split"])


def _tidy(row: dict[str, str], folder: Path, required: Sequence[str]) -> Iterator[str]:
    """Bring one row to its standard form, and yield what is wrong with it."""
    yield from (f"the {name} is empty" for name in required if not row.get(name))
    for name in ("patient", "exam", "view", "label"):
        if _NO_VALUE.fullmatch(row[name]):
            yield f"the {name} is {row[name]!r}, which stands for a missing value"
    typed, row["path"] = row["path"], os.path.abspath(folder / row["path"].replace("\\", "/"))
    if typed and not os.path.exists(row["path"]):
        yield f"{typed} does not exist"
    split = row.get("split", "")
    row["split"] = part_named(split) or ""
    if split and not row["split"]:
        yield f"the split {split!r} is not train, validation or test"
    row["roi"] = row.get("roi") or " ".join(row.get(side, "") for side in _SIDES).strip()
    try:
        parse_region(row["roi"] or "auto")
    except InputError as error:
        yield str(error).rstrip(".")


def _conflicts(exams: dict[tuple[str, str], list[Row]]) -> Iterator[str]:
    def differing(rows: list[Row], name: str) -> str:
        lines = {row[name]: line for line, row in reversed(rows) if row[name]}
        return " and ".join(f"{value} (line {lines[value]})" for value in sorted(lines)) if len(lines) > 1 else ""

    patients: dict[str, list[Row]] = collections.defaultdict(list)
    for (patient, exam), rows in exams.items():
        patients[patient] += rows
        who = f"patient {patient}" + (f", exam {exam}" if exam else "")
        if labels := differing(rows, "label"):
            yield f"{who} has conflicting labels: {labels}"
        views = collections.Counter(row["view"] for _, row in rows if row["view"])
        if repeated := [view for view, count in views.items() if count > 1]:
            lines = ", ".join(str(line) for line, row in rows if row["view"] in repeated)
            yield f"{who} repeats the view {listed(repeated)} (lines {lines}); an exam column tells visits apart"
        if len(rows) > MAX_VIEWS:
            yield f"{who} has {len(rows)} views; the limit is {MAX_VIEWS}"
    for patient, rows in patients.items():
        if (unnamed := [line for line, row in rows if not row["exam"]]) and len(unnamed) < len(rows):
            yield f"line {unnamed[0]}: the exam is empty, though other rows of patient {patient} name one"
        if splits := differing(rows, "split"):
            yield f"patient {patient} is in two splits: {splits}"
