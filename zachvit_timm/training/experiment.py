"""A whole run in memory: its splits, its teacher, its folds, its scores and its record."""

import dataclasses
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..artifacts.model_folder import WEIGHTS, Trained, is_on_hub, locate
from ..artifacts.provenance import keys_of, read_seen, refuse_leak
from ..artifacts.record import FORMAT_VERSION, hardware, versions
from ..data.samples import Source
from ..data.splits import Split, make_folds, make_split
from ..inference.forward import predict_rows
from ..scoring.metrics import score
from ..scoring.predictions import Predictions, pooled
from ..specs import RunSpec
from ..storage import digest, file_digest
from .fitting import Fit, Fitter
from .plan import exam_settings, starts_pretrained
from .recipes import named_recipe
from .teacher import teach


@dataclass(frozen=True, eq=False)
class Outcome:
    trained: Trained
    record: dict[str, Any]
    validation: Predictions
    test: list[Predictions]  # one for each fold
    trained_on: set[str]
    reserved: set[str]


class Experiment:
    """Checks what it can when it is made, before anything is decoded or written."""

    def __init__(self, spec: RunSpec, source: Source) -> None:
        self.spec, self.source = spec, source
        self.starts = {name: locate(getattr(spec, name)) for name in ("model", "teacher") if getattr(spec, name)}
        exam_settings(spec, source, self.starts["model"])
        # With folds, they give the test scores; the model that is kept then needs no test patients.
        self.folds = make_folds(source, spec.folds, spec.seed, spec.shots) if spec.folds else []
        self.split = make_split(source, spec.seed, spec.shots, np.empty(0, np.int64) if self.folds else None)
        held_out = np.concatenate([self.split.validation, self.split.test, *(fold.test for fold in self.folds)])
        for where in self.starts.values():
            refuse_leak(where, source, held_out)
        self.settings = dataclasses.asdict(spec) | {"unlabelled": spec.unlabelled and Path(spec.unlabelled).name}
        self.settings["pretrained"] = starts_pretrained(spec, self.starts["model"])
        for name, where in self.starts.items():  # the record holds no paths
            if isinstance(where, Path):
                label = getattr(spec, name) if is_on_hub(getattr(spec, name)) else where.resolve().name
                self.settings |= {name: label, f"{name}_weights": file_digest(where / WEIGHTS)}
        recipe = dataclasses.asdict(named_recipe(spec.recipe))
        self.key = digest(self.settings, recipe, source.fingerprint, source.layout and vars(source.layout), source.ssda)

    def _fit(self, fitter: Fitter, split: Split, work: Path | None, name: str) -> Fit:
        def checkpoint(role: str) -> Path | None:
            return work / f"{self.key}-{name}-{role}.safetensors" if work else None

        taught = teach(fitter, self.spec, split, checkpoint("teacher")) if self.spec.teacher else []
        return fitter.fit(self.spec, split, checkpoint("model"), taught)

    def run(self, fitter: Fitter, work: Path | None = None) -> Outcome:
        """`work` is a folder for checkpoints. The caller's random state is left as it was."""
        started, tests, seconds, images = time.perf_counter(), [], 0.0, 0
        with torch.random.fork_rng([fitter.device] if fitter.device.type == "cuda" else []):
            for at, split in enumerate([*self.folds, self.split]):
                fit = self._fit(fitter, split, work, str(at))
                decoded = fitter.decoded(fit.trained.preprocess, split.test)
                if len(split.test):
                    tests.append(predict_rows(fit.trained, decoded, split.test))
                seconds += fit.progress.seconds
                images += fit.examples * len(fit.progress.history)
        trained, source = fit.trained, self.source
        validation = predict_rows(trained, decoded, split.validation)
        record = {
            "format_version": FORMAT_VERSION,
            "settings": self.settings,
            "recipe": dataclasses.asdict(fit.recipe),
            "data": {
                "fingerprint": source.fingerprint,
                "credit": source.credit,
                "classes": list(source.classes),
                "positive_class": trained.positive_class,
                "train": len(split.train),
                "examples_per_epoch": fit.examples,
            },
            "parameters": sum(parameter.numel() for parameter in trained.model.parameters()),
            "selected_epoch": fit.progress.best_epoch,
            "temperature": fit.temperature,
            "threshold": trained.threshold,
            "validation": score(validation),
            "test": score(pooled(tests), intervals=True),
            "folds": [score(test) for test in tests] if self.folds else None,
            "history": fit.progress.history,
            "timing": {
                "train_seconds": seconds,
                "images_per_second": images / seconds,
                "total_seconds": time.perf_counter() - started,
            },
            "hardware": hardware(fitter.device, fitter.accelerator.num_processes if fitter.accelerator else 1),
            "versions": versions(),
        }
        used = np.concatenate([split.train, split.spare]) if self.spec.teacher else split.train
        trained_on = keys_of(source, used).union(*(read_seen(where, "trained") for where in self.starts.values()))
        reserved = keys_of(source, np.concatenate([split.validation, split.spare])) - trained_on
        return Outcome(trained, record, validation, tests, trained_on, reserved)
