"""ZACH-ViT, hZACH-ViT and their baselines for timm. Importing this package registers the models."""

import os
import sys

__version__ = "0.1.0"

# Loading PyTorch takes seconds, and `zachvit --help` must not. The commands import the models when they run.
if not sys.argv or os.path.basename(sys.argv[0]) not in ("zachvit", "zachvit.exe"):
    from . import models  # noqa: F401
