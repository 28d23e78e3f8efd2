"""Timing the workloads of a leaderboard on this machine's CPU, one at a time, on random pixels and weights."""

import dataclasses
import logging
import math
import time
from collections.abc import Iterator, Sequence

import numpy as np
import timm
import torch

from .. import __version__
from ..artifacts.record import hardware
from ..data.readers.listing import Listing
from ..data.samples import Samples, check
from ..data.splits import Split
from ..errors import InputError
from ..progress import shown, track
from ..specs import Columns, RunSpec, override
from ..training.fitting import fit_blind
from ..training.plan import Plan, make_plan
from ..training.processes import Processes
from ..training.recipes import Recipe, precision
from ..training.start import find_start
from ..training.workspace import Workspace
from .efficiency import inference_step, time_calls
from .records import Record, architecture, release
from .timings import Measurement, workload

SECONDS = 1.0  # of training steps for each workload; its latency gets half
_BATCHES, _LARGEST_BATCH = 4, 64
_CPU = torch.device("cpu")
_LOG = logging.getLogger(__name__)


def _random_samples() -> Samples:
    images = np.random.default_rng(0).integers(256, size=(_BATCHES * _LARGEST_BATCH, 32, 32, 3), dtype=np.uint8)
    names = list(map(str, range(len(images))))
    labels = ["ab"[at % 2] for at in range(len(images))]
    return check(Listing("random pixels", names, lambda rows: iter(images[rows]), {"label": labels}), Columns())


def _plan(record: Record, samples: Samples) -> Plan:
    """The run's network and recipe. Nothing is downloaded, and the rates are too low to go astray on noise."""
    settings, stored = record["settings"], record["recipe"]
    fields = {field.name for field in dataclasses.fields(Recipe)} - {"layout", "ssda"}
    recipe = Recipe(**{name: stored[name] for name in fields & stored.keys()})
    recipe = override(recipe, lr=1e-5, head_lr=1e-5, scale_epochs=False)
    if record["data"]["exams"]:  # exams keep all their patches, and have no views to sample
        recipe = override(recipe, augment=False)
    spec = RunSpec(
        architecture(record),
        "paper-medmnist" if recipe.dropout else "default",  # decides only whether the model is built with dropout
        image_size=record["input_size"][-1],
        curvature=settings["curvature"],
        pretrained=False,
    )
    plan = make_plan(spec, samples, find_start(spec))
    return override(plan, recipe=recipe, start=override(plan.start, pretrained=settings["pretrained"]))


def _measure(record: Record, samples: Samples, workspace: Workspace) -> Measurement:
    plan = _plan(record, samples)
    batch = min(plan.recipe.batch_size, _LARGEST_BATCH)

    def fitted(steps: int) -> tuple[float, float]:
        """Seconds for each image of a step, and outside the steps for each sample."""
        batches = min(steps, _BATCHES)
        rows, epochs = np.arange(max(2, batches * batch)), math.ceil(steps / batches)
        short = override(plan, recipe=override(plan.recipe, epochs=epochs, batch_size=batch))
        workspace.pixels(samples, plan.template.preprocess, rows)
        started = time.perf_counter()
        inside = fit_blind(short, samples, Split(rows, rows[:0], rows[:0], rows[:0]), workspace, None).progress.seconds
        return inside / (epochs * len(rows)), (time.perf_counter() - started - inside) / len(rows)

    fitted(1)  # compiles and allocates
    step, outside = fitted(1)
    if (steps := round(SECONDS / (step * batch))) > 1:
        step, outside = fitted(steps)
    image = torch.rand(1, *plan.template.preprocess.input_size)
    _, latency = time_calls(inference_step(plan.template.model.eval(), image), SECONDS / 2, _CPU)
    figures = {
        "latency_ms": 1e3 * latency,
        "seconds_per_image": step,
        "seconds_per_embedding": outside * (plan.recipe.frozen and not record["data"]["exams"]),
    }
    return {
        "workload": workload(record),
        "release": release(record),
        "architecture": architecture(record),
        "input_size": record["input_size"],
        "precision": precision(plan.recipe, _CPU),
        **{name: float(f"{value:.4g}") for name, value in figures.items()},
        "hardware": hardware(_CPU),
    }


def measure(records: Sequence[Record]) -> Iterator[Measurement]:
    """Of this release's runs: another release had other code."""
    ours = {workload(record): record for record in records if release(record) == __version__}
    if not ours:
        raise InputError(f"--measure times the runs of release {__version__}, and there are none.")
    samples, workspace = _random_samples(), Workspace(Processes(_CPU))
    for record in track(ours.values(), "Measuring", unit="model"):
        if not (record["input_size"] and timm.is_model(architecture(record) or "")):
            _LOG.warning("%s: is not timed, as timm does not know it. Try --import.", record["settings"]["model"])
            continue
        with shown(False), workspace.processes.forked_rng():
            measurement = _measure(record, samples, workspace)
        yield measurement
