"""A table of the leaderboard, whichever form it is written in."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]
P_VALUE = "p"  # a column's form


def p_text(p: float) -> str:
    return "below 0.001" if p < 0.001 else f"{p:.3f}"


@dataclass(frozen=True)
class Column:
    key: str
    title: str
    form: str = ""  # of a number, or of both ends of an interval; empty for text
    descending: bool = False  # more is better, so a first sort puts the most at the top
    describes: bool = False  # the model, under whose name the page shows it

    def text(self, row: Row) -> str:
        value = row.get(self.key)
        if isinstance(value, tuple):
            return " to ".join(format(end, self.form) for end in value)
        if value is None:
            return ""
        return p_text(value) if self.form == P_VALUE else format(value, self.form)


@dataclass(frozen=True)
class Table:
    kind: str  # ranking, dataset, curvature or failures
    title: str
    note: str
    offered: Sequence[Column]
    rows: list[Row]
    release: str = ""
    protocol: str = ""
    dataset: str = ""  # empty if it spans several

    @property
    def columns(self) -> list[Column]:
        """Those that say something."""
        return [column for column in self.offered if any(column.text(row) for row in self.rows)]


def method_columns(rows: Iterable[Row]) -> list[Column]:
    mixed = len({row["precision"] for row in rows}) > 1
    described = [Column(name, name, describes=True) for name in ("start", "recipe", *["precision"] * mixed)]
    return [Column("place", "#", "d"), Column("model", "model"), *described]


INTERVAL = Column("interval", "95% interval", ".3f", descending=True)
COSTS = (
    Column("parameters", "parameters", ",d"),
    Column("latency_ms", "latency, ms", ".1f"),
    Column("train_seconds", "training, s", ",.1f"),
)
TAUGHT = Column("taught", "images a teacher labelled", ",d")


def span(values: Iterable[int]) -> str:
    low, *_, high = sorted(list(values) * 2)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"
