"""The training loop, for one process or several, on CPU or GPU."""

import itertools
import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import Tensor, nn

from ..artifacts.model_folder import cpu_weights
from ..errors import InputError
from ..progress import track
from .batches import Examples
from .optim import Optimizers, has_bfloat16
from .recipes import Recipe
from .resume import Progress, load_checkpoint, save_checkpoint


def start_accelerator() -> Accelerator:
    """Joins the launcher's process group, if there is one. Without `cpu=True`, CPU processes would not.

    The loop does its own autocast, so that scores are always computed in float32.
    """
    buckets = DistributedDataParallelKwargs(find_unused_parameters=True)  # some timm models have such parameters
    return Accelerator(cpu=not torch.cuda.is_available(), mixed_precision="no", kwargs_handlers=[buckets])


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


class Loop:
    """`accelerator` is None for a run that has its process to itself, whatever the other processes do."""

    def __init__(
        self, model: nn.Module, examples: Examples, recipe: Recipe, seed: int, accelerator: Accelerator | None
    ) -> None:
        self.model, self.examples, self.recipe, self.seed, self.accelerator = (
            model,
            examples,
            recipe,
            seed,
            accelerator,
        )
        self.rank: int = accelerator.process_index if accelerator else 0
        self.ranks: int = accelerator.num_processes if accelerator else 1
        self.wrapped = accelerator.prepare_model(model) if accelerator else model
        self.edges = _batch_edges(len(examples), recipe.batch_size)
        self.optimizers = Optimizers(model, recipe, recipe.epochs * (len(self.edges) - 1))

    def _summed(self, value: Tensor) -> Tensor:
        return self.accelerator.reduce(value, "sum") if self.accelerator else value

    def _epoch(self, epoch: int, bar: Any) -> float:
        """Everything random in an epoch follows from the seed and its number, so resuming needs no generator."""
        device = self.examples.device
        order = self.examples.epoch(np.random.default_rng([self.seed, 3, epoch]))
        rng = np.random.default_rng([self.seed, 4, epoch, self.rank])
        torch.manual_seed(int(rng.integers(2**62)))
        on_device, total = torch.from_numpy(order).to(device), torch.zeros((), device=device)
        half = (device.type == "cuda" or self.recipe.cpu_bfloat16) and has_bfloat16(device)
        self.wrapped.train(not self.recipe.frozen)
        for step, (start, end) in enumerate(itertools.pairwise(self.edges), (epoch - 1) * (len(self.edges) - 1)):
            # Processes share each batch, so its size is the recipe's. One left without a share counts for nothing.
            idle = start + self.rank >= end
            share = slice(start, end) if idle else slice(start + self.rank, end, self.ranks)
            inputs, targets, weights = self.examples.batch(order[share], on_device[share], rng)
            with torch.autocast(device.type, torch.bfloat16, enabled=half):
                outputs = self.wrapped(inputs)
            losses = F.cross_entropy(
                outputs.float(), targets, reduction="none", label_smoothing=self.recipe.label_smoothing
            )
            loss = (losses * weights).sum() * (not idle)
            (loss * (self.ranks / (end - start))).backward()
            self.optimizers.step(step)
            total += loss.detach()
            bar.update()
        return float(self._summed(total)) / len(order)

    def run(self, validate: Callable[[], float], validation_size: int, checkpoint: Path | None) -> Progress:
        """Train, from `checkpoint` if it exists, and leave the chosen weights in the model."""
        recipe, progress, best = self.recipe, Progress(), dict[str, Tensor]()
        if checkpoint and checkpoint.exists():
            progress, groups = load_checkpoint(checkpoint)
            self.model.load_state_dict(groups["model"])
            self.optimizers.restore(groups.get("optimizer", {}))
            best = groups.get("best", {})
            logging.getLogger(__name__).info("Resuming after epoch %d.", len(progress.history))
        checks, steps = _check_epochs(recipe, len(self.examples), validation_size), len(self.edges) - 1
        next_save = 0.0
        with track(None, "Training", 0, total=recipe.epochs * steps, initial=len(progress.history) * steps) as bar:
            while not progress.finished:
                epoch, started = len(progress.history) + 1, time.perf_counter()
                entry = {"epoch": epoch, "train_loss": self._epoch(epoch, bar), "validation_loss": None}
                if epoch in checks:
                    loss = torch.tensor(validate() if self.rank == 0 else 0.0, device=self.examples.device)
                    entry["validation_loss"] = float(self._summed(loss))
                if not all(math.isfinite(value or 0) for value in entry.values()):
                    raise InputError(f"the loss stopped being finite in epoch {epoch}. Lower --lr from {recipe.lr}.")
                if self._note(progress, entry):
                    best = cpu_weights(self.model.state_dict())
                bar.set_postfix(epoch=epoch, loss=entry["train_loss"], refresh=False)
                now = time.perf_counter()
                progress.seconds += now - started
                if checkpoint and self.rank == 0 and (now >= next_save or progress.finished):
                    moments = {} if progress.finished else self.optimizers.tensors()
                    save_checkpoint(checkpoint, progress, model=self.model.state_dict(), optimizer=moments, best=best)
                    next_save = now + 50 * (time.perf_counter() - now)  # saving takes 2% of the time at most
        if best:
            self.model.load_state_dict(best)
        if self.accelerator:
            self.accelerator.free_memory()
        return progress

    def _note(self, progress: Progress, entry: dict[str, Any]) -> bool:
        """Add an epoch to the history. True if its weights are the best on validation so far."""
        recipe, epoch, loss = self.recipe, entry["epoch"], entry["validation_loss"]
        progress.history.append(entry)
        # While the rate is high, a low loss on a small validation set is mostly luck.
        eligible = recipe.keep_best and loss is not None and (not recipe.schedule or 2 * epoch >= recipe.epochs)
        improved = eligible and (progress.best_loss is None or loss < progress.best_loss)
        if improved or not recipe.keep_best:
            progress.best_epoch, progress.best_loss = epoch, loss
        progress.finished = epoch == recipe.epochs or epoch - progress.best_epoch == recipe.patience
        return improved
