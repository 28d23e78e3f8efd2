"""Runs per hour of `zachvit bench` with two processes against one. Start-up is counted."""

import argparse
import tempfile
from pathlib import Path

from measuring import command, save

SUITE = """
seeds = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
data = { images = "" }
runs = [{ recipe = "paper-medmnist", shots = 50 }]
"""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        (suite := Path(scratch) / "suite.toml").write_text(SUITE)
        one, two = (
            command("bench", suite, f"--data=images={data}", f"--out={scratch}/{n}", f"--processes={n}")["seconds"]
            for n in (1, 2)
        )
    save("sweep_scaling", {"one_process_seconds": one, "two_processes_seconds": two, "ratio": one / two})
