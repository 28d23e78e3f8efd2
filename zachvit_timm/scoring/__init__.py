"""Scores, intervals and figures from saved predictions. Nothing here needs a model."""

from ..lazy import lazy_names

__getattr__ = lazy_names(
    __name__, score="metrics", subgroup_scores="metrics", read_predictions="predictions", compare="comparison"
)
