"""Publish a run's weights, config, card and plots on the Hugging Face Hub."""

from argparse import ArgumentParser
from typing import Any


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder")
    add("repo_id", metavar="REPO_ID", help="NAMESPACE/NAME")
    add("--public", action="store_true", help="make a new repository public, or allow an existing public one")
    add("--dry-run", action="store_true", help="print the card and the list of files; send nothing")
    add("--data-name", metavar="TEXT", help="what the card calls the training data")
    add("--data-credit", metavar="TEXT", help="who made that data")
    add("--licence", "--license", metavar="ID", help="of your data, such as cc-by-4.0; the starting weights add theirs")


def run(**options: Any) -> None:
    from ..hub import push

    published = push(**options)
    if published.url is None:
        print(published.files["README.md"].decode())
    print("Published:" if published.url else "Would publish:", ", ".join(sorted(published.files)))
    if published.url:
        print(published.url)
