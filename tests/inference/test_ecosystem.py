"""Run folders in timm and in transformers."""

import json
import subprocess
import sys

import pytest
import timm
import torch
import transformers

from zachvit_timm.engine import predict, train

EVERY_WAY = """
import json, sys, zachvit_timm, timm, torch, transformers
from PIL import Image
path, image = sys.argv[1], Image.open(sys.argv[1])
torch.use_deterministic_algorithms(True)  # memory that is never initialised becomes NaN
for run in sys.argv[2:]:
    model = timm.create_model(f"local-dir:{run}", pretrained=True).eval()
    x = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(image)[None]
    wrapped = transformers.AutoModelForImageClassification.from_pretrained(run)
    inputs = transformers.AutoImageProcessor.from_pretrained(run)(image)
    print(json.dumps([
        dict(zip(model.pretrained_cfg["label_names"], model(x).softmax(1)[0].tolist())),
        dict(zip(wrapped.config.id2label.values(), wrapped(**inputs).logits.softmax(1)[0].tolist())),
        {row["label"]: row["score"] for row in transformers.pipeline("image-classification", run, device="cpu")(path)},
    ]))
"""


@pytest.fixture(scope="module")
def curved(folders, tmp_path_factory):
    out = tmp_path_factory.mktemp("curved")
    train(folders, out, model="hzachvit_poincare", pretrained=False, curvature=2.0, epochs=2, image_size=48)
    return out


def test_every_way_of_loading_agrees(run, curved, folders, tmp_path):
    runs, image = [run, curved], folders / "test/red/0.png"
    for name in ("zachvit_plus", "zachbase_transmil", "zachbase_efficientnet_b0", "zachbase_swin_tiny"):
        runs.append(tmp_path / name)
        train(folders, runs[-1], model=name, recipe="paper-medmnist", shots=1, epochs=1, image_size=64)
    done = subprocess.run([sys.executable, "-c", EVERY_WAY, image, *runs], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for folder, line in zip(runs, done.stdout.splitlines(), strict=True):
        assert json.loads(line) == [pytest.approx(next(predict(folder, image)).probabilities, abs=1e-4)] * 3
    assert timm.create_model(f"local-dir:{curved}", pretrained=True).get_classifier().curvature == 2.0


@pytest.mark.parametrize("folder", ["run", "curved"])
def test_trainer_fine_tunes_with_another_class_count(request, folder, tmp_path):
    torch.use_deterministic_algorithms(True)
    try:
        model = transformers.AutoModelForImageClassification.from_pretrained(
            request.getfixturevalue(folder), num_labels=5, ignore_mismatched_sizes=True
        )
    finally:
        torch.use_deterministic_algorithms(False)
    rows = [{"pixel_values": torch.randn(3, 32, 32), "labels": label} for label in range(5)]
    arguments = transformers.TrainingArguments(
        tmp_path, max_steps=30, learning_rate=2e-3, report_to=[], use_cpu=True, save_strategy="no"
    )
    trainer = transformers.Trainer(model, arguments, train_dataset=rows)
    trainer.train()
    trainer.save_model()
    reloaded = timm.create_model(f"local-dir:{tmp_path}", pretrained=True).eval()
    assert reloaded(torch.stack([row["pixel_values"] for row in rows])).argmax(1).tolist() == list(range(5))
