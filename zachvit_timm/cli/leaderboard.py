"""Make a leaderboard from finished runs: Markdown, CSV, JSON and one HTML page."""

from argparse import ArgumentParser


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", metavar="DIR", nargs="+", help="folders with runs or a records.jsonl below them")
    add("--out", metavar="DIR", help="where to write it (default: the first DIR)")
    add("--measure", action="store_true", help="first time each model on this machine's CPU, which must be idle")


def run(folders: list[str], measure: bool, out: str | None = None) -> None:
    from ..bench import leaderboard

    print(*leaderboard(folders, out or folders[0], measure), sep="\n")
