"""The rows of one data set under one protocol."""

import dataclasses
import statistics
from collections.abc import Iterable, Sequence

import numpy as np

from ..scoring.significance import holm
from .cards import Links, card_link
from .grouping import SCRATCH, Contest, Entry
from .records import METRIC_NAMES
from .repeating import command, recipe_file, recipe_summary
from .stats import mean_score, paired
from .tables import COSTS, INTERVAL, P_VALUE, TAUGHT, Column, Row, Table, method_columns, span
from .timings import Timings


def mean_if_known(values: Iterable[float | None]) -> float | None:
    given = list(values)
    return None if None in given else statistics.fmean(value or 0 for value in given)


def _baseline(contest: Contest) -> Entry:
    """ZACH-ViT from scratch under the default recipe, or the nearest to it. Scores play no part in the choice."""

    def distance(entry: Entry) -> tuple[object, ...]:
        method, chosen = entry.method, entry.chosen(contest.metric)
        changed = chosen.first["settings"]["recipe"] != "default"
        return method.model != "zachvit", method.start != SCRATCH, changed, -len(chosen.runs)

    return min(contest.entries, key=distance)


def _row(contest: Contest, entry: Entry, baseline: Entry, timings: Timings, links: Links) -> Row:
    metric, setting = contest.metric, entry.chosen(contest.metric)
    test, runs = setting.scores("test", metric), [run for _, run in sorted(setting.runs.items())]
    versus = None if entry is baseline else paired(test, baseline.chosen(metric).scores("test", metric))
    score, interval = mean_score([test.values()]) if test else (None, None)
    given = {name: round(statistics.fmean(run["data"][name] for run in runs)) for name in ("train", "validation")}
    curves = [run["bench"]["roc"] for run in runs if run["bench"]["roc"]]
    return {
        "dataset": contest.dataset,
        "protocol": contest.protocol,
        "release": contest.release,
        **dataclasses.asdict(entry.method),
        "resolved": recipe_summary(setting),
        "setting": setting.label,
        "settings_tried": len(entry.settings),
        "metric": metric,
        "test": score,
        "interval": interval,
        "sd": statistics.stdev(test.values()) if len(test) > 1 else None,
        "validation": setting.mean("validation", metric),
        "seeds": len(test),
        "training_labels": given["train"],
        "validation_labels": given["validation"],
        "taught": round(statistics.fmean(run["data"]["taught"] for run in runs)) or None,
        "parameters": setting.first["parameters"],
        "latency_ms": timings.latency_ms(setting.first),
        "train_seconds": mean_if_known(map(timings.train_seconds, runs)),
        "reference": str(baseline.method) if versus else "",
        "gain": versus and versus.gain,
        "effect": versus and versus.effect,
        "p": versus and versus.p,
        "command": command(setting),
        "card": card_link(setting, links),
        "recipe_file": recipe_file(setting.first),
        "roc": np.mean(curves, 0).round(3).tolist() if len(set(map(len, curves))) == 1 else None,
        "runs": runs,
    }


def standings(contest: Contest, timings: Timings, links: Links) -> list[Row]:
    """The best test score first."""
    baseline = _baseline(contest)
    rows = [_row(contest, entry, baseline, timings, links) for entry in contest.entries]
    rows.sort(key=lambda row: -(row["test"] or 0))
    adjusted = holm([row["p"] for row in rows])
    return [row | {"p_holm": p, "place": at} for at, (row, p) in enumerate(zip(rows, adjusted, strict=True), 1)]


def given_note(rows: Sequence[Row]) -> str:
    train, validation = (span(row[f"{name}_labels"] for row in rows) for name in ("training", "validation"))
    return f"Each run was given {train} labels for training and {validation} more for validation."


def _tuning(row: Row) -> str:
    tried = f"best of {row['settings_tried']}" * (row["settings_tried"] > 1)
    return ", ".join(filter(None, [row["resolved"], row["setting"], tried]))


def contest_table(contest: Contest, rows: list[Row]) -> Table:
    tests = [run["test"] for row in rows for run in row["runs"]]
    note = f"{given_note(rows)} It is tested on {span(test['count'] for test in tests)} {tests[0]['unit']}."
    if reference := next(filter(None, (row["reference"] for row in rows)), None):
        note += f" Gains are paired by seed, against {reference}."
    unequal = len({(row["training_labels"], row["validation_labels"]) for row in rows}) > 1
    columns = [
        *method_columns(rows),
        Column("test", f"test {METRIC_NAMES[contest.metric]}", ".3f", descending=True),
        INTERVAL,
        Column("validation", "validation", ".3f", descending=True),
        Column("seeds", "seeds", "d", descending=True),
        Column("gain", "gain", "+.3f", descending=True),
        Column("p_holm", "p (Holm)", P_VALUE),
        *COSTS,
        *[Column(f"{name}_labels", f"{name} labels", ",d") for name in ("training", "validation") if unequal],
        TAUGHT,
        Column("tuning", "resolved recipe"),
    ]
    shown = [row | {"tuning": _tuning(row)} for row in rows]
    title = f"{contest.dataset}, {contest.protocol}"
    return Table("dataset", title, note, columns, shown, contest.release, contest.protocol, contest.dataset)
