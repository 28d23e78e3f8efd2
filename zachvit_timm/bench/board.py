"""`leaderboard`: run records to Markdown, CSV and one self-contained page."""

import json
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path

import jinja2

from .. import markup
from ..storage import save_csv, write_text
from .charts import charts
from .curvature import curvature_tables
from .records import RECORDS, Record, contests, read_records
from .tables import contest_table, rank_tables, standings

FILES = "LEADERBOARD.md", "leaderboard.csv", "leaderboard.html"


def _introduction(records: Sequence[Record]) -> list[str]:
    return [
        f"{len(records)} runs. Each row is the mean over seeds of the setting with the best mean validation score. "
        "SD is the spread over seeds, not the uncertainty that comes from a small test set. "
        "d_z and p are of a paired t-test, adjusted within each table.",
        "Training time and latency (batch 1) are medians over a row's runs on the machine that did most of them. "
        "This is research software, not a medical device.",
    ]


def leaderboard(folders: Iterable[str | Path], out: str | Path) -> list[Path]:
    """Write the three forms of the leaderboard into `out`, with records.jsonl, from which they can be made again.

    Runs that are already in that file stay: it may be their only copy.
    """
    out = Path(out)
    return write_leaderboard(read_records([*([out] if (out / RECORDS).exists() else []), *folders]), out)


def write_leaderboard(records: Sequence[Record], out: Path) -> list[Path]:
    held = {contest: standings(contest) for contest in contests(records)}
    tables = [contest_table(contest, rows, charts(rows)) for contest, rows in held.items()]
    tables += [*curvature_tables(list(held)), *rank_tables(list(held))]
    paths = markdown, sheet, page = [out / name for name in FILES]
    blocks = ["# Leaderboard", *map(markup.escape, introduction := _introduction(records))]
    for table in tables:
        blocks += [
            f"## {markup.escape(table.title)}",
            markup.escape(table.note),
            markup.table(table.header, table.rows),
        ]
    source = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, keep_trailing_newline=True)
    datasets = dict.fromkeys(contest.dataset for contest in held)
    rows = [{key: value for key, value in row.items() if key != "roc"} for rows in held.values() for row in rows]
    cells = [[round(value, 5) if isinstance(value, float) else value for value in row.values()] for row in rows]

    out.mkdir(parents=True, exist_ok=True)
    write_text(out / RECORDS, "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records))
    write_text(markdown, "\n\n".join(filter(None, blocks)) + "\n")
    save_csv(sheet, [list(rows[0]), *cells])
    write_text(page, template.render(introduction=introduction, datasets=datasets, tables=tables))
    return paths
