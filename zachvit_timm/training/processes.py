"""The processes that share a run."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..devices import find_device
from ..errors import InputError
from ..storage import WORK, output_folder


@dataclass(frozen=True)
class Processes:
    """By default one, which has the run to itself whatever other processes do."""

    device: torch.device
    rank: int = 0
    count: int = 1
    state: Any = None  # accelerate's

    @classmethod
    def launched(cls, device: str | None = None) -> "Processes":
        """Joins a launcher's group. No `Accelerator` is made: its settings would bind the caller's later ones."""
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls(find_device(device))
        from accelerate import PartialState

        state = PartialState(cpu=find_device(device).type != "cuda")  # without `cpu`, CPU processes would stay apart
        return cls(state.device, state.process_index, state.num_processes, state)

    def wrap(self, model: nn.Module) -> nn.Module:
        if self.count == 1:
            return model
        devices = [self.device] if self.device.type == "cuda" else None
        return nn.parallel.DistributedDataParallel(
            model, devices, find_unused_parameters=True
        )  # some timm models have some

    def summed(self, value: Tensor) -> float:
        if self.count > 1:
            torch.distributed.all_reduce(value := value.to(self.device, copy=True))
        return float(value)

    def wait(self) -> None:
        if self.state:
            self.state.wait_for_everyone()

    def forked_rng(self) -> contextlib.AbstractContextManager[None]:
        """Leaves the caller's random state as it was."""
        return torch.random.fork_rng([self.device] if self.device.type == "cuda" else [])

    @contextlib.contextmanager
    def writing(self, out: Path, marker: str, overwrite: bool, key: str) -> Iterator[Path | None]:
        """`output_folder` for the first process, and None for the others. Checkpoints there must be of this `key`."""
        if not overwrite and any(not path.name.startswith(key) for path in (out / WORK).glob("[!.]*.safetensors")):
            raise InputError(
                f"{out}: holds an unfinished run with other settings or data. Repeat its command to finish it, "
                "or pass --overwrite."
            )
        self.wait()
        with contextlib.nullcontext() if self.rank else output_folder(out, marker, overwrite) as stage:
            yield stage
        self.wait()
