"""Reading images, clips and manifests."""

from ..lazy import lazy_names

__getattr__ = lazy_names(
    __name__, SSDA="lung.ssda", load_exams="lung.exams", prepare="lung.preparing", read_clip="media.clips"
)
