"""Runs a kernel on as many threads as PyTorch is set to use."""

import os
import threading
from array import array
from typing import Any

import numba
import torch
from torch import Tensor

from .compiling import compiled
from .simd import ARGUMENTS, call_kernel

_OWNER = os.getpid()
_POOL = threading.Lock()
_THREADS = torch.get_num_threads()


@compiled(numba.njit, "void(intp, intp, intp)", parallel=True, nogil=True)
def _in_parallel(kernel: int, parts: int, given: int) -> None:
    for part in numba.prange(parts):
        call_kernel(kernel, part, parts, given)


if torch.get_num_threads() != _THREADS:  # starting Numba's pool resets the OpenMP setting they share
    torch.set_num_threads(_THREADS)


def launch(kernel: Any, jobs: int, room: int, *arguments: Tensor | int) -> Tensor:
    """Share `jobs` among the threads, and return their workspaces, [parts, room].

    The kernel's arguments are the workspaces' address and step, then these, with tensors as their addresses.
    Numba's pool ends the process if it is used after a fork or, in some builds, from two threads at once.
    In those cases the caller's thread does all the work.
    """
    threads = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
    pooled = threads > 1 and jobs > 1 and os.getpid() == _OWNER and _POOL.acquire(blocking=False)
    try:
        parts, room = min(threads, jobs) if pooled else 1, room + -room % 16  # each starts on a cache line
        work = torch.empty(parts, room, dtype=torch.float32, device="cpu")
        values = [each if isinstance(each, int) else each.data_ptr() >> 2 for each in (work, room, *arguments)]
        given = array("q", values + [0] * (ARGUMENTS - len(values)))
        if not pooled:
            kernel.ctypes(0, 1, given.buffer_info()[0])
        elif (usual := numba.get_num_threads()) == threads:
            _in_parallel(kernel.address, parts, given.buffer_info()[0])
        else:
            numba.set_num_threads(threads)
            _in_parallel(kernel.address, parts, given.buffer_info()[0])
            numba.set_num_threads(usual)
    finally:
        if pooled:
            _POOL.release()
    return work
