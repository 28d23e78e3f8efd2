"""Decoding on all cores with bounded memory."""

import collections
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


def _workers() -> int:
    """PyTorch's number of threads; or every core, since `prepare` has no other reason to load it."""
    if torch := sys.modules.get("torch"):
        return torch.get_num_threads()
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(function: Callable[[Any], Result], items: Iterable[Any]) -> Iterator[Result]:
    """`map`, in order, on several threads. The decoders release the interpreter's lock."""
    workers = _workers()
    if workers == 1:
        yield from map(function, items)
        return
    pending: collections.deque[Future[Result]] = collections.deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
