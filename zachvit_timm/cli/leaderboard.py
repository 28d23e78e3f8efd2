"""Make a leaderboard from finished runs: Markdown, CSV and one HTML page."""

from argparse import ArgumentParser


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folders", metavar="DIR", nargs="+", help="folders with runs or a records.jsonl below them")
    parser.add_argument("--out", metavar="DIR", help="where to write it (default: the first DIR)")


def run(folders: list[str], out: str | None = None) -> None:
    from ..bench import leaderboard

    print(*leaderboard(folders, out or folders[0]), sep="\n")
