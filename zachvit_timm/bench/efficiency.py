"""Parameters, latency, throughput and memory of models, as a user's own float32 loop would see them."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import timm
import torch
import torch.nn.functional as F
from torch import Tensor

from ..artifacts.model_folder import create_model, locate, size_arguments, stored_preprocess
from ..artifacts.record import hardware
from ..devices import find_device, synchronise
from ..errors import InputError, blame
from ..progress import track
from ..specs import RunSpec


def training_step(model: Any, images: Tensor) -> Callable[[], None]:
    """One step of plain Adam on `images`, with the model's dropout on."""
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)
    labels = torch.arange(len(images), device=images.device) % max(model.num_classes, 1)

    def step() -> None:
        optimizer.zero_grad()
        F.cross_entropy(model(images), labels).backward()
        optimizer.step()

    return step


def inference_step(model: Any, images: Tensor) -> Callable[[], Tensor]:
    return torch.no_grad()(lambda: model(images))


def time_calls(step: Callable[[], Any], budget: float, device: torch.device) -> tuple[float, float]:
    """The time of the first call, and the median of those after it."""
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < budget:
        start = time.perf_counter()
        step()
        synchronise(device)
        times.append(time.perf_counter() - start)
    return times[0], statistics.median(times[1:])


def _training_bytes(model: Any, images: Tensor) -> int:
    """Weights, gradients, Adam's two moments, and the activations that a step keeps for its backward pass."""
    weights = {p.untyped_storage().data_ptr(): p.nbytes for p in model.parameters()}
    kept = {}

    def count(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        model(images)
    return 3 * sum(weights.values()) + sum((kept | weights).values())


def speed(
    models: Sequence[str] = (),
    batch_size: int = 16,
    image_size: int | None = None,
    seconds: float = 1.0,
    device: str | None = None,
) -> list[dict[str, Any]]:
    """A row of measurements for each model, or for the whole zoo. Weights are random: they change no timing."""
    RunSpec(batch_size=batch_size, image_size=image_size)
    if not 0 <= seconds <= 3600:
        raise InputError(f"seconds must be between 0 and 3,600, not {seconds}.")
    located = {str(name): locate(name) for name in models or timm.list_models(module="zachvit_zoo")}
    target, rows = find_device(device), []
    for name, where in track(located.items(), "Measuring", unit="model"):
        model = create_model(where, False, **size_arguments(where, image_size)).to(target)
        channels, *sides = stored_preprocess(model).input_size
        images = torch.rand(batch_size, channels, image_size or sides[0], image_size or sides[1], device=target)
        with blame(name, f"cannot run on a batch of {tuple(images.shape)}"):
            first, latency = time_calls(inference_step(model.eval(), images[:1]), seconds, target)
            _, inference = time_calls(inference_step(model, images), seconds, target)
            first_step, training = time_calls(training_step(model.train(), images), seconds, target)
        rows.append(
            {
                "model": name,
                "parameters": sum(parameter.numel() for parameter in model.parameters()),
                "latency_ms": 1e3 * latency,
                "inference_per_second": batch_size / inference,
                "training_per_second": batch_size / training,
                "memory_mb": _training_bytes(model, images) / 1e6,
                "warm_up_seconds": max(0, first - latency + first_step - training),
                "batch": list(images.shape),
                "hardware": hardware(target),
            }
        )
    return rows
