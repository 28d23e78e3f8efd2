"""What each architecture states about itself, for the code that trains and explains it."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn


@dataclass(frozen=True)
class Traits:
    """The defaults are what is assumed of any other timm model."""

    own: bool = False  # in this package: `drop_rate=0` switches all its dropout off
    order_free: bool = False  # its output ignores the order and number of patches
    geometry: str | None = None  # of its prototypes
    standalone: str = ""  # its class, if that is published with the weights to run without this package
    sized: bool = False  # takes `img_size`
    general: bool = False  # has general weights in the package, which training starts from
    tuning: str = "fine-tune"  # the recipe that `default` becomes when it starts from weights
    early: str = ""  # the module that a recipe may freeze
    stem: str = ""  # the convolutional module that a recipe may give a lower rate
    batch_norm: bool = False  # these two are found in the built model
    depthwise: bool = False

    @property
    def curved(self) -> bool:
        """Whether it takes `curvature`."""
        return self.geometry is not None


_STATED: dict[str, Traits] = {}


def states(traits: Traits, **changes: Any) -> Callable[[Any], Any]:
    """A decorator for an entry point."""

    def note(entry_point: Any) -> Any:
        _STATED[entry_point.__name__] = dataclasses.replace(traits, **changes)
        return entry_point

    return note


def traits_of(architecture: str) -> Traits:
    return _STATED.get(architecture, Traits())


def is_depthwise(module: nn.Module) -> bool:
    return isinstance(module, nn.Conv2d) and 1 < module.groups == module.in_channels


def with_layers(traits: Traits, model: nn.Module) -> Traits:
    """`traits`, and what the model's layers add to them."""
    batch_norm = any(isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d) for module in model.modules())
    return dataclasses.replace(traits, batch_norm=batch_norm, depthwise=any(map(is_depthwise, model.modules())))
