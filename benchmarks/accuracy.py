"""Train one setting with several seeds, and keep the scores under NAME in results/accuracy.jsonl.

python benchmarks/accuracy.py NAME 3,5,7,11,13 DATA [options of zachvit train]
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from zachvit_timm.cli.main import main

RESULTS = Path(__file__).parent / "results" / "accuracy.jsonl"
KEPT = ("settings", "recipe", "data", "parameters", "validation", "test", "timing", "hardware")


def record(arguments, seed):
    with tempfile.TemporaryDirectory() as out:
        if main(["train", *arguments, f"--seed={seed}", f"--out={out}", "--quiet"]):
            sys.exit(1)
        whole = json.loads(Path(out, "run.json").read_text())
    del whole["test"]["intervals"]
    return {key: whole[key] for key in KEPT}


def keep(name, new):
    """Replace any earlier record of this name and seed."""
    with FileLock(Path(tempfile.gettempdir(), "zachvit-accuracy.lock")):
        rows = [json.loads(line) for line in RESULTS.read_text().splitlines()] if RESULTS.exists() else []
        by_key = {(row["name"], row["settings"]["seed"]): row for row in [*rows, {"name": name, **new}]}
        RESULTS.write_text("".join(json.dumps(by_key[key]) + "\n" for key in sorted(by_key)))


def summary():
    """Macro-F1, or ROC-AUC for two classes: mean and standard deviation over seeds."""
    rows = [json.loads(line) for line in RESULTS.read_text().splitlines()]
    for name in dict.fromkeys(row["name"] for row in rows):
        runs = [row for row in rows if row["name"] == name]
        metric, cells = "roc_auc" if runs[0]["data"]["positive_class"] else "macro_f1", []
        for split in ("validation", "test"):
            values = [run[split][metric] for run in runs]
            cells.append(
                f"{statistics.mean(values):.3f}" + (f" ± {statistics.stdev(values):.3f}" if values[1:] else "")
            )
        print(f"| {name} | {metric} | {len(runs)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    if sys.argv[1:]:
        name, seeds, *arguments = sys.argv[1:]
        for seed in seeds.split(","):
            keep(name, record(arguments, seed))
    summary()
