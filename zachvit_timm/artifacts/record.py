"""What a run record says about the machine and the software."""

import importlib.metadata
import platform
import re
from pathlib import Path
from typing import Any

import torch

from .. import __version__

FORMAT_VERSION = 1
RECORD = "run.json"


def versions() -> dict[str, str]:
    libraries = {name: importlib.metadata.version(name) for name in ("torch", "timm", "accelerate", "numpy", "pillow")}
    return {"zachvit-timm": __version__, "python": platform.python_version(), **libraries}


def hardware(device: torch.device, processes: int = 1) -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return {
        "cpu": named[1] if named else platform.processor() or platform.machine(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "threads": torch.get_num_threads(),
        "processes": processes,
    }
