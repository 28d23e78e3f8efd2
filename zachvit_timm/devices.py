"""Which device does the work, and what it can do."""

import contextlib
import re
from collections.abc import Iterator

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from .errors import InputError


def usable_gpus() -> int:
    """`device_count` alone also counts cards whose driver is too old to use."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def find_device(name: str | torch.device | None = None) -> torch.device:
    """`cpu`, `cuda`, `cuda:N` or `mps`. None or `auto` is a CUDA card if one works, and otherwise the CPU."""
    text = str(name or "auto").strip().lower()
    text = ("cuda" if usable_gpus() else "cpu") if text == "auto" else text
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?|mps", text):
        raise InputError(f"device must be auto, cpu, cuda, cuda:N or mps, not {name!r}.")
    device = torch.device(text)
    if device.type == "cuda" and (device.index or 0) >= usable_gpus():
        old = torch.cuda.device_count() and not usable_gpus()
        cause = "its driver is too old for this PyTorch" if old else f"PyTorch finds {usable_gpus()} CUDA devices"
        raise InputError(f"device {text} cannot be used: {cause}.")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("device mps cannot be used: it needs a Mac with Apple silicon.")
    return torch.device("cuda", torch.cuda.current_device()) if text == "cuda" else device


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def synchronise(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


@contextlib.contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    """Makes a CUDA card the current one, on which float32 means float32 and not cuDNN's shorter TF32.

    cuDNN's attention is left out too: it compiles for each new shape, which takes longer than a small run.
    """
    if device.type != "cuda":
        yield
        return
    attention = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    with torch.cuda.device(device), torch.backends.cudnn.flags(enabled=True, allow_tf32=False), sdpa_kernel(attention):
        yield
