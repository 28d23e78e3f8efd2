"""The model folder: writing it, and finding and loading whatever a user gives as MODEL."""

import dataclasses
import difflib
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch
from timm.models._hub import save_config_for_hf
from torch import nn

from .. import models  # noqa: F401 (registers them)
from ..data.names import choose_positive, listed
from ..errors import InputError, blame
from ..hub_errors import blame_hub
from ..hub_names import hub_hint, hub_id
from ..models.traits import Traits, traits_of
from ..specs import Layout, Preprocess
from ..storage import check_format, read_json, write_json
from .licences import UNSTATED, combined, flattened, identifier, run_licences
from .record import RECORD

FORMAT_VERSION = 2  # version 1 has no scale
CONFIG, WEIGHTS = "config.json", "model.safetensors"
_DESCRIBES_OLD_WEIGHTS = ("tag", "label_names", "label_descriptions", "description", "notes", "origin_url")
_LOG = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Trained:
    """A model with what it takes to use it."""

    model: Any
    classes: tuple[str, ...]
    preprocess: Preprocess
    positive_class: str | None = None
    threshold: float | None = None  # on the positive class's probability; otherwise the likeliest class wins
    folder: Path | None = None
    licences: tuple[str, ...] = ()  # of all the data and weights that went into it

    def __str__(self) -> str:
        """Its name in messages."""
        return str(self.folder or self.model.pretrained_cfg["architecture"])

    @property
    def positive(self) -> int | None:
        return None if self.positive_class is None else self.classes.index(self.positive_class)

    @property
    def traits(self) -> Traits:
        return traits_of(self.model.pretrained_cfg["architecture"])


def classifiers(model: Any) -> list[nn.Module]:
    found = model.get_classifier()
    return list(found) if isinstance(found, tuple | list) else [found]


def cpu_weights(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name: value.detach().to("cpu", copy=True).contiguous() for name, value in tensors.items()}


def set_licences(config: dict[str, Any], licences: tuple[str, ...]) -> None:
    """timm has room for one licence. The next run needs them all."""
    config["zachvit"]["licences"] = list(licences)
    config["pretrained_cfg"]["license"] = combined(licences)


def save_model(trained: Trained, folder: Path) -> None:
    """Write the files that timm's `local-dir:` and transformers' `from_pretrained` read."""
    preprocess = trained.preprocess
    save_config_for_hf(
        trained.model, folder / CONFIG, {"label_names": list(trained.classes)} if trained.classes else {}
    )
    config = read_json(folder / CONFIG)
    config.get("model_args", {}).pop("num_classes", None)  # transformers passes it too, and would fail
    for name in (*_DESCRIBES_OLD_WEIGHTS, "test_input_size", "test_crop_pct"):
        config["pretrained_cfg"].pop(name, None)
    config["pretrained_cfg"] |= preprocess.data_config()
    layout = preprocess.layout and dataclasses.asdict(preprocess.layout)
    config["zachvit"] = {
        "format_version": FORMAT_VERSION,
        "positive_class": trained.positive_class,
        "threshold": trained.threshold,
        "layout": layout,
        "scale": preprocess.scale,
    }
    if trained.licences:
        set_licences(config, trained.licences)
    write_json(folder / CONFIG, config)
    (folder / WEIGHTS).write_bytes(safetensors.torch.save(cpu_weights(trained.model.state_dict()), {"format": "pt"}))


def locate(name: str | os.PathLike[str]) -> Path | str:
    """A model folder, fetched first if `name` is `hf-hub:OWNER/NAME`, or else a name in timm's registry."""
    name = str(name).removeprefix("local-dir:")
    path = Path(name).expanduser()
    registered = "/" not in name and timm.is_model(name)
    if path.is_dir() and ((path / CONFIG).exists() or not registered):
        if missing := [file for file in (CONFIG, WEIGHTS) if not (path / file).is_file()]:
            raise InputError(f"{name}: is not a finished model folder: it has no {' or '.join(missing)}.")
        return path
    if registered:
        return name
    if on_hub := hub_id(name):
        from huggingface_hub import hf_hub_download

        repo, _, revision = on_hub.partition("@")
        with blame_hub(name, "cannot be fetched from the Hub"):
            folder = Path(hf_hub_download(repo, CONFIG, revision=revision or None)).parent
            hf_hub_download(repo, WEIGHTS, revision=folder.name)
        return folder
    close = difflib.get_close_matches(name, timm.list_models(), 3)
    hint = f" Did you mean {listed(close)}?" if close else hub_hint(name)
    raise InputError(f"{name}: is not a model folder or a timm model.{hint}")


def recorded_name(typed: str, folder: Path | None) -> str:
    """For records, which hold no paths. A download's folder is named after a commit, so the Hub id stands."""
    return folder.resolve().name if folder and not hub_id(typed) else typed


def _lost_its_classifier(folder: Path) -> bool:
    """transformers' AutoModel saves no classifier, and a config that still counts its classes."""
    return read_json(folder / CONFIG).get("architectures") in (["TimmWrapperModel"], ["ZachViTModel"])


def create_model(where: Path | str, pretrained: bool, **arguments: Any) -> Any:
    if isinstance(where, Path) and _lost_its_classifier(where):
        arguments["pretrained_cfg_overlay"] = {"num_classes": 0, "label_names": None}
    with blame_hub(where, "cannot be loaded" if pretrained else "cannot be built"):
        name = f"local-dir:{where}" if isinstance(where, Path) else where
        return timm.create_model(name, pretrained=pretrained, **arguments)


def stored_settings(where: Path | str) -> dict[str, Any]:
    """Our part of a folder's config.json; other models have none."""
    stored = read_json(where / CONFIG).get("zachvit") if isinstance(where, Path) else None
    return check_format(stored, FORMAT_VERSION, Path(where) / CONFIG) if stored else {}


def stored_layout(where: Path | str) -> Layout | None:
    layout = stored_settings(where).get("layout")
    return Layout(**layout) if layout else None


def stored_scale(where: Path | str) -> tuple[float, float] | None:
    scale = stored_settings(where).get("scale")
    return (scale[0], scale[1]) if scale else None


def stored_licences(where: Path | str) -> tuple[str, ...]:
    """Those that bind whatever is trained from these weights."""
    stored = stored_settings(where)
    if "licences" in stored:
        return tuple(map(identifier, stored["licences"]))
    if isinstance(where, Path) and (where / RECORD).is_file():
        with blame(where / RECORD, "is damaged"):
            return flattened(run_licences(read_json(where / RECORD)))
    own = identifier(described(where)[1].get("license"))
    return (own, UNSTATED) if stored else (own,)  # ours, but it does not say what it learned from


def described(where: Path | str) -> tuple[Traits, dict[str, Any]]:
    """A model's traits and timm's configuration of it, without building it."""
    with blame(where, "is not a timm model"):
        if isinstance(where, Path):
            config = read_json(where / CONFIG)
            return traits_of(config["architecture"]), config.get("pretrained_cfg", config)
        registered = timm.get_pretrained_cfg(where)
        return traits_of(where.partition(".")[0]), registered.to_dict() if registered else {}


def size_arguments(where: Path | str, size: int | None) -> dict[str, Any]:
    """`img_size` for the models that need it, and for ours that record it."""
    traits, config = described(where)
    return {"img_size": size} if traits.sized or config.get("fixed_input_size") else {}


def stored_preprocess(model: Any) -> Preprocess:
    config = timm.data.resolve_model_data_config(model)
    config |= {name: tuple(config[name]) for name in ("input_size", "mean", "std")}
    return Preprocess(**config)


def load_model(name: str | os.PathLike[str] | Trained, classifier: bool = True) -> Trained:
    """A trained model in evaluation mode, from a folder, a registered name with weights, or a Hub id.

    Unless it needs a `classifier`, it may be one that only gives features, and then has no classes.
    """
    if isinstance(name, Trained):
        return name
    where = locate(name)
    stored = stored_settings(where)
    if isinstance(where, str):
        with blame(name, "cannot be loaded"):
            config = timm.get_pretrained_cfg(where)
        new_head = config and described(where)[0].own and not config.label_names
        if not (config and config.has_weights) or (new_head and (classifier or config.num_classes)):
            raise InputError(f"{name}: has no trained classifier. Train it first: zachvit train DATA --model {name}")
    model = create_model(where, pretrained=True).eval()
    if classifier and not model.num_classes:
        raise InputError(f"{name}: has no classifier. Train one first: zachvit train DATA --model {name}")
    classes = _class_names(model, name) if model.num_classes else ()
    preprocess = dataclasses.replace(stored_preprocess(model), layout=stored_layout(where), scale=stored_scale(where))
    positive, threshold = stored.get("positive_class"), stored.get("threshold")
    if positive is None or positive not in classes or len(classes) != 2:  # another library may have changed the classes
        if classes and threshold is not None:
            _LOG.warning("%s: its threshold was chosen for other classes, so the likeliest class is called.", name)
        positive, threshold = choose_positive(classes), None
    folder = where if isinstance(where, Path) else None
    return Trained(model, classes, preprocess, positive, threshold, folder, stored_licences(where))


def _class_names(model: Any, name: object) -> tuple[str, ...]:
    names = model.pretrained_cfg.get("label_names")
    if isinstance(names, dict):
        names = [names[key] for key in sorted(names, key=int)]
    if not names and (subset := timm.data.infer_imagenet_subset(model)):
        names = timm.data.ImageNetInfo(subset).label_descriptions()
    if model.num_classes == 1:  # one logit, named after the positive class
        positive = names[-1] if names else "positive"
        return f"not {positive}", positive
    if names and len(names) != model.num_classes:  # transformers keeps the old names under a new classifier
        _LOG.warning(
            "%s: has %d classes and %d label_names, so the classes are numbered. Name them in its %s.",
            *(name, model.num_classes, len(names), CONFIG),
        )
        names = None
    return tuple(map(str, names or range(model.num_classes)))
