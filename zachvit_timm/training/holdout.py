"""The splits of a run, checked against what its starting weights and its teacher have already seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..artifacts.provenance import read_seen
from ..data.samples import Samples
from ..data.splits import Split, folds_by, make_folds, make_split, within_shots
from ..data.summary import describe
from ..errors import InputError
from ..specs import RunSpec, override
from .recipes import PAPERS, read_recipe
from .start import Start


@dataclass(frozen=True, eq=False)
class Holdout:
    folds: Sequence[Split]  # if there are any they give the test scores, and the final model needs no test rows
    final: Split
    summary: list[str]
    left_out: dict[str, int]


def _unseen(samples: Samples, split: Split, start: Start) -> Split:
    """Given splits lose what the start has seen. Splits that we drew must not undo an earlier run's."""
    seen, kept = read_seen(start.where), {}
    for part, rows in (("validation", split.validation), ("test", split.test)):
        used = seen.among(samples, reserved=part == "test")[rows]
        if used.any() and (used.all() or samples.parts[rows[0]] != part):
            raise InputError(
                f"{start.name}: was trained on {used.sum()} of the samples that this run holds out of "
                f"{samples.origin}. Use the same --seed as that run and no folds, or give the data splits that it "
                "has not seen. `pretrain --exclude` keeps a study out of pretraining."
            )
        kept[part] = rows[~used]
    return override(split, **kept)


def _sizes(samples: Samples, folds: Sequence[Split], final: Split) -> str:
    def origin(part: str) -> str:
        return "given" if part in samples.parts[getattr(final, part)] else "drawn"

    sizes = f"{len(final.train):,} to train on, {len(final.validation):,} for validation ({origin('validation')})"
    if folds:
        unit = "exam" if samples.exams else "image"
        return f"Each {unit} is tested in one of {len(folds)} folds. The final model has {sizes}."
    return f"Splits: {sizes}, {len(final.test):,} for test ({origin('test')})."


def hold_out(spec: RunSpec, samples: Samples, starts: Sequence[Start]) -> Holdout:
    folds = make_folds(samples, spec.folds, spec.seed, spec.shots) if spec.folds else []
    folds = folds_by(samples, spec.folds_by, spec.seed, spec.shots) if spec.folds_by else folds
    official = read_recipe(spec.recipe)[0] in PAPERS
    final = make_split(samples, spec.seed, spec.shots, np.empty(0, np.int64) if folds else None, official)
    if spec.validation_in_shots:
        *folds, final = (within_shots(samples, split, spec.seed) for split in (*folds, final))
    drawn = final
    for start in (start for start in starts if start.pretrained):
        final = _unseen(samples, final, start)
        if folds:  # between them they test every sample
            _unseen(samples, override(final, test=np.arange(len(samples))), start)
    for split in (*folds, final) if spec.sensitivity else ():
        if len(np.unique(samples.labels[split.validation])) < 2:
            raise InputError(f"{samples.origin}: --sensitivity needs both classes in validation.")
    repeated = "copies of images in a later split, or of their group"
    summary = [*describe(samples), _sizes(samples, folds, final)]
    summary += [f"Kept, as the papers' recipes keep the given splits: {final.repeats:,} {repeated}."] * bool(
        official and final.repeats
    )
    left_out = {
        **samples.left_out,
        repeated: 0 if official else final.repeats,
        "the starting model or the teacher has seen them": len(drawn.validation)
        + len(drawn.test)
        - len(final.validation)
        - len(final.test),
    }
    return Holdout(folds, final, summary, {reason: count for reason, count in left_out.items() if count})
