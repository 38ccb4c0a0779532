"""Keeps the engine full of rows, and hands their results on in order."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any, Protocol, TypeVar

from .. import errors
from .._many import FATAL, WINDOW
from .._rows import Row
from .job import Job

_A = TypeVar("_A")
_R = TypeVar("_R")


class Model(Protocol):
    @property
    def acomplete(self) -> Callable[..., Any]: ...


async def attempt(call: Callable[[_A], Awaitable[_R]], row: _A) -> tuple[_R | None, str | None]:
    """A row's result, or why it has none."""
    try:
        return await call(row), None
    except FATAL:
        # It ends the run, and the next run tries this row again.
        raise
    except errors.InfernaError as error:
        return None, str(error)


async def _answer(model: Model, job: Job, row: Row, has_options: bool) -> dict[str, Any]:
    ask = partial(job.answer, model.acomplete, has_options=has_options)
    found, fault = (None, row.fault) if row.fault else await attempt(ask, row.fields)
    return found or job.failure(fault)


async def answer_all(
    model: Model,
    job: Job,
    rows: Iterator[Row],
    has_options: bool,
    on_result: Callable[[Row, dict[str, Any]], None],
) -> None:
    await job.calibrate(model.acomplete)
    running: deque[tuple[Row, asyncio.Task[dict[str, Any]]]] = deque()
    try:
        while True:
            while len(running) < WINDOW and (row := next(rows, None)) is not None:
                running.append((row, asyncio.create_task(_answer(model, job, row, has_options))))
            if not running:
                return
            row, task = running.popleft()
            on_result(row, await task)
    finally:
        for _, task in running:
            task.cancel()
        await asyncio.gather(*(task for _, task in running), return_exceptions=True)
