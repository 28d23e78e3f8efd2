"""ShuffleStrides augmentation as a batched `datasets` map transform."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from ...errors import InputError
from ...specs import Layout, Region
from .exams import Exam, reduce_exams
from .layouts import Composer
from .regimes import Regime

ALGORITHM = 3  # raise it when the images change: `datasets` keys its cache on a transform's state, not its code


class SSDA:
    """Turns a batch of exams from `load_exams` into their images.

    >>> exams.map(SSDA("0_2"), batched=True, remove_columns=exams.column_names)

    Rows have `image`, `label`, `patient`, `exam`, `split`, `order` (positions in the exam's `views`) and `seed`.
    """

    def __init__(
        self,
        regime: str = "0_2",
        layout: str = Layout.kind,
        roi: Region | str = Layout.roi,
        floor: int = Layout.floor,
        size: int = Layout.size,
        balance: bool = True,
    ) -> None:
        self.regime, self.layout = Regime.parse(regime), Layout(layout, roi, floor, size)
        self.balance, self.algorithm = balance, ALGORITHM
        if self.regime.name == "random":
            raise InputError("the regime 'random' is drawn during training and cannot be stored. Use one like 0_2.")

    def images(self, exam: Exam, views: Sequence[np.ndarray]) -> Iterator[dict[str, Any]]:
        """The rows of one exam, from its reduced clips."""
        composer = Composer(views, self.layout)
        pixels = functools.cache(composer.image)  # exams with few views repeat their orders
        for order, seed in self.regime.variants(len(views), exam.id, self.balance):
            image = Image.fromarray(pixels(order, seed))
            image.format = "PPM"  # `datasets` stores it in this format; compressing would cost more than decoding
            row = {"image": image, "patient": exam.patient, "exam": exam.exam, "split": exam.split}
            yield row | {"order": list(order), "seed": seed}

    def __call__(self, batch: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
        if not isinstance(batch["patient"], list):
            raise InputError("SSDA makes several rows from each exam: pass batched=True to map.")
        fields = [name for name in Exam.__dataclass_fields__ if name in batch and name != "label"]
        exams = [Exam(**dict(zip(fields, row, strict=True))) for row in zip(*(batch[f] for f in fields), strict=True)]
        out: dict[str, list[Any]] = {name: [] for name in ("image", "patient", "exam", "split", "order", "seed")}
        owners = []
        for at, (exam, views) in enumerate(reduce_exams(exams, self.layout)):
            for row in self.images(exam, [view.frames for view in views]):
                owners.append(at)
                for name, value in row.items():
                    out[name].append(value)
        if "label" in batch:
            labels = batch["label"]
            out["label"] = [labels[at] for at in owners]
        return out
