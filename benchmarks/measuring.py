"""What the benchmark scripts share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import torch

from zachvit_timm.engine.record import hardware, versions


def seconds(function, repeats=1):
    """The best wall-clock time of several calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def command(*arguments):
    """Run `zachvit` in a fresh process: its wall-clock seconds, CPU seconds and peak memory."""
    start = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, "-m", "zachvit_timm", *map(str, arguments), "--quiet"], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"zachvit {arguments[0]} failed")
    return {
        "seconds": time.perf_counter() - start,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_mb": usage.ru_maxrss / 1024,
    }


def save(name, results, device="cpu"):
    """Print the results and keep them, with the machine and versions, in results/NAME.json."""
    record = {"hardware": hardware(torch.device(device)), "versions": versions(), "results": results}
    rounded = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.4g}"))
    path = Path(__file__).parent / "results" / f"{name}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(rounded, indent=1) + "\n")
    print(json.dumps(rounded["results"]))
