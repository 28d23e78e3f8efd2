"""When the kernels are loaded or compiled: only once the work pays for it. Until then the plain path runs."""

import contextlib
import contextvars
import functools
import hashlib
import importlib.util
import logging
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ...errors import InputError
from ...storage import cache_folder
from . import machine

LOAD_SECONDS = 1.0
COMPILE_SECONDS = 8.0
_READY = "ready"


@dataclass
class _Work:
    repeats: int = 1
    lost: float = 0.0  # seconds that the kernels would have saved


_so_far = _Work()
_step: contextvars.ContextVar[_Work | None] = contextvars.ContextVar("zachvit_step", default=None)
_loaded: Any = None


@contextlib.contextmanager
def repeated(times: int) -> Iterator[None]:
    """Says that the work in this block is about to be done so many times, which may pay for compiling now."""
    token = _step.set(_Work(times))
    try:
        yield
    finally:
        _step.reset(token)


@functools.cache
def _setting() -> str:
    setting = os.environ.get("ZACHVIT_KERNELS") or "auto"
    if setting not in ("auto", "always", "never"):
        raise InputError(f"ZACHVIT_KERNELS must be auto, always or never, not {setting!r}.")
    return setting


@functools.cache
def folder() -> Path | None:
    """For the compiled kernels. Its name changes with their sources, Python, Numba and the processor's vectors."""
    numba = importlib.util.find_spec("numba")
    try:
        facts = __file__, sys.version, machine.LANES, machine.BFLOAT16, machine.SLOW_BLAS
        installed = numba and numba.origin and os.stat(numba.origin).st_mtime
        sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
        name = hashlib.sha256(repr((facts, installed)).encode() + sources).hexdigest()[:16]
        return Path(os.environ.get("NUMBA_CACHE_DIR") or cache_folder()) / f"kernels-{name}"
    except (OSError, RuntimeError):  # no home folder, or none to write in
        return None


@functools.cache
def _compiled_before() -> bool:
    kept = folder()
    return kept is not None and os.path.exists(kept / _READY)


def _pays(training: bool) -> bool:
    if _compiled_before():  # training takes them from its first step, so that a seed always gives the same bits
        return training or _so_far.lost > LOAD_SECONDS
    if step := _step.get():
        return step.lost * step.repeats > COMPILE_SECONDS
    return _so_far.lost > 2 * COMPILE_SECONDS  # work of unknown length is taken to last as long again


@functools.cache
def _load() -> Any:
    try:
        importlib.import_module("numba")
    except ImportError:
        return None
    if not _compiled_before():
        logging.getLogger(__name__).info("Compiling the CPU kernels, once.")
    functions = importlib.import_module(".functions", __package__)
    if not _compiled_before() and (kept := folder()):
        with contextlib.suppress(OSError):
            (kept / _READY).touch()
    return functions


def kernels(saving: float, training: bool) -> Any:
    """The module `functions`, or None for now. `saving` is the seconds of one core that it would save this call."""
    global _loaded
    if _loaded is None and _setting() != "never":
        for work in filter(None, (_so_far, _step.get())):
            work.lost += saving / torch.get_num_threads()
        if _setting() == "always" or _pays(training):
            _loaded = _load()
    return _loaded
