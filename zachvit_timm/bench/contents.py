"""What a leaderboard says, in its order, before it is written in any form."""

from collections.abc import Sequence

from .cards import Links
from .curvature import Curvature
from .failures import Failure
from .grouping import contests, grouped
from .ranking import ranking_table, rankings
from .records import Record
from .standings import contest_table, standings
from .tables import Column, Table
from .timings import Timings

_HEADINGS = {
    "ranking": "Across the data sets",
    "dataset": "By data set",
    "curvature": "Curved heads",
    "failures": "Failed runs",
}


def _failures_table(failures: Sequence[Failure]) -> Table:
    def all_but_the_seed(failure: Failure) -> tuple[str, ...]:
        settings = ", ".join(f"{name} {value}" for name, value in failure["settings"].items() if name != "seed")
        return failure["dataset"], failure["model"], settings, failure["cause"]

    rows = [
        dict(zip(("dataset", "model", "settings", "cause"), key, strict=True))
        | {"seeds": ", ".join(sorted((one["settings"].get("seed", "") for one in same), key=lambda s: (len(s), s)))}
        for key, same in sorted(grouped(failures, all_but_the_seed).items())
    ]
    columns = [Column("dataset", "data set"), *(Column(name, name) for name in ("model", "settings", "seeds", "cause"))]
    note = "They are in no mean. The whole messages, which may hold paths, are in their sweep's failed/ folder."
    return Table("failures", "Runs that did not finish", note, columns, rows)


class Contents:
    def __init__(self, records: Sequence[Record], timings: Timings, failures: Sequence[Failure], links: Links) -> None:
        held = {contest: standings(contest, timings, links) for contest in contests(records)}
        self.runs, self.failed, self.machine = len(records), len(failures), timings.machine
        self.rows = [row for rows in held.values() for row in rows]
        self.rankings, self.curvature = rankings(self.rows), Curvature(list(held))
        tables = [*map(ranking_table, self.rankings), *map(contest_table, held, held.values())]
        tables += self.curvature.tables()
        self.releases = list(dict.fromkeys(contest.release for contest in held))
        tables += [_failures_table(failures)] * bool(failures)
        tables.sort(key=lambda table: self.releases.index(table.release) if table.release else 0)
        self.parts: dict[str, list[Table]] = grouped(tables, self._heading)

    def _heading(self, table: Table) -> str:
        return _HEADINGS[table.kind] + f": release {table.release}" * (table.release in self.releases[1:])

    def opening(self) -> list[str]:
        count = f"{self.runs:,} run{'s' * (self.runs != 1)}" + f", and {self.failed:,} that failed" * bool(self.failed)
        older = ", unless a heading names another" * (len(self.releases) > 1)
        release = f" Tables are of release {self.releases[0]}{older}." if self.releases else ""
        times = f" Times are on a CPU: {self.machine}." if self.machine else ""
        facts = f"{count}.{release}{times} Research software, not a medical device."
        return [facts, *filter(None, [self.curvature.answer()])]

    def methods(self) -> list[str]:
        times = (
            f"Latency (batch 1, float32) and training time come from one measurement on {self.machine}, wherever the "
            "runs were made. Training time is that of a run's steps in all its folds, without validation or a teacher."
            if self.machine
            else "No latency or training time has been measured: zachvit leaderboard --measure adds them."
        )
        return [
            "A row is the mean over seeds of its setting with the best mean validation score. Its interval is over "
            "seeds, which draw the shots and the weights: it leaves out the uncertainty of a small test set. "
            "One seed gives none. p is that of a paired t-test, adjusted within each table.",
            times,
        ]
