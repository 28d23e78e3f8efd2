"""A manifest, checked as a whole, to its exams."""

import collections
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import InputError
from ...specs import Columns, parse_region
from ..columns import SIDES, heading, part_named, role_cells, split_column, value
from ..media.clips import is_clip
from ..names import listed, natural, unified
from ..readers.image_sheets import file_finder
from ..readers.sheets import Sheet, read_sheet

MAX_VIEWS = 64
_PROBED = 20  # rows whose files say whether a sheet lists clips
Row = tuple[int, dict[str, str]]  # a line, and its cells by role


@dataclass(frozen=True)
class Exam:
    patient: str
    paths: Sequence[str]
    views: Sequence[str] = ()
    regions: Sequence[str] = ()  # "" where the layout's region applies
    exam: str = ""
    label: str = ""
    split: str = ""
    others: Mapping[str, str] = field(default_factory=dict, compare=False)  # the user's other columns

    @property
    def id(self) -> str:
        return f"{self.patient}/{self.exam}" if self.exam else self.patient


def is_manifest(sheet: Sheet, columns: Columns) -> bool:
    """A sheet of exams has patients with views, or lists clips. Naming an image column makes it one of images."""
    if {"patient", "view"} <= sheet.roles.keys() and not columns.image:
        return True
    cells = list(filter(value, sheet.table[sheet.roles["image"]]))
    return any(map(is_clip, filter(None, map(file_finder(sheet.path.parent), cells[:: len(cells) // _PROBED + 1]))))


def read_manifest(
    path: Path,
    labelled: bool | None = True,
    columns: Columns = Columns(),  # noqa: B008 (frozen)
    missing_ok: bool = False,
) -> list[Exam]:
    sheet = read_sheet(path, columns, ["patient", "label"] if labelled else ["patient"])
    return sheet_exams(sheet, labelled, missing_ok)


def _by_role(sheet: Sheet, labelled: bool | None) -> tuple[dict[str, list[str]], list[str]]:
    """The manifest's own columns in their standard form, and the headings of the others."""
    roles = {role: name for role, name in sheet.roles.items() if role != "video"}
    roles |= {"split": name} if (name := split_column(sheet.table, roles)) else {}
    headings = {heading(name): name for name in sheet.table}
    box = next(
        (
            [headings[side] for side in sides]
            for sides in (SIDES, ("left", "top", "right", "bottom"))
            if set(sides) <= headings.keys()
        ),
        [],
    )
    blank = [""] * len(sheet.lines)
    cells = {
        role: sheet.table[roles[role]] if role in roles else blank
        for role in ("patient", "exam", "view", "label", "split", "roi")
    }
    cells |= {"label": blank, "split": blank} if labelled is False else {}
    cells = {role: role_cells(role, own) for role, own in cells.items()}
    cells["path"] = sheet.table[roles["image"]]
    if "view" not in roles:
        cells["view"] = cells["path"]
    if "patient" not in roles:  # each clip is an exam of its own
        cells["patient"] = cells["path"]
    cells["roi"] = [
        roi or " ".join(value(sheet.table[name][at]) for name in box).strip() for at, roi in enumerate(cells["roi"])
    ]
    return cells, [name for name in sheet.table if name not in (*roles.values(), *box)]


def _clip_rows(sheet: Sheet, cells: Mapping[str, Sequence[str]]) -> list[Row]:
    """A row with no clip, no label and no other row's patient, such as one of totals or units, is left out."""
    rows = [(line, {role: own[at] for role, own in cells.items()}) for at, line in enumerate(sheet.lines)]
    patients = {row["patient"] for _, row in rows if value(row["path"])}
    idle = {line for line, row in rows if not (value(row["path"]) or row["label"] or row["patient"] in patients)}
    if not patients:
        raise InputError(f"{sheet.path}: names no clips.")
    for line in sorted(idle):
        logging.getLogger(__name__).warning("%s: line %d names no clip, and is left out.", sheet.path, line)
    return [(line, row) for line, row in rows if line not in idle]


def sheet_exams(sheet: Sheet, labelled: bool | None, missing_ok: bool = False) -> list[Exam]:
    """Exams and their views in natural order. Labels are required, ignored (False) or taken if present (None).

    With `missing_ok`, a clip that does not exist fails only when its exam is read.
    """
    cells, others = _by_role(sheet, labelled)
    required = [
        "patient",
        "view",
        "path",
        *(role for role in ("label", "split") if any(cells[role]) or (labelled and role == "label")),
    ]
    rows = _clip_rows(sheet, cells)
    finder, places = file_finder(sheet.path.parent), {line: at for at, line in enumerate(sheet.lines)}
    find = (lambda cell: finder(cell) or sheet.path.parent / cell) if missing_ok else finder
    problems = [f"line {line}: {problem}" for line, row in rows for problem in _tidy(row, find, required)]
    exams: dict[tuple[str, str], list[Row]] = collections.defaultdict(list)
    for line, row in sorted(
        rows, key=lambda row: [(natural(row[1][name]), row[1][name]) for name in ("patient", "exam", "view")]
    ):
        if row["patient"]:
            exams[row["patient"], row["exam"]].append((line, row))
    sheet.refuse([*problems, *_conflicts(exams)])

    def exam(clips: list[Row]) -> Exam:
        paths, views, regions = ([row[name] for _, row in clips] for name in ("path", "view", "roi"))
        own = {name: unified([sheet.table[name][places[line]] for line, _ in clips]) for name in others}
        carried = {name: " / ".join(filter(None, dict.fromkeys(values))) for name, values in own.items()}
        first = clips[0][1]
        return Exam(first["patient"], paths, views, regions, first["exam"], first["label"], first["split"], carried)

    return list(map(exam, exams.values()))


def _tidy(row: dict[str, str], find: Callable[[str], Path | None], required: Sequence[str]) -> Iterator[str]:
    """Bring one row to its standard form, and yield what is wrong with it."""
    yield from (f"the {name} is missing" for name in required if not row[name])
    if typed := row["path"]:
        row["path"] = str(find(typed) or "")
        if not row["path"]:
            yield f"{typed} does not exist"
    split, row["split"] = row["split"], part_named(row["split"]) or ""
    if split and not row["split"]:
        yield f"the split {split!r} is not train, validation or test"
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
