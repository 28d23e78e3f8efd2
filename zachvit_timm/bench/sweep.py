"""Sharing a suite's runs among processes. They agree through lock files, so they may be on any machine."""

import contextlib
import functools
import logging
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import filelock
import torch

from .. import plugins
from ..artifacts.record import RECORD
from ..data.samples import Samples, open_samples
from ..data.summary import announce, describe
from ..devices import find_device, usable_gpus
from ..errors import InputError
from ..progress import shown
from ..specs import Columns
from ..storage import WORK, digest, read_json, write_json
from ..training.experiment import Experiment
from ..training.processes import Processes
from ..training.turns import in_turns
from ..training.workspace import Workspace
from .run import run_experiment
from .suite import Job, read_suite

_LOG = logging.getLogger(__name__)
_RUN_BYTES = 2 << 30  # of a GPU's memory, which each run may keep in reserve


@dataclass(frozen=True)
class Sweep:
    finished: list[Path]  # run folders, whether made now or before
    failed: dict[str, str]  # run -> cause


@dataclass(frozen=True)
class _Share:
    """What the processes of one sweep have in common."""

    jobs: Sequence[Job]
    out: Path
    started: float
    device: str | None
    processes: int
    at_once: int


class _Worker:
    def __init__(self, share: _Share, number: int) -> None:
        self.share, self.work_folder, self.speaks = share, share.out / WORK, number == 0
        self.device = find_device(share.device)
        if self.device.type == "cuda" and ":" not in str(share.device):
            self.device = torch.device("cuda", number % usable_gpus())
        self._opened = functools.lru_cache(1)(self._open)

    def _open(self, data: str, columns: Columns) -> tuple[Samples, Workspace] | Exception:
        try:
            samples = open_samples(data, columns)
        except Exception as error:
            return error
        if self.speaks:
            announce(samples.origin, describe(samples), samples.left_out)
        return samples, Workspace(Processes(self.device), self.work_folder / "pixels")

    def attempt(self, job: Job, wait: bool) -> Path | str | None:
        """The run's folder, or why it failed, or None if another has it and `wait` is false."""
        name = digest(str(job), job.data)
        note, failure = self.work_folder / f"{name}.json", self.share.out / "failed" / f"{name}.json"
        with contextlib.suppress(filelock.Timeout), filelock.FileLock(note.with_suffix(".lock"), blocking=wait):
            for path in (note, failure):  # what this sweep has already settled
                if path.exists() and (earlier := read_json(path))["time"] >= self.share.started:
                    return earlier.get("error") or self.share.out / "runs" / earlier["key"]
            try:
                folder = self._finish(job, wait)
            except filelock.Timeout:
                return None
            except Exception as error:
                cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
                facts = {"run": str(job), "dataset": job.dataset, "model": job.spec.model, "error": cause}
                failure.parent.mkdir(exist_ok=True)
                write_json(failure, {"format_version": 1, **facts, "time": time.time()})
                return cause
            failure.unlink(missing_ok=True)
            write_json(note, {"key": folder.name, "time": time.time()})
            return folder
        return None

    def _finish(self, job: Job, wait: bool) -> Path:
        if isinstance(opened := self._opened(job.data, job.spec.columns), Exception):
            raise opened
        experiment = Experiment(job.spec, *opened)
        folder = self.share.out / "runs" / experiment.key
        # Another job or sweep may call the same run something else.
        with filelock.FileLock(self.work_folder / f"{experiment.key}.lock", blocking=wait):
            if not (folder / RECORD).exists():
                with shown(False):
                    record = run_experiment(experiment, job.dataset, folder, self.share.processes * self.share.at_once)
                _LOG.info("%s: done in %.0f s", job, record["timing"]["total_seconds"])
            elif (stored := read_json(folder / RECORD))["bench"]["dataset"] != job.dataset:
                write_json(folder / RECORD, stored | {"bench": stored["bench"] | {"dataset": job.dataset}})
        return folder

    def work(self, place: int) -> dict[Job, Path | str | None]:
        """Try each job once. Workers start at different places, so that each has few data sets to open."""
        jobs, results, allowed = self.share.jobs, {}, self.share.at_once * _RUN_BYTES
        first = place * len(jobs) // self.share.processes
        remaining = iter([*jobs[first:], *jobs[:first]])

        def take_jobs() -> None:
            for job in remaining:
                results[job] = self.attempt(job, wait=False)
                if self.device.type == "cuda" and torch.cuda.memory_reserved(self.device) > allowed:
                    torch.cuda.empty_cache()  # other processes cannot take what this one holds in reserve

        in_turns(take_jobs, self.share.at_once, self.device)
        return results


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """That is fastest in sum, and results do not depend on the sharing."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _helper(share: _Share, number: int, place: int, level: int, modules: list[str]) -> None:
    def leave_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    plugins.import_modules(modules)
    _LOG.setLevel(level)
    if not _LOG.hasHandlers():  # a fork has its parent's
        _LOG.addHandler(logging.StreamHandler())
    with contextlib.suppress(KeyboardInterrupt), shown(False), _one_thread():
        _Worker(share, number).work(place)


def _default_processes(name: str | None) -> int:
    kind = find_device(name).type
    if "RANK" in os.environ or kind == "mps" or ":" in str(name):
        return 1
    return usable_gpus() if kind == "cuda" else min(torch.get_num_threads(), 8)


def bench(
    suite: str | Path,
    out: str | Path,
    data: Mapping[str, str] | None = None,
    processes: int | None = 1,
    *,
    at_once: int = 1,
    device: str | None = None,
    fresh: bool = False,
) -> Sweep:
    """Do those runs of a suite that `out` lacks, and return when all have finished or failed.

    Any number of processes may make this call with the same `out`. `processes` starts that many from here;
    None means one per GPU, or per core up to 8, unless a launcher has already started several.
    Each trains `at_once` runs side by side, which is meant for a GPU.
    `fresh` promises that this process has computed nothing yet, so that they can be forks and skip the imports.
    """
    jobs, out, started = read_suite(suite, data), Path(out), time.time()
    processes = _default_processes(device) if processes is None else processes
    for name, count, limit in (("processes", processes, 1024), ("at_once", at_once, 16)):
        if not 1 <= count <= limit:
            raise InputError(f"{name} must be from 1 to {limit:,}, not {count}.")
    share = _Share(jobs, out, started, device, min(processes, len(jobs)), at_once)
    (out / WORK).mkdir(parents=True, exist_ok=True)
    fork = fresh and sys.platform == "linux" and find_device(device).type == "cpu"
    process = (multiprocessing.get_context("fork") if fork else multiprocessing.get_context("spawn")).Process
    first, inherited = int(os.environ.get("LOCAL_RANK", 0)), (_LOG.getEffectiveLevel(), list(plugins.imported))
    helpers = [
        process(target=_helper, args=(share, first + at, at, *inherited), daemon=True)
        for at in range(1, share.processes)
    ]
    try:
        with ThreadPoolExecutor(len(helpers) + 1) as pool:  # a spawn blocks until its child has done its imports
            list((map if fork else pool.map)(lambda helper: helper.start(), helpers))
        with _one_thread():
            tried = (worker := _Worker(share, first)).work(0)
            # Wait for the runs that others hold, and take over any whose process has died.
            results = {job: tried[job] or worker.attempt(job, wait=True) for job in jobs}
    finally:
        for helper in (helper for helper in helpers if helper.pid):
            helper.kill()
            helper.join()
    for path in (out / WORK / "pixels").glob("*"):  # another sweep that uses one keeps its open copy
        if path.suffix != ".lock":
            path.unlink(missing_ok=True)
    failed = {str(job): result for job, result in results.items() if isinstance(result, str)}
    return Sweep([result for result in results.values() if isinstance(result, Path)], failed)
