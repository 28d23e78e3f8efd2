"""Model cards, and publishing to the Hugging Face Hub."""

from ..lazy import lazy_names

__getattr__ = lazy_names(__name__, push="publishing", push_sweep="sweeps", check_access="upload")
