"""Do curved heads beat the linear one? The hZACH-ViT paper's question, under each way of choosing a head."""

import collections
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..scoring.significance import holm
from .records import Contest, Setting
from .stats import Paired, paired, sign_test
from .tables import METRIC_NAMES, Table, shown

Head = tuple[str, float]  # geometry and curvature
FIXED = 0.1


@dataclass(frozen=True, eq=False)
class _Grid:
    """The heads of one data set that have every seed of its linear head, and no other changed setting."""

    contest: Contest
    linear: Setting
    heads: dict[Head, Setting]

    @property
    def metric(self) -> str:
        return "balanced_accuracy" if self.contest.binary else "macro_f1"  # the paper's

    def versus(self, head: Head, split: str) -> Paired:
        result = paired(self.heads[head].scores(split, self.metric), self.linear.scores(split, self.metric))
        assert result
        return result


def _grids(contests: Sequence[Contest]) -> dict[str, list[_Grid]]:
    def rest(setting: Setting) -> object:
        return setting.first["settings"] | {"model": None, "curvature": None, "seed": None}

    found = collections.defaultdict(list)
    for contest in contests:
        tried = [(entry, setting) for entry in contest.entries for setting in entry.settings]
        for entry, linear in tried:
            heads = {
                (other.model.rpartition("_")[2], setting.first["settings"]["curvature"] or FIXED): setting
                for other, setting in tried
                if other.model.rpartition("_")[0] == f"h{entry.model}" and rest(setting) == rest(linear)
                if setting.runs.keys() >= linear.runs.keys()
            }
            if heads:
                name = ", ".join(
                    filter(
                        None, (entry.model * (entry.model != "zachvit"), contest.protocol, entry.recipe, linear.label)
                    )
                )
                found[name].append(_Grid(contest, linear, dict(sorted(heads.items()))))
    return found


def _heat_map(name: str, grid: _Grid) -> Table:
    geometries, curvatures = (sorted(set(axis)) for axis in zip(*grid.heads, strict=True))
    gains = {head: grid.versus(head, "test").gain for head in grid.heads}
    rows = [[geometry, *(shown(gains.get((geometry, c)), "+.3f") for c in curvatures)] for geometry in geometries]
    linear = grid.linear.mean("test", grid.metric)
    note = f"Mean test {METRIC_NAMES[grid.metric]} minus the linear head's, which is {linear:.3f}."
    header = ["geometry", *(f"c = {c:g}" for c in curvatures)]
    return Table(
        f"Geometry and curvature: {grid.contest.dataset}, {name}", note, header, rows, grid.contest.dataset, heat=True
    )


def _choices(grids: list[_Grid], split: str) -> Iterator[tuple[str, list[Head]]]:
    def pick(heads: list[Head], among: list[_Grid]) -> Head:
        return max(heads, key=lambda head: sum(grid.versus(head, split).gain for grid in among))

    yield "any head for each data set", [pick(list(grid.heads), [grid]) for grid in grids]
    fixed = [[head for head in grid.heads if head[1] == FIXED] for grid in grids]
    if all(fixed):
        yield f"c = {FIXED}, any geometry", [pick(heads, [grid]) for heads, grid in zip(fixed, grids, strict=True)]
    if everywhere := [head for head in grids[0].heads if all(head in grid.heads for grid in grids)]:
        yield "one head for all data sets", [pick(everywhere, grids)] * len(grids)


def _protocols(name: str, grids: list[_Grid]) -> Table:
    rows = []
    for split, label in (("validation", "validation"), ("test", "test (an upper bound)")):
        for protocol, heads in _choices(grids, split):
            results = [grid.versus(head, "test") for grid, head in zip(grids, heads, strict=True)]
            cells = [
                f"{result.gain:+.3f} ({geometry} {c:g}" + (f"; d_z {result.effect:+.2f}, p {p:.2f})" if p else ")")
                for (geometry, c), result, p in zip(heads, results, holm([result.p for result in results]), strict=True)
            ]
            gains = [result.gain for result in results]
            rows.append([label, protocol, f"{statistics.fmean(gains):+.3f}", f"{sign_test(gains):.3f}", *cells])
    header = ["chosen on", "choice", "mean gain", "sign test p", *(grid.contest.dataset for grid in grids)]
    note = (
        "Test gain over the linear head in macro-F1, or balanced accuracy for two classes; p is Holm-adjusted over "
        "the data sets. The paper chooses on test, which overstates the gain and voids the p-values."
    )
    return Table(f"Curved heads against the linear head: {name}", note, header, rows)


def curvature_tables(contests: Sequence[Contest]) -> Iterator[Table]:
    for name, grids in _grids(contests).items():
        yield _protocols(name, grids)
        yield from (_heat_map(name, grid) for grid in grids)
