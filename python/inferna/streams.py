"""Replies that are read as they are generated."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeAlias

from . import _native
from ._exit import close_with_this_task
from .response import Response, ToolCall

if TYPE_CHECKING:
    pass

__all__ = ["AsyncStream", "ReasoningDelta", "Stream", "TextDelta"]

OnToken: TypeAlias = Callable[[str], object]


@dataclass(frozen=True)
class TextDelta:
    """More of a reply's answer."""

    text: str


@dataclass(frozen=True)
class ReasoningDelta:
    """More of a reply's reasoning."""

    text: str


_Event: TypeAlias = TextDelta | ReasoningDelta | ToolCall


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

    def _event(self, delta: tuple[str, str] | None) -> _Event | None:
        match delta:
            case ("text", text):
                if self._on_token is not None:
                    self._on_token(text)
                return TextDelta(text)
            case ("reasoning", text):
                return ReasoningDelta(text)
            case (_, document):
                return ToolCall(**json.loads(document)["tool_call"])
        return None


class Stream(_Reply):
    """An iterator over the pieces of a reply's answer, each of whole characters."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        while event := self._next():
            if isinstance(event, TextDelta):
                return event.text
        raise StopIteration

    def events(self) -> Iterator[_Event]:
        """Iterates over the reasoning and the calls as well. A call comes once it is whole."""
        return iter(self._next, None)

    def _next(self) -> _Event | None:
        try:
            return None if self._closed else self._event(self._generation.next())
        except BaseException:
            self.close()
            raise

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
        while event := await self._next():
            if isinstance(event, TextDelta):
                return event.text
        raise StopAsyncIteration

    async def events(self) -> AsyncIterator[_Event]:
        """Iterates over the reasoning and the calls as well. A call comes once it is whole."""
        while event := await self._next():
            yield event

    async def _next(self) -> _Event | None:
        close_with_this_task(self)
        try:
            return None if self._closed else self._event(await self._generation.next_async())
        except BaseException:
            self.close()
            raise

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
