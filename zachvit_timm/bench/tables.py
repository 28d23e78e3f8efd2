"""The leaderboard's tables: one for each contest, and ranks across data sets."""

import collections
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..scoring.significance import holm
from .records import Contest, Entry, Setting, best
from .stats import friedman, paired, sign_test

METRIC_NAMES = {"macro_f1": "macro-F1", "roc_auc": "ROC-AUC", "balanced_accuracy": "balanced accuracy"}


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    header: Sequence[str]
    rows: list[list[str]]
    dataset: str = ""  # empty if it spans several
    charts: list[dict[str, Any]] = field(default_factory=list)
    heat: bool = False  # colour the cells by their sign and size


def shown(value: float | None, form: str) -> str:
    return "" if value is None or value != value else format(value, form)


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def selected(contest: Contest) -> dict[Entry, Setting]:
    """Each entry's setting with the best mean validation score, best entry first."""
    chosen = {entry: best(entry.settings, "validation", contest.metric) for entry in contest.entries}
    return dict(sorted(chosen.items(), key=lambda item: -np.nan_to_num(item[1].mean("test", contest.metric))))


def _references(contest: Contest) -> list[Entry]:
    """A row is compared with the one of these that has its recipe, or else with the first."""
    plain = [entry for entry in contest.entries if (entry.model, entry.start) == ("zachvit", "from scratch")]
    return plain or contest.entries[:1]


def standings(contest: Contest) -> list[dict[str, Any]]:
    """The numbers of a contest's rows."""
    chosen, metric, rows = selected(contest), contest.metric, []
    references = _references(contest)
    for entry, setting in chosen.items():
        reference = max(references, key=lambda other: other.recipe == entry.recipe)
        test, runs = setting.scores("test", metric), setting.runs.values()
        versus = None if entry is reference else paired(test, chosen[reference].scores("test", metric))
        curves = [run["bench"]["roc"] for run in runs if run["bench"]["roc"]]
        machine, timed = setting.timed()
        rows.append(
            {
                "dataset": contest.dataset,
                "protocol": contest.protocol,
                "model": entry.model,
                "start": entry.start,
                "recipe": entry.recipe,
                "setting": setting.label,
                "settings_tried": len(entry.settings),
                "metric": metric,
                "test": setting.mean("test", metric),
                "sd": statistics.stdev(test.values()) if len(test) > 1 else None,
                "validation": setting.mean("validation", metric),
                "seeds": len(test),
                "parameters": setting.first["parameters"],
                "train_seconds": _median(run["timing"]["train_seconds"] for run in timed),
                "latency_ms": _median(run["bench"]["latency_ms"] for run in timed),
                "timed_on": machine,
                "reference": reference.name if versus else "",
                "gain": versus and versus.gain,
                "effect": versus and versus.effect,
                "p": versus and versus.p,
                "roc": np.mean(curves, 0).tolist() if curves else None,
            }
        )
    return [row | {"p_holm": p} for row, p in zip(rows, holm([row["p"] for row in rows]), strict=True)]


def contest_table(contest: Contest, rows: list[dict[str, Any]], charts: list[dict[str, Any]]) -> Table:
    metric = METRIC_NAMES[contest.metric]
    header = ["#", "model", "start", "recipe", "setting", f"test {metric}", "SD", "validation", "seeds", "parameters"]
    header += ["training, s", "latency, ms", "gain", "d_z", "p (Holm)"]
    numbers = {"test": ".3f", "sd": ".3f", "validation": ".3f", "seeds": "d", "parameters": ",d"}
    numbers |= {"train_seconds": ",.0f", "latency_ms": ".1f", "gain": "+.3f", "effect": "+.2f", "p_holm": ".3f"}
    cells, places = [], collections.defaultdict(list)
    for place, row in enumerate(rows, 1):
        setting = row["setting"] + (f" (best of {row['settings_tried']})" if row["settings_tried"] > 1 else "")
        texts = [str(place), row["model"], row["start"], row["recipe"], setting]
        cells.append(texts + [shown(row[key], form) for key, form in numbers.items()])
        places[row["timed_on"]].append(str(place))
    first, *others = _references(contest)
    same = "from-scratch zachvit under the row's recipe, or else " if others else ""
    gains = f"Gains are paired by seed, against {same}{first.name}. " if any(row["reference"] for row in rows) else ""
    machines = (f"{name}: rows {', '.join(its)}" if len(places) > 1 else name for name, its in places.items())
    note = f"{gains}Timed on {'; '.join(machines)}."
    return Table(contest.title, note, header, cells, contest.dataset, charts)


def rank_tables(contests: Sequence[Contest]) -> Iterator[Table]:
    """For each protocol, the entries that ran on all of its data sets, less those that would leave too few."""
    by_protocol = collections.defaultdict[str, dict[str, dict[str, float]]](dict)
    for contest in contests:
        means = {entry.name: setting.mean("test", contest.metric) for entry, setting in selected(contest).items()}
        by_protocol[contest.protocol][contest.dataset] = {name: mean for name, mean in means.items() if mean == mean}
    for protocol, sets in sorted(by_protocol.items()):
        while len(names := sorted(set.intersection(*map(set, sets.values())))) < 3 and len(sets) > 1:
            del sets[min(sets, key=lambda dataset: len(sets[dataset]))]
        if len(sets) < 2:
            continue
        scores = np.array([[values[name] for name in names] for values in sets.values()])
        ranks, p, pairs = friedman(scores)
        top, *others = np.argsort(ranks, kind="stable")
        rows = [[names[top], f"{ranks[top]:.2f}", "", ""]]
        for at in others:
            sign = sign_test((scores[:, top] - scores[:, at]).tolist())
            rows.append([names[at], f"{ranks[at]:.2f}", f"{pairs[top, at]:.3f}", f"{sign:.3f}"])
        header = ["entry", "mean rank", "Nemenyi p against the first", "sign test p against the first"]
        note = f"Friedman's test over {', '.join(sets)}: p = {p:.3f}. With few data sets these tests are weak."
        yield Table(f"Ranks across data sets, {protocol}", note, header, rows)
