"""A leaderboard as Markdown, CSV and JSON."""

import io
import json
from typing import Any

from .. import markup
from ..storage import write_csv
from .contents import Contents
from .records import rounded
from .tables import Table

FORMAT_VERSION = 1
_CSV = (
    *("dataset", "protocol", "release", "model", "start", "recipe", "precision", "resolved", "setting"),
    *("settings_tried", "metric", "test", "low", "high", "sd", "validation", "seeds", "training_labels"),
    *("validation_labels", "taught", "parameters", "train_seconds", "latency_ms", "timed_on", "reference", "gain"),
    *("effect", "p", "p_holm", "card", "command"),
)


def _markdown_table(table: Table) -> str:
    columns = table.columns
    cells = ([column.text(row) for column in columns] for row in table.rows)
    lines = markup.table([column.title for column in columns], cells).split("\n")
    cards = [f"[card]({row['card']})" if row.get("card") else "" for row in table.rows]
    if any(cards):
        lines = [f"{line} {cell} |" for line, cell in zip(lines, ["card", "---", *cards], strict=True)]
    return "\n".join(lines)


def as_markdown(contents: Contents) -> str:
    more = "leaderboard.html adds charts and each row's recipe and command. leaderboard.csv has the commands too."
    blocks = ["# Leaderboard", *map(markup.escape, contents.opening())]
    for heading, tables in contents.parts.items():
        blocks.append(f"## {markup.escape(heading)}")
        for table in tables:
            blocks += [f"### {markup.escape(table.title)}", markup.escape(table.note), _markdown_table(table)]
    return "\n\n".join([*blocks, "## Methods", *map(markup.escape, contents.methods()), more]) + "\n"


def as_csv(contents: Contents) -> str:
    """Its columns are fixed, for the scripts that read it."""
    rows: list[Any] = [_CSV]
    for row in contents.rows:
        low, high = row["interval"] or (None, None)
        row = row | {"low": low, "high": high, "timed_on": row["latency_ms"] and contents.machine}
        rows.append([rounded(row[name]) for name in _CSV])
    write_csv(text := io.StringIO(newline=""), rows)
    return text.getvalue()


def as_json(contents: Contents) -> str:
    """The figures that span data sets. Those of each set are in the CSV."""
    rankings = [
        vars(ranking) | {"rows": [{key: row[key] for key in row if key != "parts"} for row in ranking.rows]}
        for ranking in contents.rankings
    ]
    summary = {
        "format_version": FORMAT_VERSION,
        "runs": contents.runs,
        "failed": contents.failed,
        "timed_on": contents.machine,
        "curvature": {"answer": contents.curvature.answer(), "findings": contents.curvature.findings},
        "rankings": rankings,
    }
    return json.dumps(rounded(summary), indent=1) + "\n"
