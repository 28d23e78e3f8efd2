"""A training step as a CUDA graph. A small model waits for its hundreds of launches, and a replay is one."""

import collections
import contextlib
import functools
import logging
import os
import warnings
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

_WARM_UP = 2  # plain steps of each shape: the first fills caches, and the second is watched
_latest: dict[torch.cuda.Stream, torch.cuda.CUDAGraph] = {}  # keeps its stream's memory pool for the next graph


def graphs_wanted(device: torch.device) -> bool:
    """Only on request, as capture has not yet been run on a card."""
    return device.type == "cuda" and os.environ.get("ZACHVIT_CUDA_GRAPHS") == "1"


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@contextlib.contextmanager
def capturable_stream(device: torch.device) -> Iterator[None]:
    """The default stream cannot be captured."""
    if not graphs_wanted(device) or (current := torch.cuda.current_stream(device)) != torch.cuda.default_stream(device):
        yield
        return
    (side := _side_stream(device)).wait_stream(current)
    try:
        with torch.cuda.stream(side):
            yield
    finally:
        current.wait_stream(side)


def _waits_for_the_device(call: Callable[[], None]) -> bool:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            call()
        finally:
            torch.cuda.set_sync_debug_mode(before)
    return any("called a synchronizing" in str(warning.message) for warning in caught)


class Replayed:
    """Calls `step`, which takes tensors and works by its side effects, through one graph for each shape of batch.

    A step that reads values back to the host cannot be captured, and goes on being called as it is.
    """

    def __init__(self) -> None:
        self._calls = collections.Counter[tuple[torch.Size, ...]]()
        self._graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}
        self._capturable = True

    def __call__(self, step: Callable[..., None], batch: Sequence[Tensor]) -> None:
        shapes = tuple(part.shape for part in batch)
        self._calls[shapes] += 1
        if self._calls[shapes] < _WARM_UP or not self._capturable:
            step(*batch)
        elif self._calls[shapes] > _WARM_UP:
            if shapes not in self._graphs:
                self._graphs[shapes] = _captured(step, batch)
            graph, inputs = self._graphs[shapes]
            for place, part in zip(inputs, batch, strict=True):
                place.copy_(part)
            graph.replay()
        elif _waits_for_the_device(lambda: step(*batch)):
            self._capturable = False
            logging.getLogger(__name__).info("This model waits for the GPU within a step, so it gets no CUDA graph.")


def _captured(step: Callable[..., None], batch: Sequence[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor]]:
    """Not through `torch.cuda.graph`, which would first wait for every other run on the card."""
    graph, inputs, stream = torch.cuda.CUDAGraph(), [part.clone() for part in batch], torch.cuda.current_stream()
    graph.capture_begin(_latest[stream].pool() if stream in _latest else None, capture_error_mode="thread_local")
    try:
        step(*inputs)
    finally:
        graph.capture_end()
    _latest[stream] = graph
    return graph, inputs
