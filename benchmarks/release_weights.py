"""Train the classifiers that ship in the package, and write their registry entries, records and cards.

With no data, only the cards are written again, from the committed records.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import timm
import torch

from zachvit_timm.artifacts.model_folder import save_model, set_licences
from zachvit_timm.engine import load_model, train
from zachvit_timm.hub.card import DataCredit, model_card
from zachvit_timm.models.geometry import GEOMETRIES
from zachvit_timm.specs import override
from zachvit_timm.storage import read_json, write_json, write_text

ROOT = Path(__file__).parents[1]
WEIGHTS, CARDS, RECORDS = ROOT / "zachvit_timm/weights", ROOT / "hub_cards", ROOT / "benchmarks/results/released"
CREDITS = {
    "blood": DataCredit(
        "Peripheral blood cells",
        "Acevedo et al., A dataset of microscopic peripheral blood cell images, Data in Brief 2020. A sample of "
        "BloodMNIST's source images with a split of its own, so scores are close to, not the same as, BloodMNIST's. "
        "Expects one stained cell in the middle 200x200 pixels of a 360x363 image.",
        "cc-by-4.0",
    ),
    "breast": DataCredit(
        "Breast ultrasound",
        "Al-Dhabyani et al., Dataset of breast ultrasound images, Data in Brief 2020, with the split, labels and "
        "crop of BreastMNIST (MedMNIST v2, Yang et al. 2023). The source has some near-duplicates across splits. "
        "Expects a grey B-mode image with BreastMNIST's square crop.",
        "cc-by-4.0",
    ),
}


def probe():
    """The input whose logits the tests pin."""
    return torch.sin(torch.arange(3 * 224 * 224.0) / 97).view(1, 3, 224, 224)


def register(name, facts):
    write_json(WEIGHTS / "released.json", dict(sorted((read_json(WEIGHTS / "released.json") | {name: facts}).items())))


def release(name, run):
    config, trained, data = read_json(run / "config.json"), load_model(run), CREDITS[name.partition(".")[2]]
    shutil.copy(run / "model.safetensors", WEIGHTS / f"{name}.safetensors")
    facts = {"label_names": trained.classes, "mean": trained.preprocess.mean, "std": trained.preprocess.std}
    register(name, facts | {"license": data.licence, "description": f"{data.name}. {data.credit}"})
    (CARDS / name).mkdir(parents=True, exist_ok=True)
    set_licences(config, (data.licence,))  # the run cannot know its data's
    write_json(CARDS / name / "config.json", config)
    RECORDS.mkdir(exist_ok=True)
    write_json(RECORDS / f"{name}.json", read_json(run / "run.json") | {"logits": trained.model(probe())[0].tolist()})


def release_blood(data, scratch):
    train(data, scratch / "zachvit", model="zachvit", pretrained=False, epochs=45, batch_size=32)
    release("zachvit.blood", scratch / "zachvit")
    linear = load_model(scratch / "zachvit")
    backbone = {key: value for key, value in linear.model.state_dict().items() if not key.startswith("head.fc")}
    for name in (f"hzachvit_{geometry}" for geometry in GEOMETRIES):  # each curved head starts on that backbone
        torch.manual_seed(0)
        model = timm.create_model(name, num_classes=len(linear.classes))
        model.load_state_dict(backbone, strict=False)
        (start := scratch / name / "zachvit.blood").mkdir(parents=True)
        save_model(override(linear, model=model), start)
        train(data, scratch / name / "run", model=start, epochs=5, batch_size=32, lr=1e-3)
        release(f"{name}.blood", scratch / name / "run")


def release_breast(data, scratch):
    train(data, scratch / "breast", model="zachvit", pretrained=False, recipe="long", epochs=150)
    release("zachvit.breast", scratch / "breast")


def cards():
    """The path and text of each released model's card."""
    for path in sorted(RECORDS.glob("*.json")):
        name, folder = path.stem, CARDS / path.stem
        credit = CREDITS[name.partition(".")[2]]
        yield folder / "README.md", model_card(read_json(path), read_json(folder / "config.json"), name, credit)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blood", metavar="DATA")
    parser.add_argument("--breast", metavar="DATA")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.blood:
            release_blood(options.blood, Path(scratch))
        if options.breast:
            release_breast(options.breast, Path(scratch))
    for path, text in cards():
        write_text(path, text)
