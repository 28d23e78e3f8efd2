"""The documented functions for training, evaluating and using models. Each is imported when first used."""

from .lazy import lazy_names

__getattr__ = lazy_names(
    __package__,
    train="training.run",
    pretrain="training.pretraining",
    demo="training.demo",
    evaluate="inference.evaluation",
    predict="inference.prediction",
    explain="inference.explanation",
    export="inference.exporting",
    load_model="artifacts.model_folder",
)
