"""ZACH-ViT, hZACH-ViT and their baselines for timm. Importing this package registers the models."""

import importlib

import wrapt

__version__ = "0.2.0"

# At once if timm is loaded, and else as soon as it is: PyTorch takes seconds, which `zachvit --help` must not.
wrapt.register_post_import_hook(lambda _: importlib.import_module(".models", __name__), "timm")
