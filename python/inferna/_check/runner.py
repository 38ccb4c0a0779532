"""Runs cases in another process, since a faulty back end may abort the one that it is in."""

import logging
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, TypeVar

from ..errors import InfernaError
from .case import Case, NotExercisedError, error

_T = TypeVar("_T")


@dataclass(frozen=True)
class Result:
    check: str
    device: str
    status: Literal["ok", "on the CPU", "mismatch", "failed"]
    limit: float
    error: float | None = None
    reason: str | None = None

    @property
    def passed(self) -> bool:
        return self.status in ("ok", "on the CPU")


class _FailedError(Exception):
    pass


def _start(verbose: bool, folder: str) -> None:
    # A drawing leaves a record of its model, and these models do not last.
    os.environ["HF_ASSETS_CACHE"] = folder
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    logging.basicConfig(level=logging.DEBUG if verbose else logging.CRITICAL, format="%(message)s")


class _Worker:
    """A process that is started again when it has died."""

    def __init__(self, verbose: bool, folder: str) -> None:
        self._settings = (verbose, folder)
        self._pool: ProcessPoolExecutor | None = None

    def call(self, function: Callable[..., _T], *arguments: Any) -> _T:
        context = multiprocessing.get_context("spawn")
        self._pool = self._pool or ProcessPoolExecutor(1, context, _start, self._settings)
        try:
            return self._pool.submit(function, *arguments).result()
        except BrokenExecutor:
            self.close()
            raise _FailedError("it crashed") from None
        except (InfernaError, NotExercisedError) as cause:
            raise _FailedError(str(cause)) from None

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()
        self._pool = None


def _results(worker: _Worker, case: Case, devices: Sequence[str], folder: Path) -> Iterator[Result]:
    try:
        expected = worker.call(case.reference, folder)
    except _FailedError as cause:
        reason = f"the reference: {cause}"
        yield from (Result(case.name, name, "failed", case.limit, None, reason) for name in devices)
        return
    for device in devices:
        try:
            rows, on_device = worker.call(case.run, folder, device)
        except _FailedError as cause:
            yield Result(case.name, device, "failed", case.limit, None, str(cause))
            continue
        found = error(rows, expected)
        if found <= case.limit:
            yield Result(case.name, device, "ok" if on_device else "on the CPU", case.limit, found)
        elif found < float("inf"):
            yield Result(case.name, device, "mismatch", case.limit, found)
        else:
            yield Result(case.name, device, "failed", case.limit, None, "a result is not a number")


def run(cases: Sequence[Case], devices: Sequence[str], verbose: bool) -> Iterator[list[Result]]:
    """Yields each case's results, for the devices that it applies to."""
    with (
        TemporaryDirectory(prefix="inferna-check-") as folder,
        closing(_Worker(verbose, folder)) as worker,
    ):
        for case in cases:
            if names := [name for name in devices if name != "CPU" or not case.needs_gpu]:
                yield list(_results(worker, case, names, Path(folder)))
