"""The coordinates of the page's SVG charts. Marks carry a row's place in its table."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from .tables import METRIC_NAMES

_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 345, 15, 235
Row = dict[str, Any]


def _scale(low: float, high: float, start: int, end: int) -> Callable[[float], float]:
    return lambda value: round(start + (value - low) / (high - low) * (end - start), 1)


def _mark(place: int, row: Row) -> dict[str, Any]:
    name = f"{place}. {row['model']} ({row['recipe']}, {row['start']}): {row['test']:.3f}"
    return {"place": place, "name": name, "hue": (place * 137 + 80) % 360}


def _scatter(rows: Sequence[Row], key: str, label: str) -> dict[str, Any] | None:
    known = {place: row for place, row in enumerate(rows, 1) if row[key] and not math.isnan(row["test"])}
    if not known:
        return None
    powers, scores = [math.log10(row[key]) for row in known.values()], [row["test"] for row in known.values()]
    first, last = math.floor(min(powers) - 0.05), math.ceil(max(powers) + 0.05)
    low, high = math.floor(min(scores) * 20 - 0.1), math.ceil(max(scores) * 20 + 0.1)
    x, y = _scale(first, last, _LEFT, _RIGHT), _scale(low / 20, high / 20, _BOTTOM, _TOP)
    return {
        "x_label": label,
        "y_label": f"test {METRIC_NAMES[rows[0]['metric']]}",
        "x_ticks": [
            (x(power), f"{10**power:,}" if power >= 0 else f"{10**power:g}") for power in range(first, last + 1)
        ],
        "y_ticks": [(y(step / 20), f"{step / 20:.2f}") for step in range(low, high + 1, 1 + (high - low) // 8)],
        "points": [
            _mark(place, row) | {"x": x(power), "y": y(row["test"])}
            for (place, row), power in zip(known.items(), powers, strict=True)
        ],
    }


def _roc(rows: Sequence[Row]) -> dict[str, Any] | None:
    x, y = _scale(0, 1, _LEFT, _RIGHT), _scale(0, 1, _BOTTOM, _TOP)
    lines = []
    for place, row in enumerate(rows, 1):
        if row["roc"]:
            points = [(0, 0), *((at / (len(row["roc"]) - 1), rate) for at, rate in enumerate(row["roc"]))]
            lines.append(_mark(place, row) | {"path": " ".join(f"{x(across)},{y(up)}" for across, up in points)})
    ticks = {f"{name}_ticks": [(to(at / 4), f"{at / 4:g}") for at in range(5)] for name, to in (("x", x), ("y", y))}
    labels = {"x_label": "false positive rate (mean ROC curve)", "y_label": "true positive rate"}
    return {"lines": lines, **ticks, **labels} if lines else None


def charts(rows: Sequence[Row]) -> list[dict[str, Any]]:
    drawn = _scatter(rows, "parameters", "parameters"), _scatter(rows, "latency_ms", "latency, ms"), _roc(rows)
    return [chart for chart in drawn if chart]
