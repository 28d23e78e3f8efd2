"""How the kernels are compiled and cached. That happens as their modules are imported."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba

from .loading import folder

_NO_WRAPPERS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inner, inline = numba.njit(**_NO_WRAPPERS), numba.njit(forceinline=True, **_NO_WRAPPERS)


def compiled(decorator: Any, signature: str, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """One of Numba's decorators, with the cache in the folder that `loading` watches."""

    def compile_now(function: Callable[..., Any]) -> Any:
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder() or "")
        try:
            with contextlib.suppress(OSError, RuntimeError):  # a full disk, or no folder to write in
                return decorator(signature, cache=True, error_model="numpy", **options)(function)
        finally:
            numba.config.CACHE_DIR = usual
        return decorator(signature, error_model="numpy", **options)(function)

    return compile_now


# `kernel(part, parts, given)` does one share of a job. `simd.arguments(given)` are whole numbers and addresses.
kernel = compiled(numba.cfunc, "void(intp, intp, intp)")
