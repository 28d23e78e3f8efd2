"""A whole run in memory: its plan, its splits, its fits, its scores and its record."""

import dataclasses
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..artifacts.licences import data_licence, flattened
from ..artifacts.model_folder import Trained, stored_licences
from ..artifacts.provenance import Seen, marks_of, read_seen
from ..artifacts.record import FORMAT_VERSION, DataFacts, RunRecord, hardware, versions
from ..data.identity import Mark
from ..data.pixels import Pixels
from ..data.samples import Samples
from ..data.splits import Split
from ..data.summary import grouping
from ..inference.forward import predict_rows
from ..scoring.metrics import score, subgroup_scores
from ..scoring.predictions import Predictions, pooled
from ..specs import RunSpec, override
from ..storage import digest
from .fitting import Fit, Lesson, fit
from .holdout import hold_out
from .plan import Plan, make_plan
from .recipes import precision, read_recipe
from .start import Start, find_start
from .teacher import Teacher
from .workspace import Workspace

KEY_VERSION = 2  # raise it when the same plan and data would give other weights or scores


@dataclass(frozen=True, eq=False)
class Outcome:
    trained: Trained
    record: RunRecord
    validation: Predictions
    test: Predictions
    test_rows: np.ndarray
    pixels: Pixels
    seen: Seen


class Experiment:
    """Checks what it can when it is made, before anything is trained or written."""

    def __init__(self, spec: RunSpec, samples: Samples, workspace: Workspace, start: Start | None = None) -> None:
        self.spec, self.samples, self.workspace = spec, samples, workspace
        with workspace.processes.forked_rng():
            self.plan = make_plan(spec, samples, start or find_start(spec, samples.exams))
            self.teacher = Teacher(spec, samples, workspace) if spec.teacher else None
        self.starts = {"model": self.plan.start} | ({"teacher": self.teacher.start} if self.teacher else {})
        self.holdout = hold_out(spec, samples, list(self.starts.values()))
        self.by = list(dict.fromkeys(map(samples.column, [*spec.by, *filter(None, [spec.folds_by])])))
        self.settings = self._settings()
        self.key = self._key()

    def _settings(self) -> dict[str, Any]:
        """Without paths. Whatever a name could hide, such as two folders called `final`, has its digest beside it."""
        spec, unlabelled = self.spec, self.teacher and self.teacher.unlabelled
        base, changes = read_recipe(spec.recipe)
        settings = dataclasses.asdict(spec) | {"by": list(spec.by), "pretrained": self.plan.start.pretrained}
        settings["recipe"] = f"{base}, changed" if changes else base
        for role, start in self.starts.items():
            settings[role] = start.label
            settings |= (
                {f"{role}_{'weights' if isinstance(start.where, Path) else 'content'}": start.content}
                if start.content
                else {}
            )
        if unlabelled:
            settings |= {"unlabelled": Path(unlabelled.origin).name, "unlabelled_content": unlabelled.fingerprint}
        return settings

    def _key(self) -> str:
        samples, teacher = self.samples, self.teacher and self.teacher.model
        plans = [plan.described() for plan in (self.plan, teacher) if isinstance(plan, Plan)]
        splits = [
            [samples.keys[rows].tolist() for rows in (split.train, split.validation, split.test)]
            for split in (*self.holdout.folds, self.holdout.final)
        ]
        subgroups = [
            sorted(zip(samples.keys.tolist(), samples.columns[name].tolist(), strict=True)) for name in self.by
        ]
        plans.append({"precision": precision(self.plan.recipe, self.workspace.device)})
        return digest(KEY_VERSION, self.settings, plans, samples.fingerprint, samples.classes, splits, subgroups)

    def _fit(self, split: Split, work: Path | None, number: int) -> tuple[Fit, list[Lesson]]:
        def checkpoint(role: str) -> Path | None:
            return work / f"{self.key}-{number}-{role}.safetensors" if work else None

        taught = self.teacher.teach(split, checkpoint("teacher")) if self.teacher else []
        return fit(self.plan, self.samples, split, self.workspace, checkpoint("model"), taught), taught

    def run(self, work: Path | None = None) -> Outcome:
        """`work` is a folder for checkpoints. The caller's random state is left as it was."""
        started, tests, times = time.perf_counter(), [], []
        splits = [*self.holdout.folds, self.holdout.final]
        test_rows = np.concatenate([np.sort(split.test) for split in splits])
        pixels = self.workspace.pixels(self.samples, self.plan.template.preprocess, test_rows)
        with self.workspace.processes.forked_rng():
            for number, split in enumerate(splits):
                last, taught = self._fit(split, work, number)
                times.append((last.progress.seconds, last.examples * len(last.progress.history)))
                if len(split.test):
                    folds = np.full(len(split.test), split.name) if split.name else None
                    tests.append(override(predict_rows(last.trained, pixels, split.test), folds=folds))
        validation, test = predict_rows(last.trained, pixels, split.validation), pooled(tests)
        record = self._record(last, validation, test, tests, times, started)
        trained = override(last.trained, licences=flattened(record["licences"]))
        return Outcome(trained, record, validation, test, test_rows, pixels, self._seen(taught))

    def _licences(self) -> dict[str, list[str]]:
        tables = {"data": self.samples, "unlabelled": self.teacher.unlabelled if self.teacher else None}
        data = {role: [data_licence(table.listing.credit)] for role, table in tables.items() if table}
        return data | {role: list(stored_licences(s.where)) for role, s in self.starts.items() if s.pretrained}

    def _seen(self, taught: Sequence[Lesson]) -> Seen:
        """Leftovers of a few-shot draw were never used. Their keys only keep a drawn test split as it was."""
        samples, final = self.samples, self.holdout.final
        trained = marks_of(samples, final.train).union(*(marks_of(lesson.samples, lesson.rows) for lesson in taught))
        spare = () if "test" in samples.parts else marks_of(samples, final.spare)
        own = Seen(trained, marks_of(samples, final.validation) | {Mark(mark.key) for mark in spare})
        return own | read_seen(*(start.where for start in self.starts.values() if start.pretrained))

    def _data_facts(self, last: Fit) -> DataFacts:
        samples, holdout = self.samples, self.holdout
        return {
            "fingerprint": samples.fingerprint,
            "credit": dict(samples.listing.credit),
            "classes": list(samples.classes),
            "positive_class": last.trained.positive_class,
            "exams": samples.exams,
            "train": len(holdout.final.train),
            "validation": len(holdout.final.validation),
            "taught": last.taught,
            "examples_per_epoch": last.examples,
            "summary": holdout.summary,
            "left_out": holdout.left_out,
            "repeats": holdout.final.repeats,
            "grouping": grouping(samples),
            "given_splits": [part for part in ("validation", "test") if part in samples.parts],
        }

    def _record(
        self,
        last: Fit,
        validation: Predictions,
        test: Predictions,
        folds: Sequence[Predictions],
        times: Sequence[tuple[float, int]],
        started: float,
    ) -> RunRecord:
        seconds, images = map(sum, zip(*times, strict=True))
        return {
            "format_version": FORMAT_VERSION,
            "settings": self.settings,
            "recipe": dataclasses.asdict(last.recipe),
            "data": self._data_facts(last),
            "parameters": sum(parameter.numel() for parameter in last.trained.model.parameters()),
            "input_size": list(last.trained.preprocess.input_size),
            "precision": precision(last.recipe, self.workspace.device),
            "selected_epoch": last.progress.best_epoch,
            "temperature": last.temperature,
            "threshold": last.trained.threshold,
            "validation": score(validation),
            "test": score(test, intervals=True),
            "subgroups": subgroup_scores(test, self.by),
            "folds": list(map(score, folds)) if self.holdout.folds else None,
            "history": last.progress.history,
            "timing": {
                "train_seconds": seconds,
                "images_per_second": images / seconds,
                "total_seconds": time.perf_counter() - started,
            },
            "hardware": hardware(self.workspace.device, self.workspace.processes.count),
            "versions": versions(),
            "licences": self._licences(),
        }
