"""Keeps two readers of one stream from getting half of it each."""

import threading
from collections.abc import Awaitable, Callable
from typing import Generic, Self, TypeVar

from .errors import InvalidArgumentError

_T = TypeVar("_T")


class Readers:
    """Who reads a stream. A loop may go on where another stopped, which then cannot resume."""

    def __init__(self) -> None:
        self.busy = threading.Lock()
        self.loops = 0


class _Loop:
    def __init__(self, readers: Readers) -> None:
        self._readers = readers
        self._number: int | None = None

    def __enter__(self) -> None:
        readers = self._readers
        if self._number not in (None, readers.loops) or not readers.busy.acquire(blocking=False):
            raise InvalidArgumentError("stream: has another reader, and each piece comes only once")
        if self._number is None:
            self._number = readers.loops = readers.loops + 1

    def __exit__(self, *_: object) -> None:
        self._readers.busy.release()


class Loop(_Loop, Generic[_T]):
    """One reader's iterator over what `step` gives, up to the first `None`."""

    def __init__(self, readers: Readers, step: Callable[[], _T | None]) -> None:
        super().__init__(readers)
        self._step = step

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _T:
        with self:
            if (item := self._step()) is None:
                raise StopIteration
        return item


class AsyncLoop(_Loop, Generic[_T]):
    """As `Loop`, for `async for`."""

    def __init__(self, readers: Readers, step: Callable[[], Awaitable[_T | None]]) -> None:
        super().__init__(readers)
        self._step = step

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> _T:
        with self:
            if (item := await self._step()) is None:
                raise StopAsyncIteration
        return item

    async def aclose(self) -> None:
        """For `contextlib.aclosing`. The stream itself stays open."""
