"""The architectures. Importing this package registers them with timm."""

from . import zachvit_zoo
from .zachvit import ZachViT

__all__ = ["ZachViT", "zachvit_zoo"]
