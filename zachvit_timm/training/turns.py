"""Several runs in one process, so that their kernels share a GPU. Those of separate processes never overlap.

Each run has a thread, a stream and random generators of its own. Only one thread works at a time, and it gives way
only while it waits for its stream. So nothing else needs to be safe for threads, and a run gives what it gives alone.
"""

import contextlib
import contextvars
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass

import torch

from ..devices import working_on


@dataclass(frozen=True)
class _Turns:
    device: torch.device
    lock: threading.Lock
    stopped: threading.Event


_shared = contextvars.ContextVar[_Turns | None]("turns", default=None)


@contextlib.contextmanager
def _keeping_generators(device: torch.device) -> Iterator[None]:
    """A graph reads the very state object that was current when it was captured, so that is what must come back."""
    host = torch.get_rng_state()
    generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else None
    own = generator.graphsafe_get_state() if generator else None
    try:
        yield
    finally:
        torch.set_rng_state(host)
        if generator and own:
            generator.graphsafe_set_state(own)


def give_way() -> None:
    """Call this before reading a result from the device. Other runs go on until it is there."""
    if not (turns := _shared.get()):
        return
    done = torch.cuda.Event(blocking=True) if turns.device.type == "cuda" else None
    if done:
        done.record()
    with _keeping_generators(turns.device):
        turns.lock.release()
        try:
            done.synchronize() if done else turns.stopped.wait(1e-4)
        finally:
            turns.lock.acquire()
    if turns.stopped.is_set():
        raise KeyboardInterrupt


def _take_part(turns: _Turns, work: Callable[[], None]) -> None:
    _shared.set(turns)
    with turns.lock, contextlib.ExitStack() as stack:
        if turns.device.type == "cuda":
            stack.enter_context(torch.cuda.device(turns.device))
            stack.enter_context(torch.cuda.stream(torch.cuda.Stream()))
            generator = torch.cuda.default_generators[turns.device.index]
            generator.graphsafe_set_state(generator.clone_state())
        work()


def in_turns(work: Callable[[], None], count: int, device: torch.device) -> None:
    """Make `count` calls of `work` side by side. If one raises, the others stop at their next turn."""
    if count == 1:
        return work()
    turns = _Turns(device, threading.Lock(), threading.Event())
    if device.type == "cuda":
        torch.cuda.init()
    with working_on(device), _keeping_generators(device), ThreadPoolExecutor(count) as pool:
        calls = [pool.submit(contextvars.copy_context().run, _take_part, turns, work) for _ in range(count)]
        try:
            for call in wait(calls, return_when=FIRST_EXCEPTION).done:
                call.result()
        finally:
            turns.stopped.set()
