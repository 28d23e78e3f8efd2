"""Pretrain the general weights that ship in the package, and write their registry entries, records and cards.

python benchmarks/general_weights.py POOL --work DIR

The same command again goes on where it stopped. With no POOL, only the cards are written again.
"""

import argparse
import shutil
from pathlib import Path

import jinja2
from release_weights import CARDS, ROOT, WEIGHTS, probe, register

from zachvit_timm.artifacts.model_folder import create_model
from zachvit_timm.engine import pretrain
from zachvit_timm.storage import read_json, write_json, write_text

RECORDS = ROOT / "benchmarks/results/general"
TEACHER = "vit_small_patch14_dinov2.lvd142m"
STUDENTS = {
    "zachvit": {"model": "zachvit", "pretrained": False, "epochs": 60},
    "zachvit_plus": {"model": "zachvit_plus.in1k", "epochs": 28},
}


def release(architecture, folder):
    name, config = f"{architecture}.general", read_json(folder / "config.json")
    shutil.copy(folder / "model.safetensors", WEIGHTS / f"{name}.safetensors")
    facts = {key: config["pretrained_cfg"][key] for key in ("mean", "std")}
    register(name, facts | {"license": "cc-by-4.0", "description": "General features, distilled from DINOv2-small."})
    for parent in (CARDS / name, RECORDS):
        parent.mkdir(exist_ok=True)
    write_json(CARDS / name / "config.json", config)
    features = create_model(folder, True).eval()(probe())[0].tolist()
    write_json(RECORDS / f"{name}.json", read_json(folder / "pretraining.json") | {"features": features})


def cards():
    """The path and text of each card."""
    source = (Path(__file__).parent / "general_card.md").read_text("utf-8")
    template = jinja2.Template(source, trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    for path in sorted(RECORDS.glob("*.json")):
        folder = CARDS / path.stem
        yield (
            folder / "README.md",
            template.render(name=path.stem, record=read_json(path), config=read_json(folder / "config.json")),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", metavar="POOL", nargs="?", help="the unlabelled images")
    parser.add_argument("--work", metavar="DIR", type=Path, default=Path("runs/general"))
    options = parser.parse_args()
    for architecture, settings in STUDENTS.items() if options.pool else ():
        if not (options.work / architecture / "pretraining.json").exists():
            pretrain(options.pool, options.work / architecture, TEACHER, **settings)
        release(architecture, options.work / architecture)
    for path, text in cards():
        write_text(path, text)
