"""Runs per hour of the paper's 50-shot protocol: our loop against a plain eager one, on the GPU if there is one."""

import argparse
import tempfile

import timm
import torch
import torch.nn.functional as F
from measuring import save, seconds

from zachvit_timm.data.opening import open_source
from zachvit_timm.data.pixels import decoder
from zachvit_timm.data.splits import make_split
from zachvit_timm.devices import find_device
from zachvit_timm.engine import train
from zachvit_timm.specs import Preprocess


def plain_run(source, epochs, device):
    """A DataLoader on the host, float32, stock Adam, and the loss read back at each step."""
    rows, decoded = make_split(source, 0, 50).train, decoder(source, Preprocess())
    decoded.load(rows)
    data = torch.utils.data.TensorDataset(decoded.take(rows) / 255, torch.from_numpy(source.labels[rows]))
    model = timm.create_model("zachvit", num_classes=len(source.classes)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)

    def loop():
        for _ in range(epochs):
            for images, labels in torch.utils.data.DataLoader(data, 16, shuffle=True):
                optimizer.zero_grad()
                loss = F.cross_entropy(model(images.to(device)), labels.to(device))
                loss.backward()
                optimizer.step()
                loss.item()

    return seconds(loop)


def our_run(source, epochs):
    with tempfile.TemporaryDirectory() as out:
        return train(source, out, recipe="paper-medmnist", shots=50, epochs=epochs)["timing"]["train_seconds"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--epochs", type=int, default=47)
    options = parser.parse_args()
    source, device = open_source(options.data), find_device()
    rounds = [(plain_run(source, options.epochs, device), our_run(source, options.epochs)) for _ in range(2)]
    plain, ours = (3600 / min(times) for times in zip(*rounds, strict=True))
    results = {
        "epochs": options.epochs,
        "plain_runs_per_hour": plain,
        "our_runs_per_hour": ours,
        "ratio": ours / plain,
    }
    save(f"versus_eager_{device.type}", results, device)
