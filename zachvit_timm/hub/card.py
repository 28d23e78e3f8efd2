"""A model card from a run's record and config. Only the fields named here and in card.md reach it."""

import re
from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2
from huggingface_hub import EvalResult, ModelCardData

from .. import markup
from ..artifacts.licences import UNKNOWN, UNSTATED, combined, flattened, identifier, run_licences
from ..models.traits import traits_of
from .standalone import has_standalone_code

_ROLES = {
    "data": "the data",
    "unlabelled": "the unlabelled images",
    "model": "the starting weights",
    "teacher": "the teacher",
}


@dataclass(frozen=True)
class DataCredit:
    name: str = "Private data"
    credit: str = ""
    licence: str = UNKNOWN  # as its owner states it: an identifier that the Hub knows, such as cc-by-4.0


def stated_licences(record: dict[str, Any], data: DataCredit) -> dict[str, list[str]]:
    """The run's licences by role. The stated one fills the gaps, and cannot lift one that is known."""
    stated, licences = identifier(data.licence), run_licences(record)
    if stated != UNKNOWN:
        licences["data"] = [*licences["data"], stated]
    return {role: sorted({stated if one == UNSTATED else one for one in own}) for role, own in licences.items()}


def public_name(settings: dict[str, Any], role: str) -> str | None:
    """The starting model or the teacher. The name of a user's folder could identify a patient."""
    weights = settings.get(f"{role}_weights")
    return f"weights {weights[:8]}" if weights else settings[role]


def _recipe_table(record: dict[str, Any], config: dict[str, Any]) -> str:
    settings, recipe = record["settings"], record["recipe"]
    pretrained = settings["pretrained"]
    rows = {
        "recipe": settings["recipe"],
        "start": public_name(settings, "model") if pretrained else "from scratch",
        "teacher": public_name(settings, "teacher"),
        "curvature": config.get("model_args", {}).get("curvature"),
        "optimiser": recipe["optimizer"],
        "learning rate": recipe["lr"],
        "batch size": recipe["batch_size"],
        "epoch kept": f"{record['selected_epoch']} of {len(record['history'])}",
        "SSDA": recipe["ssda"] if config["zachvit"]["layout"] else None,
        "temperature, folded into the weights": round(record["temperature"], 3),
        "seed": settings["seed"],
    }
    return markup.table(["setting", "value"], [row for row in rows.items() if row[1] is not None])


def model_card(record: dict[str, Any], config: dict[str, Any], name: str, data: DataCredit) -> str:
    """`name` is a Hub id, or the registered name of weights in the package."""
    test, title, ours = record["test"], name.rpartition("/")[2], config["zachvit"]
    scores = {metric: (test[metric], interval) for metric, interval in test["intervals"].items() if interval}
    data_id = re.sub(r"\W+", "-", data.name.lower()).strip("-") or "data"
    licences = stated_licences(record, data)
    licence = combined(flattened(licences))
    metadata = ModelCardData(
        model_name=title,
        library_name="timm",
        license=licence,
        pipeline_tag="image-classification",
        tags=["zachvit-timm", "medical", "transformers"],
        eval_results=[
            EvalResult("image-classification", data_id, data.name, metric, round(value, 4), dataset_split="test")
            for metric, (value, _) in scores.items()
        ],
    )
    rows = [(metric, f"{value:.3f}", f"{low:.3f} to {high:.3f}") for metric, (value, (low, high)) in scores.items()]
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"text": markup.escape, "number": lambda value: repr(float(value))}
    body = environment.from_string(resources.files(__package__).joinpath("card.md").read_text("utf-8")).render(
        title=title,
        name=name,
        on_hub="/" in name,
        standalone="/" in name and has_standalone_code(config["architecture"]),
        architecture=config["architecture"],
        curved=traits_of(config["architecture"]).curved,
        record=record,
        classes=config["label_names"],
        positive=ours["positive_class"],
        threshold=ours["threshold"],
        layout=ours["layout"],
        input=config["pretrained_cfg"],
        scale=ours.get("scale"),
        data=data,
        licence=licence,
        licences={words: licences[role] for role, words in _ROLES.items() if role in licences},
        recipe=_recipe_table(record, config),
        scores=markup.table(["score", "value", "interval"], rows),
    )
    return f"---\n{metadata.to_yaml()}\n---\n\n{body}"
