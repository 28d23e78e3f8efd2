"""Training, evaluating and using models."""

from ..lazy import lazy_names

__getattr__ = lazy_names(
    __name__,
    train="training",
    evaluate="evaluation",
    predict="prediction",
    load_model="checkpoint",
    demo="demonstration",
    explain="explanation",
    export="exporting",
)
