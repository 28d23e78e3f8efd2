"""The entry point, and the one place where errors become messages."""

import argparse
import atexit
import contextlib
import ctypes
import gc
import io
import logging
import os
import platform
import sys
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

import wrapt

from .. import __version__
from ..errors import InputError, MissingExtra
from ..plugins import import_modules
from . import (
    bench,
    compare,
    demo,
    evaluate,
    explain,
    export,
    leaderboard,
    predict,
    prepare,
    pretrain,
    push,
    speed,
    train,
)

COMMANDS = demo, train, pretrain, evaluate, compare, predict, prepare, explain, export, push, bench, leaderboard, speed


class _Output:
    """Standard output, whose errors say where they come from."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    @contextlib.contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            error.filename = "standard output"
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())  # or Python would try again on exit
            raise

    def write(self, text: str) -> int:
        with self._named():
            return self.stream.write(text)

    def flush(self) -> None:
        with self._named():
            self.stream.flush()


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, so that every training step would fault its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for setting, size in ((trim_threshold, 1 << 30), (mmap_threshold, 256 << 20)):
            ctypes.CDLL(None).mallopt(setting, size)


def _spare_the_collector() -> None:
    """Imports leave many objects and no garbage. Searching them, as they grow and on exit, takes a second or more."""
    usual = gc.get_threshold()

    def imported(_: Any) -> None:
        gc.freeze()
        gc.set_threshold(*usual)

    gc.set_threshold(*usual[:2], 1000)
    wrapt.register_post_import_hook(imported, "timm")
    atexit.register(gc.freeze)


def _parser() -> argparse.ArgumentParser:
    about = "Small vision models for medical images. Research software, not a medical device."
    parser = argparse.ArgumentParser("zachvit", description=about)
    parser.add_argument("--version", action="version", version=f"zachvit {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in COMMANDS:
        command = commands.add_parser(
            module.__name__.rpartition(".")[2], help=module.__doc__, description=module.__doc__
        )
        module.add_arguments(command)
        if module in (demo, train, pretrain, evaluate, predict, explain, bench, speed):
            command.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: a CUDA card if one works)")
        about = "first import this module, which registers timm models of your own; may repeat"
        command.add_argument("--import", action="append", default=[], dest="modules", metavar="MODULE", help=about)
        command.add_argument("--quiet", action="store_true", help="no progress bars or notes")
        command.set_defaults(command=module.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    run, quiet = options.pop("command"), options.pop("quiet") or os.environ.get("RANK", "0") != "0"
    if isinstance(sys.stdout, io.TextIOWrapper):  # a redirected CSV is UTF-8 whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    _keep_freed_memory()
    if arguments is None:  # the process is ours
        _spare_the_collector()
    logger, notes = logging.getLogger("zachvit_timm"), logging.StreamHandler()
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    logger.addHandler(notes)
    try:
        from ..progress import shown

        with shown(not quiet), contextlib.redirect_stdout(_Output(sys.stdout)):
            import_modules(options.pop("modules"))
            status = run(**{name: value for name, value in options.items() if value is not None})
            sys.stdout.flush()
        return status or 0
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return 141
    except (InputError, MissingExtra, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        print("zachvit:", f"{error.filename}: {error.strerror}." if named else error, file=sys.stderr)  # type: ignore[union-attr]
        return 1
    except KeyboardInterrupt:
        print("zachvit: interrupted.", file=sys.stderr)
        return 130
    finally:
        logger.removeHandler(notes)
