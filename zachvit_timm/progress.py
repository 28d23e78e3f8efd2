"""Progress bars on stderr. They are off unless the caller asks for them."""

import contextlib
import contextvars
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from tqdm import tqdm

_SHOWN = contextvars.ContextVar("zachvit_progress", default=False)


@contextlib.contextmanager
def shown(enabled: bool = True) -> Iterator[None]:
    """Show progress bars inside this block."""
    token = _SHOWN.set(enabled)
    try:
        yield
    finally:
        _SHOWN.reset(token)


def track(items: Iterable[Any] | None, what: str, delay: float = 2, **options: Any) -> Any:
    """A tqdm bar that appears after `delay` seconds. In a log file it is redrawn only now and then."""
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(items, what, disable=not _SHOWN.get(), delay=delay, mininterval=interval, **options)
