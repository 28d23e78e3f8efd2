"""The checkpoint that lets a killed run go on."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path

import safetensors.torch
from torch import Tensor

from ..artifacts.model_folder import cpu_weights
from ..artifacts.record import Epoch
from ..errors import blame
from ..storage import replacing


@dataclass
class Progress:
    history: list[Epoch] = field(default_factory=list)  # one entry per finished epoch
    best_epoch: int = 0
    best_loss: float | None = None
    seconds: float = 0.0
    finished: bool = False


def save_checkpoint(path: Path, progress: Progress, **groups: dict[str, Tensor]) -> None:
    tensors = {f"{group}/{name}": value for group, named in groups.items() for name, value in named.items()}
    with replacing(path) as scratch:
        metadata = {"progress": json.dumps(dataclasses.asdict(progress))}
        scratch.write_bytes(safetensors.torch.save(cpu_weights(tensors), metadata))


def load_checkpoint(path: Path) -> tuple[Progress, dict[str, dict[str, Tensor]]]:
    groups: dict[str, dict[str, Tensor]] = {}
    with (
        blame(path, "cannot be resumed from; delete it to start again"),
        safetensors.safe_open(path, "pt") as file,
    ):
        for key in file.keys():  # noqa: SIM118 (not a dict)
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        return Progress(**json.loads(file.metadata()["progress"])), groups
