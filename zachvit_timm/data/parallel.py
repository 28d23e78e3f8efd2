"""Decoding on all cores with bounded memory."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")


def in_threads(function: Callable[[Any], Result], items: Iterable[Any]) -> Iterator[Result]:
    """`map`, in order, on PyTorch's number of threads. The decoders release the interpreter's lock."""
    workers = torch.get_num_threads()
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
