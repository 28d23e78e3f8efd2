"""One run and a whole sweep on a GPU, against release 0.1.0.

python benchmarks/gpu.py runs DATA --before CHECKOUT
python benchmarks/gpu.py sweep NAME=DATA...

CHECKOUT holds release 0.1.0. `sweep` keeps its run folders in --out.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import command, save

ROOT = Path(__file__).parents[1]
PAPER = {"model": "zachvit", "recipe": "paper-medmnist"}
OURS = {"model": "zachvit", "pretrained": False}
# In a sweep of one process, the time from one finished run to the next leaves start-up and decoding out.
_PROGRAM = """
import json, sys
from zachvit_timm.bench import bench
if __name__ == "__main__":
    sweep = bench(sys.argv[1], sys.argv[2], {"images": sys.argv[3]})
    assert not sweep.failed, sweep.failed
    paths = [folder / "run.json" for folder in sweep.finished]
    print(json.dumps([json.loads(path.read_text()) | {"ended": path.stat().st_mtime} for path in paths]))
"""


def runs(package, data, kinds, **environment):
    """Seconds of the last of three runs of each kind, one at a time in one process."""
    blocks = "".join(
        "[[runs]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in kind.items())
        for kind in kinds.values()
    )
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "suite.toml").write_text(f'seeds = [1, 2, 3]\ndata.images = ""\nsettings.shots = 50\n{blocks}')
        paths = os.pathsep.join([str(package), os.environ.get("PYTHONPATH", "")])
        line = [sys.executable, "-c", _PROGRAM, "suite.toml", "out", data]
        printed = subprocess.check_output(line, cwd=scratch, env=os.environ | environment | {"PYTHONPATH": paths})
    records = json.loads(printed)
    return {
        name: {"training": last["timing"]["train_seconds"], "whole_run": last["ended"] - earlier["ended"]}
        for name, earlier, last in zip(kinds, records[1::3], records[2::3], strict=True)
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["runs", "sweep"])
    parser.add_argument("data", nargs="+")
    parser.add_argument("--before", type=Path)
    parser.add_argument("--out", default="runs/gpu-sweep")
    parser.add_argument("--processes", type=int, default=8)
    options = parser.parse_args()
    if options.what == "runs":
        data, kinds = os.path.abspath(options.data[0]), {"paper-medmnist": PAPER, "default": OURS}
        plus = {"zachvit_plus": {"model": "zachvit_plus"}}
        results = {
            "release 0.1.0": runs(options.before.resolve(), data, kinds),
            "graphs": runs(ROOT.resolve(), data, kinds | plus, ZACHVIT_CUDA_GRAPHS="1"),
        }
        save("gpu_runs", results, "cuda")
    else:
        flags = [f"--processes={options.processes}", "--at-once=4", *(f"--data={data}" for data in options.data)]
        taken = command("bench", "hzach-vit", "--out", options.out, *flags, ZACHVIT_CUDA_GRAPHS="1")
        records = [json.loads(path.read_text()) for path in Path(options.out).glob("runs/*/run.json")]
        results = {"runs": len(records), "seconds": taken["seconds"], "at_once": records[0]["bench"]["sharing"]}
        save("gpu_sweep", results | {"data": sorted({record["bench"]["dataset"] for record in records})}, "cuda")
