"""Runs a kernel on as many threads as PyTorch is set to use."""

import os
import threading
from typing import Any

import numba
import torch

_OWNER = os.getpid()
_POOL = threading.Lock()


def launch(kernel: tuple[Any, Any], *arguments: Any) -> None:
    """Run a kernel, which is given in its plain and its threaded form.

    Numba's pool ends the process if it is used after a fork or, in some builds, from two threads at once.
    In those cases the caller's thread does all the work.
    """
    (plain, threaded), wanted = kernel, torch.get_num_threads()
    parts = min(wanted, numba.config.NUMBA_NUM_THREADS)
    if parts == 1 or os.getpid() != _OWNER or not _POOL.acquire(blocking=False):
        plain(0, 1, *arguments)
        return
    try:
        previous = numba.get_num_threads()
        numba.set_num_threads(parts)
        threaded(parts, *arguments)
        numba.set_num_threads(previous)
        if torch.get_num_threads() != wanted:  # starting Numba's pool resets the OpenMP setting they share
            torch.set_num_threads(wanted)
    finally:
        _POOL.release()
