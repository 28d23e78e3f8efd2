"""Decoding on all cores with bounded memory."""

import collections
import itertools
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


def in_threads(function: Callable[[Any], Result], items: Iterable[Any], each: int = 1) -> Iterator[Result]:
    """`map`, in order, on several threads, `each` items to a task. The decoders release the interpreter's lock."""
    workers = _workers()
    if workers == 1:
        yield from map(function, items)
        return
    pending: collections.deque[Future[list[Result]]] = collections.deque()
    pool = ThreadPoolExecutor(workers)
    try:
        remaining = iter(items)
        while chunk := list(itertools.islice(remaining, each)):
            pending.append(pool.submit(lambda chunk: list(map(function, chunk)), chunk))
            if len(pending) > 2 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
