"""One call of a tool's function, of whichever kind it is, and what comes of it."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from .._tools import Tool
from ._oversight import Scope, inside
from ._results import MOST_ITEMS, taken

# All but an interrupt. argparse raises SystemExit, and an awaited task may have been cancelled.
_ERRORS = (Exception, SystemExit, GeneratorExit, asyncio.CancelledError, BaseExceptionGroup)


class Job(NamedTuple):
    """A call that has been checked and allowed."""

    tool: Tool
    function: Callable[..., Any]
    """The tool's, without the guard of its conditions."""
    arguments: dict[str, Any]
    scope: Scope


class Raised:
    """Tells a tool that raises from one that returns an exception."""

    def __init__(self, error: BaseException, late: bool = False) -> None:
        self.error, self.late = error, late


def late(tool: Tool) -> Raised:
    message = f"{tool.name} did not finish within {tool.timeout} seconds"
    return Raised(TimeoutError(message), late=True)


def is_async(value: object) -> bool:
    return inspect.isawaitable(value) or isinstance(value, AsyncIterator)


def _drained(value: object) -> object:
    """A generator does the tool's work only as it is read."""
    if not isinstance(value, Iterator):
        return value
    with ExitStack() as stack:
        if inspect.isgenerator(value):
            stack.callback(value.close)
        return taken(value)


def begin(job: Job, function: Callable[..., Any]) -> Any:
    """Its value, `Raised`, or something async for `finish`."""
    with inside(job.scope):
        try:
            return _drained(function(**job.arguments))
        except _ERRORS as error:
            return Raised(error)


async def _collected(source: AsyncIterator[Any]) -> list[Any]:
    items = []
    async for item in source:
        items.append(item)
        if len(items) > MOST_ITEMS:
            break
    if inspect.isasyncgen(source):
        await source.aclose()
    return taken(items)


async def finish(job: Job, value: Any) -> Any:
    with inside(job.scope):
        try:
            async with asyncio.timeout(job.tool.timeout) as limit:
                while inspect.isawaitable(value):
                    value = await value
                is_stream = isinstance(value, AsyncIterator)
                return await _collected(value) if is_stream else _drained(value)
        except _ERRORS as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return late(job.tool) if limit.expired() else Raised(error)
