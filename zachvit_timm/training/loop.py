"""The training loop, for one process or several, on CPU or GPU."""

import contextlib
import functools
import itertools
import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..artifacts.record import Epoch
from ..devices import working_on
from ..errors import InputError
from ..models.cpu.loading import repeated
from ..progress import track
from .graphs import Replayed, capturable_stream, graphs_wanted
from .objectives import Objective
from .optim import Optimizers
from .processes import Processes
from .recipes import Recipe, precision
from .resume import Progress, load_checkpoint, save_checkpoint
from .shared_norm import SharedNorm
from .turns import give_way

_GPU_GRACE = 10.0  # seconds before the first checkpoint, as most runs on a GPU are over by then


def _batch_edges(examples: int, size: int) -> list[int]:
    """A last batch of one joins the batch before it: batch norm needs two."""
    return [*range(0, max(examples - (size > 1), 1), size), examples]


def _check_epochs(recipe: Recipe, examples: int, validation: int) -> set[int]:
    """Early stopping validates every epoch. Otherwise checks are spaced to cost a few percent of the time."""
    if not validation:
        return set()
    if recipe.patience:
        return set(range(1, recipe.epochs + 1))
    if recipe.frozen:  # one check costs more than all the training
        return {recipe.epochs}
    every = min(math.ceil(6 * validation / (examples * recipe.patch_share)), math.ceil(recipe.epochs / 4))
    return set(range(recipe.epochs, 0, -every))


def _start_training(model: nn.Module, recipe: Recipe) -> None:
    """Frozen layers keep their batch statistics too."""
    model.train(not recipe.frozen)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d) and module.affine and not module.weight.requires_grad:
            module.eval()


class Loop:
    """Lowers an objective's loss, epoch by epoch."""

    def __init__(self, objective: Objective, recipe: Recipe, seed: int, processes: Processes) -> None:
        self.objective, self.model, self.recipe, self.seed, self.processes = (
            objective,
            objective.model,
            recipe,
            seed,
            processes,
        )
        self.wrapped = processes.wrap(self.model)
        self.edges = _batch_edges(len(objective.examples), recipe.batch_size)
        self.steps = len(self.edges) - 1  # in an epoch
        self.optimizers = Optimizers(self.model, objective.heads, objective.stem, recipe, recipe.epochs * self.steps)
        self.half = precision(recipe, processes.device) == "bfloat16"
        self.total = torch.zeros((), device=processes.device)  # of an epoch's losses
        self.replayed = Replayed() if processes.count == 1 and graphs_wanted(processes.device) else None

    def _forward(self, inputs: Tensor) -> Any:
        half = torch.autocast(self.processes.device.type, torch.bfloat16, cache_enabled=False)
        with half if self.half else contextlib.nullcontext():
            return self.wrapped(inputs)

    def _step(self, size: int, counts: bool, *batch: Tensor) -> None:
        """Device work alone, of fixed shapes. `batch` is this process's share of `size` examples, if it `counts`."""
        with SharedNorm(counts) if self.processes.count > 1 else contextlib.nullcontext():
            loss = self.objective.losses(self._forward, *batch).sum() * counts
        (loss * (self.processes.count / size)).backward()
        self.optimizers.step()
        self.total += loss.detach()

    def _epoch(self, epoch: int, bar: Any) -> float:
        """Everything random in an epoch follows from the seed and its number, so resuming needs no generator."""
        device, rank, ranks = self.processes.device, self.processes.rank, self.processes.count
        order = self.objective.examples.epoch(np.random.default_rng([self.seed, 3, epoch]))
        rng = np.random.default_rng([self.seed, 4, epoch, rank])
        torch.manual_seed(int(rng.integers(2**62)))
        on_device = torch.from_numpy(order).to(device, non_blocking=device.type == "cuda")
        self.total.zero_()
        _start_training(self.wrapped, self.recipe)
        for number, (start, end) in enumerate(itertools.pairwise(self.edges), (epoch - 1) * self.steps):
            # Processes share each batch, so its size is the recipe's. One left without a share counts for nothing.
            counts = start + rank < end
            share = slice(start + rank, end, ranks) if counts else slice(start, end)
            batch = self.objective.batch(order[share], on_device[share], rng)
            step = functools.partial(self._step, end - start, counts)
            self.optimizers.set_rates(number)
            with repeated(self.recipe.epochs * self.steps - number):  # which may pay for compiling the CPU kernels
                self.replayed(step, batch) if self.replayed else step(*batch)
            bar.update()
        give_way()
        return self.processes.summed(self.total) / len(order)

    def _restored(self, checkpoint: Path | None) -> tuple[Progress, dict[str, Tensor]]:
        """How far an earlier call got, and its best weights."""
        if not checkpoint or not checkpoint.exists():
            return Progress(), {}
        progress, groups = load_checkpoint(checkpoint)
        self.model.load_state_dict(groups["model"])
        self.optimizers.restore(groups.get("optimizer", {}))
        logging.getLogger(__name__).info("Resuming after epoch %d.", len(progress.history))
        return progress, groups.get("best", {})

    def run(self, checkpoint: Path | None, validate: Callable[[], float] = float, validation_size: int = 0) -> Progress:
        """Train, from `checkpoint` if it exists, and leave the chosen weights in the model."""
        recipe, is_first, device = self.recipe, self.processes.rank == 0, self.processes.device
        next_save = time.perf_counter() + _GPU_GRACE * (device.type == "cuda")
        progress, best = self._restored(checkpoint)
        checks = _check_epochs(recipe, len(self.objective.examples), validation_size)
        with (
            working_on(device),
            capturable_stream(device),
            track(
                None, "Training", 0, total=recipe.epochs * self.steps, initial=len(progress.history) * self.steps
            ) as bar,
        ):
            while not progress.finished:
                epoch, started = len(progress.history) + 1, time.perf_counter()
                entry = Epoch(epoch=epoch, train_loss=self._epoch(epoch, bar), validation_loss=None)
                if epoch in checks:
                    entry["validation_loss"] = self.processes.summed(torch.tensor(validate() if is_first else 0.0))
                if not math.isfinite(entry["train_loss"] + (entry["validation_loss"] or 0)):
                    raise InputError(f"the loss stopped being finite in epoch {epoch}. Lower --lr from {recipe.lr}.")
                if self._note(progress, entry):
                    best = {name: value.clone() for name, value in self.model.state_dict().items()}
                bar.set_postfix(epoch=epoch, loss=entry["train_loss"], refresh=False)
                now = time.perf_counter()
                progress.seconds += now - started
                if checkpoint and is_first and (now >= next_save or progress.finished):
                    moments = {} if progress.finished else self.optimizers.tensors()
                    save_checkpoint(checkpoint, progress, model=self.model.state_dict(), optimizer=moments, best=best)
                    next_save = now + 50 * (time.perf_counter() - now)  # saving takes 2% of the time at most
        if best:
            self.model.load_state_dict(best)
        return progress

    def _note(self, progress: Progress, entry: Epoch) -> bool:
        """Add an epoch to the history. True if its weights are the best on validation so far."""
        recipe, epoch, loss = self.recipe, entry["epoch"], entry["validation_loss"]
        progress.history.append(entry)
        # While the rate is high, a low loss on a small validation set is mostly luck.
        eligible = recipe.keep_best and loss is not None and (not recipe.schedule or 2 * epoch >= recipe.epochs)
        improved = eligible and (progress.best_loss is None or (loss or 0) < progress.best_loss)
        if improved or not recipe.keep_best:
            progress.best_epoch, progress.best_loss = epoch, loss
        progress.finished = epoch == recipe.epochs or epoch - progress.best_epoch == recipe.patience
        return improved
