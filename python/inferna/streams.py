"""Replies that are read as they are generated."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Self, TypeAlias

from . import _native
from .response import Response

if TYPE_CHECKING:
    import asyncio

__all__ = ["AsyncStream", "Stream"]

OnToken: TypeAlias = Callable[[str], object]


class _Reply:
    def __init__(
        self, generation: _native.Generation, kind: object, on_token: OnToken | None, owner: object
    ) -> None:
        self._generation = generation
        self._kind = kind
        self._on_token = on_token
        # Only an `LLM` that is still referred to is closed before the interpreter exits.
        self._owner = owner
        self._closed = False

    def close(self) -> None:
        """Stops the generation. Dropping the stream does the same."""
        self._closed = True
        self._generation.cancel()

    def _pass_on(self, chunk: str | None) -> str | None:
        if chunk is not None and self._on_token is not None:
            self._on_token(chunk)
        return chunk


class Stream(_Reply):
    """An iterator over the pieces of a reply's text, each of whole characters."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        try:
            chunk = None if self._closed else self._pass_on(self._generation.next())
        except BaseException:
            self.close()
            raise
        if chunk is None:
            raise StopIteration
        return chunk

    def response(self) -> Response:
        """Waits for the end, and returns the whole reply with its statistics."""
        for _ in self:
            pass
        return Response._from_json(self._generation.wait(), self._kind)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncStream(_Reply):
    """As `Stream`, for `async for`. Cancelling the task that reads it stops the generation."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        _close_with_this_task(self)
        try:
            chunk = None if self._closed else self._pass_on(await self._generation.next_async())
        except BaseException:
            self.close()
            raise
        if chunk is None:
            raise StopAsyncIteration
        return chunk

    async def response(self) -> Response:
        """Waits for the end, and returns the whole reply with its statistics."""
        async for _ in self:
            pass
        return Response._from_json(await self._generation.wait_async(), self._kind)

    async def aclose(self) -> None:
        """As `close`, for `contextlib.aclosing`."""
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


_readers: weakref.WeakKeyDictionary[asyncio.Task[object], weakref.WeakSet[AsyncStream]]
_readers = weakref.WeakKeyDictionary()


def _close_with_this_task(stream: AsyncStream) -> None:
    """A task may be cancelled between chunks, and its traceback then keeps the stream alive."""
    import asyncio

    if task := asyncio.current_task():
        if task not in _readers:
            _readers[task] = weakref.WeakSet()
            task.add_done_callback(_close_if_cancelled)
        _readers[task].add(stream)


def _close_if_cancelled(task: asyncio.Task[object]) -> None:
    streams = _readers.pop(task)
    if task.cancelled():
        for stream in streams:
            stream.close()
