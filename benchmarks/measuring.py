"""What the benchmark scripts share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import torch

from zachvit_timm.artifacts.record import hardware, versions

# Linux starts a child's peak memory at its parent's, so a small process stands between.
_SMALL_PARENT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def seconds(function, repeats=1):
    """The best wall-clock time of several calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def best_in_turns(jobs, rounds):
    """Each job's best wall-clock time. They take turns, so that a slow minute falls on all alike."""
    times = [{name: seconds(job) for name, job in jobs.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in times) for name in jobs}


def python(*arguments, **variables):
    """Run Python in a fresh process, with more environment variables: its wall-clock seconds and peak memory."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables  # an installed package has its bytecode
    line = [sys.executable, "-c", _SMALL_PARENT, sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    peak = subprocess.run(line, stdout=subprocess.PIPE, check=True, env=environment).stdout
    return {"seconds": time.perf_counter() - start, "peak_mb": int(peak) / 1024}


def command(*arguments, **variables):
    """The same for `zachvit`."""
    return python("-m", "zachvit_timm", *arguments, "--quiet", **variables)


def save(name, results, device="cpu"):
    """Print the results and keep them, with the machine and versions, in results/NAME.json."""
    record = {"hardware": hardware(torch.device(device)), "versions": versions(), "results": results}
    rounded = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.4g}"))
    path = Path(__file__).parent / "results" / f"{name}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(rounded, indent=1) + "\n")
    print(json.dumps(rounded["results"]))
