"""Runs a request for each of many rows, and gives their results as they finish."""

from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Sized
from contextlib import aclosing, closing
from typing import Any

from . import _media, _native, errors
from ._arguments import Prompt
from ._option_types import GenerationOptions, T
from ._progress import ProgressBar, RowCount
from ._specs import TEXT
from .response import Response

WINDOW = 256
"""Several batches' worth of rows, so that the engine stays full behind one long reply."""
FATAL = (errors.CancelledError, errors.ClosedError, errors.ForkError, errors.OutOfMemoryError)
"""These are no row's fault."""


class BatchOptions(GenerationOptions[T], total=False):
    """Keyword arguments that say how to ask about many rows."""

    template: str | None
    """Each row's prompt, with its fields in braces."""
    system: str | None
    """The system message."""
    image: str | None
    """The field that holds a picture, which goes before the template's text."""
    progress: bool
    """Whether to show how far it has come, in a terminal or a notebook. By default it does."""


def check_slips(names: Iterable[str]) -> None:
    """Refuses what seems to mean an argument of a batch, which the engine's hints do not know."""
    own = ["image", "progress", "return_exceptions", "system", "template"]
    for name in sorted({*names} - {*own, *TEXT.names}):
        if meant := "template" if name.startswith("prompt") else _native.meant_option(name, own):
            raise errors.InvalidArgumentError(f"{name}: no such option; did you mean {meant}?")


class Many:
    """One run, which any one of its four public methods makes.

    `name` is the rows' argument, if any. `ask` makes a row's prompt, `kind` is the
    `response_format`, and `read` makes a result of a reply.
    """

    def __init__(
        self,
        replies: _native.Replies,
        name: str,
        rows: Iterable[Any],
        ask: Callable[[Any], Prompt],
        return_exceptions: bool = False,
        progress: bool = False,
        *,
        kind: object = None,
        read: Callable[[Response], object] = lambda reply: reply,
    ) -> None:
        self._replies, self._name, self._ask, self._read = replies, name, ask, read
        self._rows, self._kind = enumerate(rows), kind
        self._keeps_errors = return_exceptions
        self._bar = ProgressBar(progress)
        self._count = RowCount(self._bar, len(rows) if isinstance(rows, Sized) else None)
        self._refused: deque[tuple[int, errors.InfernaError]] = deque()
        self._running = 0
        self._has_more = True

    def _failure(self, index: int, error: Exception) -> errors.InfernaError:
        if isinstance(error, FATAL) or not isinstance(error, errors.InfernaError):
            raise error
        if not self._keeps_errors:
            if self._name:
                error.args = (f"{self._name}[{index}]: {error}",)
            raise error
        return error.with_traceback(None)

    def _add(self, check_all: bool) -> None:
        for index, row in self._rows:
            try:
                self._replies.add(index, _media.inline(self._ask(row)))
                self._running += 1
            except errors.InfernaError as error:
                self._refused.append((index, self._failure(index, error)))
            if not check_all and self._running + len(self._refused) >= WINDOW:
                return
        self._has_more = False

    def _wants_more(self) -> bool:
        return self._has_more and self._running + len(self._refused) < WINDOW - 32

    def _result(self, index: int, reply: str | None, error: Exception | None) -> tuple[int, Any]:
        self._running -= 1
        if error is not None:
            return index, self._failure(index, error)
        return index, self._read(Response._from_json(reply or "", self._kind))

    def _counted(self, finished: tuple[int, Any]) -> tuple[int, Any]:
        self._count.add(isinstance(finished[1], errors.InfernaError))
        return finished

    def as_completed(self, check_all: bool = False) -> Generator[tuple[int, Any], None, None]:
        with self._bar, closing(self._replies):
            while True:
                if self._wants_more():
                    self._add(check_all)
                if self._refused:
                    yield self._counted(self._refused.popleft())
                elif self._running:
                    yield self._counted(self._result(*self._replies.next()))
                else:
                    return

    async def as_completed_async(
        self, check_all: bool = False
    ) -> AsyncGenerator[tuple[int, Any], None]:
        import asyncio

        with self._bar, closing(self._replies):
            while True:
                if self._wants_more():
                    await asyncio.to_thread(self._add, check_all)
                if self._refused:
                    yield self._counted(self._refused.popleft())
                elif self._running:
                    yield self._counted(self._result(*await self._replies.next_async()))
                else:
                    return

    def in_order(self) -> list[Any]:
        with closing(self.as_completed(not self._keeps_errors)) as results:
            found = dict(results)
        return [found[index] for index in range(len(found))]

    async def in_order_async(self) -> list[Any]:
        async with aclosing(self.as_completed_async(not self._keeps_errors)) as results:
            found = {index: result async for index, result in results}
        return [found[index] for index in range(len(found))]
