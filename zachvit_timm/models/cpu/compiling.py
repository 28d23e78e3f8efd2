"""What the kernels share. They work on flat float32 arrays.

A threaded kernel does share `part` of `parts`. Numba cannot cache a function that takes another as an argument,
so each also has its own form that loops over the parts. Its cache watches only the file that defines a kernel:
after editing a helper, delete this folder's `__pycache__`.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache

Array = np.ndarray


class _Cache(FunctionCache):
    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs the next process a compilation, not this one its run
            super().save_overload(sig, data)


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def compile_lazily(function: Callable[..., Any]) -> Any:
        kernel = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with contextlib.suppress(RuntimeError):  # no writable cache folder: compile in each process
            kernel._cache = _Cache(function)
        return kernel

    return compile_lazily


helper = numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


@helper
def padded(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


@helper
def scratch(size: int) -> Array:
    """Zeros that start on a cache line."""
    block = np.zeros(size + 16, np.float32)
    return block[(-np.intp(block.ctypes.data) // 4) % 16 :]
