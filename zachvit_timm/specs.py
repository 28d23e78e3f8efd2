"""What a user asks for (`RunSpec`) and what a model expects of its input (`Preprocess`, `Layout`)."""

import dataclasses
import math
import re
from dataclasses import dataclass
from typing import Any

from .errors import InputError

Region = tuple[int, int, int, int]  # left, top, right, bottom, in pixels
PAPER_REGION: Region = (285, 65, 395, 400)
MAX_IMAGE_SIZE = 2048


def parse_region(value: Any) -> Region | str:
    """`auto`, `paper`, `full`, or four whole numbers: left, top, right, bottom."""
    text = (" ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)).strip().lower()
    if text in ("auto", "paper", "full"):
        return text
    numbers = re.split(r"[\s,;]+", text.strip("()[] "))
    if len(numbers) == 4 and all(re.fullmatch(r"\d+(\.0)?", number) for number in numbers):
        left, top, right, bottom = (int(float(number)) for number in numbers)
        if left < right and top < bottom:
            return left, top, right, bottom
    raise InputError(f"region {value!r} is not auto, paper, full, or left,top,right,bottom in pixels.")


@dataclass(frozen=True)
class Layout:
    """How the clips of an exam become one square image."""

    kind: str = "tiles"  # or "strides", the paper's
    roi: Region | str = "auto"
    floor: int = 0  # pixels below this become black
    size: int = 224

    def __post_init__(self) -> None:
        object.__setattr__(self, "roi", parse_region(self.roi))
        if self.kind not in ("tiles", "strides"):
            raise InputError(f"layout must be tiles or strides, not {self.kind!r}.")
        if not 0 <= self.floor <= 255:
            raise InputError(f"floor must be between 0 and 255, not {self.floor}.")
        if self.size % 16 or not 64 <= self.size <= MAX_IMAGE_SIZE:
            raise InputError(f"exam images need a size of 64 to {MAX_IMAGE_SIZE} in steps of 16, not {self.size}.")


@dataclass(frozen=True)
class Preprocess:
    """The fields of timm's data configuration, and what it takes to read exams and deep images."""

    input_size: tuple[int, int, int] = (3, 224, 224)
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    interpolation: str = "bilinear"
    crop_mode: str = "squash"
    crop_pct: float = 1.0
    layout: Layout | None = None
    scale: tuple[float, float] | None = None  # the values of images deeper than 8 bits that become black and white

    def data_config(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("layout", "scale")}


@dataclass(frozen=True)
class Columns:
    """The columns that the user has named. The others are known by their headings."""

    image: str | None = None
    label: str | None = None
    group: str | None = None

    @property
    def ungrouped(self) -> bool:
        """`--group-column none`: neither a column, a subfolder nor a DICOM header makes a group. Copies still do."""
        return (self.group or "").lower() == "none"


@dataclass(frozen=True)
class RunSpec:
    """The settings of a training run. None leaves the choice to the recipe, the model or the data."""

    model: str | None = None
    recipe: str = "default"
    seed: int = 0
    shots: int | None = None
    validation_in_shots: bool = False
    folds: int | None = None
    folds_by: str | None = None
    by: tuple[str, ...] = ()
    epochs: int | None = None
    lr: float | None = None
    batch_size: int | None = None
    image_size: int | None = None
    curvature: float | None = None
    class_weights: bool | None = None
    positive_class: str | None = None
    sensitivity: float | None = None
    mirror: bool | None = None
    pretrained: bool | None = None
    ssda: str | None = None
    layout: str | None = None
    roi: Region | str | None = None
    floor: int | None = None
    teacher: str | None = None
    unlabelled: str | None = None
    image_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None

    @property
    def columns(self) -> Columns:
        return Columns(self.image_column, self.label_column, self.group_column)

    def __post_init__(self) -> None:
        texts = "model", "recipe", "teacher", "unlabelled", "positive_class", "ssda", "folds_by", "layout"
        for name in (*texts, "image_column", "label_column", "group_column"):  # paths and numbers become text
            if getattr(self, name) is not None:
                object.__setattr__(self, name, str(getattr(self, name)))
        object.__setattr__(self, "by", tuple(map(str, self.by if isinstance(self.by, list | tuple) else [self.by])))
        whole = {"seed": (0, 2**32 - 1), "shots": (1, 10**7), "folds": (2, 1000), "epochs": (1, 10**5)}
        whole |= {"batch_size": (1, 65536), "image_size": (16, MAX_IMAGE_SIZE), "floor": (0, 255)}
        for name, (low, high) in whole.items():
            value = getattr(self, name)
            if value is not None and not (type(value) is int and low <= value <= high):
                raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}.")
        for name in ("lr", "curvature"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
                raise InputError(f"{name} must be a number above 0, not {value!r}.")
        for name in ("validation_in_shots", "pretrained", "class_weights", "mirror"):
            if not isinstance(getattr(self, name), bool | None):
                raise InputError(f"{name} must be true or false, not {getattr(self, name)!r}.")
        if self.sensitivity is not None and not (
            isinstance(self.sensitivity, int | float) and 0 < self.sensitivity <= 1
        ):
            raise InputError(f"sensitivity must be above 0 and at most 1, not {self.sensitivity!r}.")
        if self.roi is not None:
            object.__setattr__(self, "roi", parse_region(self.roi))
        if self.validation_in_shots and (self.shots or 0) < 2:
            raise InputError("--validation-in-shots needs --shots of 2 or more.")
        if self.folds and self.folds_by:
            raise InputError("give --folds or --folds-by, not both.")
        if self.unlabelled and not self.teacher:
            raise InputError("unlabelled images need a teacher to label them: add --teacher.")


def override(settings: Any, **changes: Any) -> Any:
    """A copy of a dataclass with those changes that are not None."""
    return dataclasses.replace(settings, **{name: value for name, value in changes.items() if value is not None})
