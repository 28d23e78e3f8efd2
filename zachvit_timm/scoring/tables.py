"""Scores as rows of text, for the terminal and for the report."""

from collections.abc import Mapping, Sequence
from typing import Any

NO_POSITIVE = "No class is known to be the positive one. Name it with --positive-class for sensitivity and specificity."


def counted(scores: Mapping[str, Any]) -> str:
    """Such as "120 images in 40 groups"."""
    count, groups = scores["count"], scores.get("groups", scores["count"])
    text = f"{count} {scores['unit'].removesuffix('s' * (count == 1))}"
    return text if groups == count else f"{text} in {groups} group{'s' * (groups != 1)}"


def bracketed(low: float, high: float, *, sign: str = "") -> str:
    """With three decimals, or as many as it takes to tell the ends apart."""
    digits = next((digits for digits in range(3, 12) if round(low, digits) != round(high, digits)), 3)
    return f"[{low:{sign}.{digits}f}, {high:{sign}.{digits}f}]"


def with_interval(scores: Mapping[str, Any], name: str) -> str:
    return "undefined" if scores[name] is None else f"{scores[name]:.3f} {bracketed(*scores['intervals'][name])}"


def main_scores(positive_class: str | None) -> list[str]:
    return ["roc_auc", "accuracy", *(["sensitivity", "specificity"] if positive_class else ["balanced_accuracy"])]


def listing(title: str, parts: Mapping[str, Mapping[str, Any]], names: Sequence[str]) -> list[list[str]]:
    """A header, then a row of scores for each class or subgroup."""
    rows = [
        [part or "(missing)", str(scores["count"]), *(with_interval(scores, name) for name in names)]
        for part, scores in parts.items()
    ]
    return [[title, "n", *names], *rows]
