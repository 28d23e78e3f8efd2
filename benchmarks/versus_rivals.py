"""`zachvit train --shots 50` with the default model, against the pretrained networks that people would pick instead."""

import argparse
import json
import tempfile
from pathlib import Path

from measuring import command, save

MODELS = "zachvit_plus", "mobilenetv3_small_050.lamb_in1k", "resnet18.a1_in1k"


def timed(data, model):
    with tempfile.TemporaryDirectory() as out:
        whole = command("train", data, "--out", out, "--shots=50", "--device=cpu", "--model", model)
        return whole | {"training": json.loads(Path(out, "run.json").read_text())["timing"]["train_seconds"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    data = parser.parse_args().data
    save("versus_rivals", {model: timed(data, model) for model in MODELS})
