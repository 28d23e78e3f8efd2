"""Sharing a suite's runs among processes. They agree through lock files, so they may be on any machine."""

import contextlib
import itertools
import json
import logging
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import filelock
import torch

from .. import plugins
from ..artifacts.record import RECORD
from ..data.opening import list_rows
from ..data.samples import Samples, check
from ..data.summary import announce, describe
from ..errors import InputError
from ..progress import shown
from ..storage import WORK, digest, read_json, write_json
from ..training.experiment import Experiment
from ..training.processes import Processes
from ..training.workspace import Workspace
from .run import run_experiment
from .suite import Job, read_suite

_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sweep:
    finished: list[Path]  # run folders, whether made now or before
    failed: dict[str, str]  # run -> cause


class _Worker:
    def __init__(self, out: Path, device: torch.device, started: float, speaks: bool) -> None:
        self.out, self.device, self.started, self.speaks = out, device, started, speaks

    def attempt(self, job: Job, samples: Samples | Exception, workspace: Workspace, wait: bool) -> Path | str | None:
        """The run's folder, or why it failed, or None if another process has it and `wait` is false."""
        failure = self.out / "failed" / f"{digest(str(job), job.data)}.json"
        lock = filelock.FileLock(self.out / WORK / f"{failure.stem}.lock")
        try:
            lock.acquire(blocking=wait)
        except filelock.Timeout:
            return None
        try:
            if failure.exists() and (earlier := json.loads(failure.read_text()))["time"] >= self.started:
                return str(earlier["error"])  # another process of this sweep has tried it
            try:
                if isinstance(samples, Exception):
                    raise samples
                folder = self._finish(job, samples, workspace)
            except Exception as error:
                cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
                failure.parent.mkdir(exist_ok=True)
                write_json(failure, {"format_version": 1, "run": str(job), "error": cause, "time": time.time()})
                return cause
            failure.unlink(missing_ok=True)
            return folder
        finally:
            lock.release()

    def _finish(self, job: Job, samples: Samples, workspace: Workspace) -> Path:
        experiment = Experiment(job.spec, samples, workspace)
        folder = self.out / "runs" / experiment.key
        with filelock.FileLock(self.out / WORK / f"{experiment.key}.lock"):  # another sweep may call it something else
            if not (folder / RECORD).exists():
                with shown(False):
                    record = run_experiment(experiment, job.dataset, folder, 1)
                _LOG.info("%s: done in %.0f s", job, record["timing"]["total_seconds"])
            elif (stored := read_json(folder / RECORD))["bench"]["dataset"] != job.dataset:
                write_json(folder / RECORD, stored | {"bench": stored["bench"] | {"dataset": job.dataset}})
        return folder

    def work(self, jobs: Sequence[Job], wait: bool) -> Iterator[Path | str | None]:
        for (data, columns), same in itertools.groupby(jobs, lambda job: (job.data, job.spec.columns)):
            samples: Samples | Exception
            try:
                with filelock.FileLock(self.out / WORK / f"{digest(data)}.lock"):  # one download is enough
                    listing = list_rows(data, columns)
                samples = check(listing, columns)
                if self.speaks and not wait:
                    announce(samples.origin, describe(samples), samples.left_out)
            except Exception as error:
                samples = error
            workspace = Workspace(Processes(self.device), self.out / WORK / "pixels")
            yield from (self.attempt(job, samples, workspace, wait) for job in same)


@contextlib.contextmanager
def _worker(out: Path, number: int, started: float) -> Iterator[_Worker]:
    """On a CPU, each run gets one thread: that is fastest in sum, and results do not depend on the sharing."""
    threads, gpus = torch.get_num_threads(), torch.cuda.device_count()
    torch.set_num_threads(threads if gpus else 1)
    try:
        yield _Worker(out, torch.device("cuda", number % gpus) if gpus else torch.device("cpu"), started, number == 0)
    finally:
        torch.set_num_threads(threads)


def _helper(jobs: Sequence[Job], out: Path, number: int, started: float, level: int, modules: list[str]) -> None:
    def leave_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    plugins.import_modules(modules)
    _LOG.setLevel(level)
    if not _LOG.hasHandlers():  # a fork has its parent's
        _LOG.addHandler(logging.StreamHandler())
    with contextlib.suppress(KeyboardInterrupt), shown(False), _worker(out, number, started) as worker:
        list(worker.work(jobs, wait=False))


def bench(
    suite: str | Path,
    out: str | Path,
    data: Mapping[str, str] | None = None,
    processes: int | None = 1,
    *,
    device: str | None = None,
    fresh: bool = False,
) -> Sweep:
    """Do those runs of a suite that `out` lacks, and return when all have finished or failed.

    Any number of processes may make this call with the same `out`. `processes` starts that many from here;
    None means one per GPU, or per core up to 8, unless a launcher has already started several.
    `fresh` promises that this process has computed nothing yet, so that they can be forks and skip the imports.
    """
    jobs, out, started = read_suite(suite, data), Path(out), time.time()
    if processes is None:
        processes = 1 if "RANK" in os.environ else torch.cuda.device_count() or min(torch.get_num_threads(), 8)
    if not 1 <= processes <= 1024:
        raise InputError(f"processes must be from 1 to 1,024, not {processes}.")
    (out / WORK).mkdir(parents=True, exist_ok=True)
    fork = fresh and sys.platform == "linux" and not torch.cuda.device_count()
    process = (multiprocessing.get_context("fork") if fork else multiprocessing.get_context("spawn")).Process
    first = int(os.environ.get("LOCAL_RANK", 0))
    helpers = [
        process(
            target=_helper,
            args=(jobs, out, first + at, started, _LOG.getEffectiveLevel(), list(plugins.imported)),
            daemon=True,
        )
        for at in range(1, min(processes, len(jobs)))
    ]
    try:
        for helper in helpers:
            helper.start()
        with _worker(out, first, started) as worker:
            results = dict(zip(jobs, worker.work(jobs, wait=False), strict=True))
            # Wait for the runs that others hold, and take over any whose process has died.
            held = [job for job in jobs if results[job] is None]
            results |= zip(held, worker.work(held, wait=True), strict=True)
    finally:
        for helper in helpers:
            helper.kill()
            helper.join()
    for path in (out / WORK / "pixels").glob("*"):  # another sweep that uses one keeps its open copy
        if path.suffix != ".lock":
            path.unlink(missing_ok=True)
    failed = {str(job): result for job, result in results.items() if isinstance(result, str)}
    return Sweep([result for result in results.values() if isinstance(result, Path)], failed)
