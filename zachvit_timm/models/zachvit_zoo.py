"""Every entry point beside its configuration, as timm's registry requires."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from timm.models import build_model_with_cfg, generate_default_cfgs, get_pretrained_cfg, register_model
from timm.models.swin_transformer import SwinTransformer, checkpoint_filter_fn
from torch import Tensor, nn

from .backbones import BackboneClassifier, adopt_backbone_weights
from .geometry import GEOMETRIES
from .layers import no_paths_to_drop
from .mil import ABMIL, TransMIL
from .minimal_vit import MinimalViT
from .plus import PLUS_SIZE, STEM, ZachViTPlus, adopt_stem_weights
from .traits import Traits, states, traits_of
from .zachvit import ZachViT

__all__: list[str] = []

# The whole image, resized and divided by 255.
_INPUT = {"input_size": (3, 224, 224), "interpolation": "bilinear", "crop_mode": "squash", "crop_pct": 1.0}


def _small(num_classes: int = 2, **changes: Any) -> dict[str, Any]:
    return {
        **_INPUT,
        "mean": (0.0, 0.0, 0.0),
        "std": (1.0, 1.0, 1.0),
        "num_classes": num_classes,
        "first_conv": "patch_embed.proj",
        "classifier": "head.fc",
        "license": "apache-2.0",
        **changes,
    }


_ORDER_FREE = Traits(own=True, order_free=True, sized=True, tuning="adapt")
_SMALL = Traits(own=True, sized=True, tuning="adapt")
_ZACHVIT = dataclasses.replace(_ORDER_FREE, general=True, standalone=ZachViT.__name__)
_PLUS = Traits(
    own=True,
    general=True,
    tuning="adapt-stem",
    stem="patch_embed.late",
    early="patch_embed.early",
    standalone=ZachViTPlus.__name__,
)
_BACKBONE = Traits(own=True)
_PLUS_INPUT = {"input_size": (3, PLUS_SIZE, PLUS_SIZE), "first_conv": "patch_embed.early.0"}
_WEIGHTS = Path(__file__).parents[1] / "weights"


def _family(name: str) -> list[str]:
    """`backbone.tag`, and the same tag of its curved variants."""
    backbone, tag = name.split(".")
    return [name, *(f"h{backbone}_{geometry}.{tag}" for geometry in GEOMETRIES)]


def _released() -> dict[str, dict[str, Any]]:
    """The weights in the package. An architecture's first tag is its default.

    General weights have no classifier, so the curved variants share the file of their backbone.
    """
    configs: dict[str, dict[str, Any]] = {}
    released = json.loads((_WEIGHTS / "released.json").read_bytes())
    for name, facts in sorted(released.items(), key=lambda item: "label_names" in item[1]):
        facts = {key: tuple(value) if isinstance(value, list) else value for key, value in facts.items()}
        facts |= _PLUS_INPUT if name.startswith("zachvit_plus.") else {}
        config = _small(len(facts.get("label_names", ())), file=str(_WEIGHTS / f"{name}.safetensors"), **facts)
        configs |= dict.fromkeys([name] if config["num_classes"] else _family(name), config)
    return configs


def _imagenet(source: str, **changes: Any) -> dict[str, Any]:
    """The configuration of a model whose backbone can start from timm's checkpoint `source`."""
    stock = get_pretrained_cfg(source)
    return {
        **_INPUT,
        "hf_hub_id": f"timm/{source}",
        "num_classes": 2,
        "pool_size": (7, 7),
        "first_conv": f"backbone.{stock.first_conv}",
        "classifier": "head.fc",
        "license": stock.license,
        **changes,
    }


default_cfgs = generate_default_cfgs(
    {
        **_released(),
        **dict.fromkeys(_family("zachvit_plus.in1k"), _imagenet(STEM, num_classes=0, pool_size=None, **_PLUS_INPUT)),
        "zachbase_minimal_vit": _small(fixed_input_size=True),
        "zachbase_abmil": _small(),
        "zachbase_transmil": _small(),
        "zachbase_resnet50.in1k": _imagenet("resnet50.a1_in1k"),
        "zachbase_cnn_abmil.in1k": _imagenet("resnet50.a1_in1k"),
        "zachbase_densenet121.in1k": _imagenet("densenet121.ra_in1k"),
        "zachbase_efficientnet_b0.in1k": _imagenet("efficientnet_b0.ra_in1k"),
        "zachbase_convnext_tiny.in1k": _imagenet("convnext_tiny.fb_in1k"),
        "zachbase_swin_tiny.in1k": _imagenet(
            "swin_tiny_patch4_window7_224.ms_in1k",
            num_classes=1000,
            first_conv="patch_embed.proj",
            fixed_input_size=True,
        ),
    }
)


def _unwrapped(weights: dict[str, Tensor], _: nn.Module) -> dict[str, Tensor]:
    """A model that transformers loaded with `trust_remote_code` is saved under its wrapper's prefix."""
    return {name.removeprefix("timm_model."): value for name, value in weights.items()}


def _build(model_class: type[nn.Module], name: str, pretrained: bool, taps: int, **kwargs: Any) -> nn.Module:
    features = {"feature_cls": "getter", "out_indices": tuple(range(taps))}
    return build_model_with_cfg(model_class, name, pretrained, feature_cfg=features, **kwargs)


def _untrained(name: str, pretrained: bool, kwargs: dict[str, Any], **changes: Any) -> dict[str, Any]:
    """timm expects the default tag on a new model too, but that tag's labels and normalisation would mislead."""
    if pretrained or kwargs.get("pretrained_cfg"):
        return kwargs
    return kwargs | {"pretrained_cfg": _small(8, tag=get_pretrained_cfg(name).tag, **changes)}


def _zachvit(name: str, pretrained: bool, **kwargs: Any) -> nn.Module:
    kwargs = {"geometry": traits_of(name).geometry} | _untrained(name, pretrained, kwargs)
    return _build(ZachViT, name, pretrained, 3, pretrained_filter_fn=_unwrapped, **kwargs)


def _plus(name: str, pretrained: bool, **kwargs: Any) -> nn.Module:
    kwargs = {"geometry": traits_of(name).geometry} | _untrained(name, pretrained, kwargs, **_PLUS_INPUT)
    kwargs["pretrained_filter_fn"] = lambda weights, model: adopt_stem_weights(_unwrapped(weights, model), model)
    return _build(ZachViTPlus, name, pretrained, 3, **kwargs)


def _on_backbone(name: str, backbone: str, pretrained: bool, taps: int = 5, **kwargs: Any) -> nn.Module:
    kwargs |= {"backbone": backbone, "pretrained_filter_fn": adopt_backbone_weights}
    return _build(BackboneClassifier, name, pretrained, taps, **kwargs)


@register_model
@states(_ZACHVIT)
def zachvit(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """ZACH-ViT with a linear classifier."""
    return _zachvit("zachvit", pretrained, **kwargs)


@register_model
@states(_ZACHVIT, geometry="poincare")
def hzachvit_poincare(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """ZACH-ViT with prototypes in the Poincare ball."""
    return _zachvit("hzachvit_poincare", pretrained, **kwargs)


@register_model
@states(_ZACHVIT, geometry="klein")
def hzachvit_klein(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """ZACH-ViT with prototypes in the Klein ball."""
    return _zachvit("hzachvit_klein", pretrained, **kwargs)


@register_model
@states(_ZACHVIT, geometry="spherical")
def hzachvit_spherical(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """ZACH-ViT with prototypes on the sphere."""
    return _zachvit("hzachvit_spherical", pretrained, **kwargs)


@register_model
@states(_PLUS)
def zachvit_plus(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """ZACH blocks on a convolutional stem, with a linear classifier."""
    return _plus("zachvit_plus", pretrained, **kwargs)


@register_model
@states(_PLUS, geometry="poincare")
def hzachvit_plus_poincare(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """zachvit_plus with prototypes in the Poincare ball."""
    return _plus("hzachvit_plus_poincare", pretrained, **kwargs)


@register_model
@states(_PLUS, geometry="klein")
def hzachvit_plus_klein(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """zachvit_plus with prototypes in the Klein ball."""
    return _plus("hzachvit_plus_klein", pretrained, **kwargs)


@register_model
@states(_PLUS, geometry="spherical")
def hzachvit_plus_spherical(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """zachvit_plus with prototypes on the sphere."""
    return _plus("hzachvit_plus_spherical", pretrained, **kwargs)


@register_model
@states(_SMALL)
def zachbase_minimal_vit(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """A small ViT with learned positions."""
    return _build(MinimalViT, "zachbase_minimal_vit", pretrained, 9, **kwargs)


@register_model
@states(_ORDER_FREE)
def zachbase_abmil(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """Attention pooling over patches."""
    return _build(ABMIL, "zachbase_abmil", pretrained, 3, **kwargs)


@register_model
@states(_SMALL)
def zachbase_transmil(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """TransMIL over patches."""
    return _build(TransMIL, "zachbase_transmil", pretrained, 3, **kwargs)


@register_model
@states(_BACKBONE)
def zachbase_resnet50(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """ResNet50 with a 128-wide hidden layer."""
    return _on_backbone("zachbase_resnet50", "resnet50", pretrained, **kwargs)


@register_model
@states(_BACKBONE)
def zachbase_cnn_abmil(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """Attention pooling over ResNet50's feature cells."""
    kwargs = {"hidden": 512, "global_pool": "attention", **kwargs}
    return _on_backbone("zachbase_cnn_abmil", "resnet50", pretrained, **kwargs)


@register_model
@states(_BACKBONE)
def zachbase_densenet121(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """DenseNet121 with a 128-wide hidden layer."""
    no_paths_to_drop(kwargs.pop("drop_path_rate", None), "DenseNet")
    return _on_backbone("zachbase_densenet121", "densenet121", pretrained, smallest=32, **kwargs)


@register_model
@states(_BACKBONE)
def zachbase_efficientnet_b0(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """EfficientNetB0 with a 128-wide hidden layer."""
    return _on_backbone("zachbase_efficientnet_b0", "efficientnet_b0", pretrained, **kwargs)


@register_model
@states(_BACKBONE)
def zachbase_convnext_tiny(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """ConvNeXt-Tiny with a 128-wide hidden layer."""
    return _on_backbone("zachbase_convnext_tiny", "convnext_tiny", pretrained, 4, smallest=32, **kwargs)


@register_model
@states(_BACKBONE)
def zachbase_swin_tiny(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """timm's Swin-Tiny, whose sizes are that class's defaults."""
    features = {"flatten_sequential": True, "out_indices": (0, 1, 2, 3)}
    kwargs |= {"feature_cfg": features, "pretrained_filter_fn": checkpoint_filter_fn}
    return build_model_with_cfg(SwinTransformer, "zachbase_swin_tiny", pretrained, **kwargs)
