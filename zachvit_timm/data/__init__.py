"""Reading images, clips and manifests."""

from ..lazy import lazy_names

__getattr__ = lazy_names(__name__, SSDA="ssda", load_exams="exams", prepare="prepared", read_clip="clips")
