"""Do curved heads beat the linear one? The hZACH-ViT paper's question, in its metrics."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..models.traits import traits_of
from ..scoring.significance import holm
from .grouping import SCRATCH, Contest, Method, Setting, grouped
from .records import by_content
from .stats import Paired, differences, mean_of_means, paired, sign_test
from .tables import P_VALUE, Column, Row, Table, p_text

Head = tuple[str, float]  # geometry and curvature
FIXED = 0.1
_METRICS = "macro-F1 (balanced accuracy for two classes)"


@dataclass(frozen=True, eq=False)
class _Grid:
    """The heads of one data set that differ from its linear head in nothing else, and share the most seeds with it."""

    contest: Contest
    method: Method
    linear: Setting
    heads: dict[Head, Setting]

    def scores(self, head: Head, split: str) -> tuple[dict[int, float], dict[int, float]]:
        metric = "balanced_accuracy" if self.contest.binary else "macro_f1"
        return self.heads[head].scores(split, metric), self.linear.scores(split, metric)

    def versus(self, head: Head, split: str) -> Paired:
        return paired(*self.scores(head, split)) or Paired(0, 0.0, None, None)


def _pick(heads: Sequence[Head], among: Sequence[_Grid], split: str) -> Head:
    return max(heads, key=lambda head: sum(grid.versus(head, split).gain for grid in among))


def _surroundings(method: Method, setting: Setting) -> object:
    """All but the head."""
    own = "model", "model_content", "curvature", "seed"
    settings = {name: value for name, value in by_content(setting.first).items() if name not in own}
    recipe = setting.first["recipe"]
    return method.start, method.precision, settings, recipe | {"epochs": recipe["scale_epochs"] or recipe["epochs"]}


def _grids(contest: Contest) -> Iterator[_Grid]:
    tried = [(entry.method, setting) for entry in contest.entries for setting in entry.settings]
    for method, linear in tried:
        backbone, dot, tag = method.model.partition(".")
        heads = {
            (geometry, setting.first["settings"]["curvature"] or FIXED): setting
            for other, setting in tried
            if (geometry := traits_of(other.model.partition(".")[0]).geometry)
            if other.model == f"h{backbone}_{geometry}{dot}{tag}"
            if _surroundings(other, setting) == _surroundings(method, linear)
        }
        shared = {head: len(setting.runs.keys() & linear.runs.keys()) for head, setting in sorted(heads.items())}
        if most := max(shared.values(), default=0):
            yield _Grid(contest, method, linear, {head: heads[head] for head in shared if shared[head] == most})


def _choices(grids: list[_Grid], split: str) -> Iterator[tuple[str, list[Head]]]:
    yield "any head for each data set", [_pick(list(grid.heads), [grid], split) for grid in grids]
    fixed = [[head for head in grid.heads if head[1] == FIXED] for grid in grids]
    if all(fixed):
        yield f"c = {FIXED}, any geometry", [_pick(own, [grid], split) for own, grid in zip(fixed, grids, strict=True)]
    if everywhere := [head for head in grids[0].heads if all(head in grid.heads for grid in grids)]:
        yield "one head for all data sets", [_pick(everywhere, grids, split)] * len(grids)


def _gains(grids: list[_Grid], heads: Sequence[Head]) -> Row:
    results = [grid.versus(head, "test") for grid, head in zip(grids, heads, strict=True)]
    gains, row = [result.gain for result in results], {}
    for at, (head, p) in enumerate(zip(heads, holm([result.p for result in results]), strict=True)):
        notes = [f"{head[0]} {head[1]:g}"] * (len(set(heads)) > 1) + ([] if p is None else [f"p {p_text(p)}"])
        row[str(at)] = f"{gains[at]:+.3f}" + f" ({'; '.join(notes)})" * bool(notes)
    return row | {"gain": statistics.fmean(gains), "sign_p": sign_test(gains) if len(gains) > 1 else None}


def _tables(name: str, grids: list[_Grid]) -> Iterator[Table]:
    contest, mean = grids[0].contest, Column("gain", "mean gain", "+.3f", descending=True)
    rows = [
        {"split": label, "choice": choice + f" ({heads[0][0]} {heads[0][1]:g})" * (len(set(heads)) == 1)}
        | _gains(grids, heads)
        for split, label in (("validation", "validation"), ("test", "test (an upper bound)"))
        for choice, heads in _choices(grids, split)
    ]
    columns = [Column("split", "chosen on"), Column("choice", "choice"), mean, Column("sign_p", "sign test p", P_VALUE)]
    columns += [Column(str(at), grid.contest.dataset, descending=True) for at, grid in enumerate(grids)]
    note = (
        f"Test gain over the linear head in {_METRICS}; p is Holm-adjusted over the data sets. "
        "The paper chooses on test, which overstates the gain and voids the p-values."
    )
    yield Table("curvature", f"Chosen heads: {name}", note, columns, rows, contest.release, contest.protocol)

    rows = [
        {"geometry": head[0], "curvature": head[1]}
        | {str(at): grid.versus(head, "test").gain for at, grid in enumerate(grids) if head in grid.heads}
        for head in sorted({head for grid in grids for head in grid.heads})
    ]
    columns = [Column("geometry", "geometry"), Column("curvature", "curvature", "g")]
    columns += [Column(str(at), grid.contest.dataset, "+.3f", descending=True) for at, grid in enumerate(grids)]
    note = f"Test gain over the linear head in {_METRICS}."
    yield Table("curvature", f"Every head: {name}", note, columns, rows, contest.release, contest.protocol)


def _finding(grids: list[_Grid]) -> Row:
    gains = [differences(*grid.scores(_pick(list(grid.heads), [grid], "validation"), "test")) for grid in grids]
    gain, interval = mean_of_means(gains)
    return {
        "model": grids[0].method.model,
        "start": grids[0].method.start,
        "release": grids[0].contest.release,
        "datasets": sorted({grid.contest.dataset for grid in grids}),
        "comparisons": len(grids),
        "gain": gain,
        "interval": interval,
    }


def _case(finding: Row) -> str:
    start = finding["start"] if finding["start"] == SCRATCH else f"({finding['start']})"
    return f"{finding['model']} {start}".replace("(general weights)", "on general weights")


class Curvature:
    """`contests` come with the newest release first."""

    def __init__(self, contests: Sequence[Contest]) -> None:
        self._grids = [grid for contest in contests for grid in _grids(contest)]
        self._newest = contests[0].release if contests else None
        cases = grouped(self._grids, lambda grid: (grid.method.model, grid.method.start)).values()
        # For each model and start, from the newest release that has it: the head that validation picks.
        self.findings = [_finding([g for g in same if g.contest.release == same[0].contest.release]) for same in cases]

    def answer(self) -> str | None:
        """In one line. A head helps where the interval of its gain lies above zero."""
        if not self.findings:
            return None
        judged = [finding for finding in self.findings if finding["interval"]]
        helped = [_case(finding) for finding in judged if finding["interval"][0] > 0]
        verdict = "Yes" if len(helped) == len(self.findings) else f"Only for {' and '.join(helped)}"
        figures = []
        for finding in self.findings:
            ends, count = finding["interval"], len(finding["datasets"])
            facts = [f"95%: {ends[0]:+.3f} to {ends[1]:+.3f}" if ends else "no interval"]
            facts.append(f"{count} set{'s' * (count > 1)}")
            facts += [f"release {finding['release']}"] * (finding["release"] != self._newest)
            figures.append(f"{finding['gain']:+.3f} for {_case(finding)} ({'; '.join(facts)})")
        return (
            f"Does curvature help? {verdict if helped else 'Not measurably' if judged else 'Too few seeds to tell'}: "
            f"the head chosen on validation changes test {_METRICS} by {', '.join(figures)}."
        )

    def tables(self) -> Iterator[Table]:
        def key(grid: _Grid) -> tuple[object, ...]:
            asked = {name: grid.linear.first["settings"][name] for name in ("lr", "epochs", "image_size")}
            changes = [f"{name} {value}" for name, value in asked.items() if value] + [grid.linear.label]
            return grid.contest.release, ", ".join(filter(None, [str(grid.method), grid.contest.protocol, *changes]))

        for (_, name), grids in grouped(self._grids, key).items():
            yield from _tables(name, grids)
