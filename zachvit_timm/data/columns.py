"""The one vocabulary for column names, split names and missing values, in every form of data."""

import re
from collections.abc import Mapping, Sequence

from ..errors import InputError
from ..specs import Columns
from .names import canonical, listed, unified

PARTS = ("train", "validation", "test")
SIDES = ("x0", "y0", "x1", "y1")
_PART_NAMES = {part: part for part in PARTS} | {"training": "train", "testing": "test"}
_PART_NAMES |= dict.fromkeys(("val", "valid", "dev", "eval", "evaluation"), "validation")
_MISSING = re.compile(r"[#<]?n[/.]?a[.>]?|nan|null|[-\u2013\u2014?.]*|#[a-z/0]+[!?]", re.IGNORECASE)
_NOBODY = re.compile(r"none|unknown|missing|anon(ymous|ymi[sz]ed)?", re.IGNORECASE)
# Each role's headings, as `heading` gives them. A heading of an earlier line wins over those of later lines.
_HEADINGS = {
    "image": (
        "image img",
        "path filepath imagepath imgpath dicompath",
        "file filename imagefile imagefilename imagename",
        "imageid imageindex scan",
    ),
    "label": ("label labels", "class classname classlabel", "diagnosis dx target category"),
    "patient": (
        "patient patientid patid",
        "subject subjectid participant participantid patientno patientnumber pid mrn",
        "case caseid casenumber caseno patientname",
    ),
    "video": ("videoid clipid slideid lesionid",),
    "split": ("split datasplit",),
    "view": ("view",),
    "exam": ("exam examid",),
    "roi": ("roi",),
}
_MAYBE_SPLITS = ("set", "subset", "partition", "dataset", "phase")  # only if their values are names of splits
_OPTIONS = {"image": "--image-column", "label": "--label-column", "patient": "--group-column"}


def heading(name: str) -> str:
    """Equal for `PatientID`, `patient_id` and `Patient ID`."""
    return re.sub(r"[\W_]", "", canonical(name))


def part_named(name: str) -> str | None:
    """The split that a folder, file or cell names, if any."""
    return _PART_NAMES.get(heading(name).removesuffix("set"))


def value(cell: object) -> str:
    """A cell as text: "" if it stands for a missing value, and `3` if a float column made it `3.0`."""
    text = "" if cell is None else str(cell).strip()
    return "" if _MISSING.fullmatch(text) else re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def categories(cells: Sequence[str]) -> list[str]:
    """A column of classes, sites or the like, each in its commonest spelling.

    Beside `+`, `-` is one of them. Beside `benign`, `benign.` is a slip.
    """
    typed = set(cells)
    known = set(map(canonical, typed))

    def meant(cell: str) -> str:
        bare = cell.rstrip(".,;\0")
        return cell if cell == "-" and "+" in typed else value(bare if canonical(bare) in known else cell)

    meanings = {cell: meant(cell) for cell in typed}
    return unified([meanings[cell] for cell in cells])


def patient_id(cell: object) -> str:
    return "" if _NOBODY.fullmatch(text := value(cell)) else text


def role_cells(role: str, cells: Sequence[str]) -> list[str]:
    return unified(list(map(patient_id, cells))) if role == "patient" else categories(cells)


def _chosen(columns: Columns) -> dict[str, str | None]:
    return {"image": columns.image, "label": columns.label, "patient": columns.group}


def candidates(names: Sequence[str], columns: Columns) -> dict[str, list[str]]:
    """For each role that some of `names` could have, those that fit it best."""
    chosen, found = _chosen(columns), {}
    headings = [(name, heading(name)) for name in names]
    taken = {heading(name) for name in chosen.values() if name}
    for role, lines in _HEADINGS.items():
        given = chosen.get(role)
        for words in [{heading(given)}] if given else (set(line.split()) - taken for line in lines):
            if fitting := [name for name, word in headings if word in words]:
                found[role] = fitting
                break
    return found


def find_roles(names: Sequence[str], columns: Columns, required: Sequence[str], origin: object) -> dict[str, str]:
    """The column that has each role."""
    found, chosen = candidates(names, columns), _chosen(columns)
    for role in _HEADINGS:
        hint = f" Name the right one with {_OPTIONS[role]}." if role in _OPTIONS else ""
        given = None if role == "patient" and columns.ungrouped else chosen.get(role)
        if role not in found and (role in required or given):
            missing = f"column {given!r}" if given else f"{role} column"
            raise InputError(f"{origin}: has no {missing}, only {listed(filter(None, names), 30)}.{hint}")
        if len(found.get(role, ())) > 1:
            raise InputError(f"{origin}: has more than one {role} column: {listed(found[role])}.{hint}")
    return {role: fitting[0] for role, fitting in found.items()}


def split_column(table: Mapping[str, Sequence[str]], roles: Mapping[str, str]) -> str | None:
    def holds_splits(name: str) -> bool:
        cells = set(map(value, table[name])) - {""}
        return heading(name) in _MAYBE_SPLITS and bool(cells) and all(map(part_named, cells))

    return roles.get("split") or next(filter(holds_splits, table), None)
