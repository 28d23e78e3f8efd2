"""ZACH-ViT's source as one file for `trust_remote_code`, copied out of the package when a model is published."""

import ast
from importlib import resources

from timm.models import get_pretrained_cfg

from .. import models
from ..models.traits import traits_of

MODULE = "modeling_zachvit"
AUTO_MAP = {
    "AutoModel": f"{MODULE}.ZachViTModel",
    "AutoModelForImageClassification": f"{MODULE}.ZachViTForImageClassification",
}
_SOURCES = "geometry", "ops", "layers", "heads", "base", "zachvit", "plus"
_ENDING = """
from timm.models import build_model_with_cfg, generate_default_cfgs, is_model, register_model
from transformers import TimmWrapperForImageClassification, TimmWrapperModel

_X86 = False  # the tuned CPU path comes with the zachvit-timm package
default_cfgs = generate_default_cfgs({{{name!r}: {config!r}}})


def {name}(pretrained=False, **kwargs):
    return build_model_with_cfg({network}, {name!r}, pretrained, geometry={geometry!r}, **kwargs)


if not is_model({name!r}):
    register_model({name})


class ZachViTModel(TimmWrapperModel):
    pass


class ZachViTForImageClassification(TimmWrapperForImageClassification):
    pass
"""


def has_standalone_code(architecture: str) -> bool:
    return bool(traits_of(architecture).standalone)


def _needs_the_package(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(statement))


def standalone_code(architecture: str) -> str:
    parts = ["# Generated from the zachvit-timm package (Apache-2.0)."]
    for name in _SOURCES:
        tree = ast.parse(resources.files(models).joinpath(f"{name}.py").read_text("utf-8"))
        parts += [ast.unparse(statement) for statement in tree.body if not _needs_the_package(statement)]
    registered = get_pretrained_cfg(architecture)
    config = {key: getattr(registered, key) for key in ("input_size", "first_conv", "classifier")}
    traits = traits_of(architecture)
    ending = _ENDING.format(name=architecture, config=config, network=traits.standalone, geometry=traits.geometry)
    return "\n\n".join([*parts, ending])
