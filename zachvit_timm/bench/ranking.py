"""One ranking across the data sets, for each protocol."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from .grouping import grouped
from .records import METRIC_NAMES
from .standings import given_note, mean_if_known
from .stats import friedman, mean_score
from .tables import COSTS, INTERVAL, P_VALUE, TAUGHT, Column, Row, Table, method_columns, p_text

_METHOD = "model", "start", "recipe", "precision"


@dataclass(frozen=True)
class Ranking:
    release: str
    protocol: str
    datasets: list[str]
    left_out: int  # rows that did not run on all of them
    friedman_p: float | None
    rows: list[Row]  # the best first; `parts` has each one's row in each data set's table


def _overall(parts: Sequence[Row]) -> Row:
    scores = [[one for run in part["runs"] if (one := run["test"][part["metric"]]) is not None] for part in parts]
    score, interval = mean_score(scores)
    return {name: parts[0][name] for name in _METHOD} | {
        "test": score,
        "interval": interval,
        "seeds": min(part["seeds"] for part in parts),
        "parameters": max(part["parameters"] for part in parts),
        **{name: mean_if_known(part[name] for part in parts) for name in ("latency_ms", "train_seconds")},
        "taught": round(statistics.fmean(part["taught"] or 0 for part in parts)) or None,
        "scores": {part["dataset"]: part["test"] for part in parts},
        "card": parts[0]["card"] if len({part["card"] for part in parts}) == 1 else None,
        "parts": list(parts),
    }


def _ranking(rows: Sequence[Row]) -> Ranking | None:
    """Over the data sets that give the fullest grid, so that one with few rows does not shut the other rows out."""
    methods = grouped(rows, lambda row: tuple(row[name] for name in _METHOD))
    ran = [{row["dataset"]: row for row in same} for same in methods.values()]

    def complete(datasets: Sequence[str]) -> list[dict[str, Row]]:
        return [parts for parts in ran if parts.keys() >= set(datasets)]

    shared = {tuple(sorted(one.keys() & other.keys())) for one in ran for other in ran}
    if not (candidates := sorted(names for names in shared if len(names) > 1)):
        return None
    datasets = max(candidates, key=lambda names: (len(names) * (len(complete(names)) - 1), len(names)))
    ranked = [_overall([parts[name] for name in datasets]) for parts in complete(datasets)]
    ranked = [row | {"place": at} for at, row in enumerate(sorted(ranked, key=lambda row: -row["test"]), 1)]
    p = None
    if len(ranked) > 2:
        ranks, p, against_best = friedman(np.array([list(row["scores"].values()) for row in ranked]).T)
        for row, rank, own in zip(ranked, ranks.tolist(), against_best.tolist(), strict=True):
            row |= {"mean_rank": rank, "nemenyi_p": own if rank > ranks.min() else None}
    return Ranking(rows[0]["release"], rows[0]["protocol"], list(datasets), len(ran) - len(ranked), p, ranked)


def rankings(rows: Iterable[Row]) -> list[Ranking]:
    """Release by release as the rows come, and in each the one with the most data sets, then labels, first."""

    def size(ranking: Ranking) -> tuple[int, int]:
        parts = ranking.rows[0]["parts"]
        return len(parts), sum(part["training_labels"] for part in parts)

    found = []
    for same in grouped((row for row in rows if row["test"] is not None), lambda row: row["release"]).values():
        own = list(filter(None, map(_ranking, grouped(same, lambda row: row["protocol"]).values())))
        found += sorted(own, key=size, reverse=True)
    return found


def ranking_table(ranking: Ranking) -> Table:
    parts = [part for row in ranking.rows for part in row["parts"]]
    sets = ", ".join(f"{part['dataset']} ({METRIC_NAMES[part['metric']]})" for part in ranking.rows[0]["parts"])
    note = f"The score is the mean test score on {sets}. {given_note(parts)}"
    if ranking.friedman_p is not None:
        note += f" Friedman's p is {p_text(ranking.friedman_p)}; Nemenyi's is against the best mean rank."
    if ranking.left_out:
        note += f" Rows that lack one of these sets ({ranking.left_out}) are only in the sets' own tables."
    columns = [
        *method_columns(ranking.rows),
        Column("test", "score", ".3f", descending=True),
        INTERVAL,
        *COSTS,
        *(Column(f"on {name}", name, ".3f", descending=True) for name in ranking.datasets),
        Column("mean_rank", "mean rank", ".1f"),
        Column("nemenyi_p", "p (Nemenyi)", P_VALUE),
        TAUGHT,
    ]
    rows = [row | {f"on {name}": score for name, score in row["scores"].items()} for row in ranking.rows]
    return Table("ranking", f"Ranking, {ranking.protocol}", note, columns, rows, ranking.release, ranking.protocol)
