"""The exceptions for anything a user can fix."""

import contextlib
from collections.abc import Iterator


class InputError(ValueError):
    """Bad input or settings. The message names the file and the cause; the command prints it as it is."""


class MissingExtra(ModuleNotFoundError):
    """A library to install. No input is at fault, so it ends the job and is not reported for each file."""


@contextlib.contextmanager
def blame(name: object, problem: str) -> Iterator[None]:
    """Report whatever a library raises on a user's file as `name: problem (cause)`."""
    try:
        yield
    except (InputError, MissingExtra, MemoryError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"{name}: {problem} ({cause.rstrip('.:')}).") from error
