"""Replies that are read as they are generated."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, Self, TypeAlias, TypeVar

from . import _native
from ._closing import Closing
from ._exit import close_with_this_task
from ._readers import AsyncLoop, Loop, Readers
from .response import Response, T_co, TokenLogprob, ToolCall, _logprob

if TYPE_CHECKING:
    from ._starting import Starting

__all__ = ["AsyncStream", "ReasoningDelta", "Stream", "TextDelta", "ToolCallDelta"]

OnToken: TypeAlias = Callable[[str], object]


@dataclass(frozen=True)
class TextDelta:
    """More of a reply's answer."""

    text: str


@dataclass(frozen=True)
class ReasoningDelta:
    """More of a reply's reasoning."""

    text: str


@dataclass(frozen=True, kw_only=True)
class ToolCallDelta:
    """More of a call that is being written. A reply that is cut short may never finish it."""

    id: str
    """The call's id."""
    name: str
    """The tool's name."""
    arguments: str
    """More of the arguments. The pieces of one call add up to a JSON object."""


_Event: TypeAlias = TextDelta | ReasoningDelta | ToolCall
_Part: TypeAlias = _Event | ToolCallDelta | TokenLogprob
_G = TypeVar("_G", _native.Generation, "Starting")


class _Reply(Generic[_G]):
    def __init__(
        self, generation: _G, kind: object, on_token: OnToken | None, owner: object
    ) -> None:
        self._generation: _G = generation
        self._readers = Readers()
        self._kind = kind
        self._on_token = on_token
        # Only an `LLM` that is still referred to is closed before the interpreter exits.
        self._owner = owner
        self._closed = False

    def close(self) -> None:
        """Stops the generation. Dropping the stream does the same."""
        self._closed = True
        self._generation.cancel()

    def _part(self, delta: tuple[str, str] | None) -> _Part | None:
        match delta:
            case ("text", text):
                if self._on_token is not None:
                    self._on_token(text)
                return TextDelta(text)
            case ("reasoning", text):
                return ReasoningDelta(text)
            case (_, document):
                [(kind, fields)] = json.loads(document).items()
                if kind == "logprob":
                    return _logprob(**fields)
                return ToolCall(**fields) if kind == "tool_call" else ToolCallDelta(**fields)
        return None


class Stream(_Reply[_native.Generation], Closing, Generic[T_co]):
    """An iterator over the pieces of a reply's answer, each of whole characters.

    It has one reader at a time.
    """

    def __iter__(self) -> Iterator[str]:
        return Loop(self._readers, self._text)

    def __next__(self) -> str:
        return next(iter(self))

    def _text(self) -> str | None:
        while event := self._next():
            if isinstance(event, TextDelta):
                return event.text
        return None

    def events(self) -> Iterator[_Event]:
        """Iterates over the reasoning and the calls as well. A call comes once it is whole."""
        return Loop(self._readers, self._event)

    def _event(self) -> _Event | None:
        while isinstance(part := self._next(), ToolCallDelta | TokenLogprob):
            pass
        return part

    def parts(self) -> Iterator[_Part]:
        """As `events`, with each call's pieces before it, and with `logprobs` each token's."""
        return Loop(self._readers, self._next)

    def _next(self) -> _Part | None:
        try:
            return None if self._closed else self._part(self._generation.next())
        except BaseException:
            self.close()
            raise

    def response(self) -> Response[T_co]:
        """Waits for the end, and returns the whole reply with its statistics."""
        for _ in self:
            pass
        return Response._from_json(self._generation.wait(), self._kind)


class AsyncStream(_Reply["Starting"], Generic[T_co]):
    """As `Stream`, for `async for`. Cancelling the task that reads it stops the generation."""

    def __aiter__(self) -> AsyncIterator[str]:
        return AsyncLoop(self._readers, self._text)

    async def __anext__(self) -> str:
        return await anext(aiter(self))

    async def _text(self) -> str | None:
        while event := await self._next():
            if isinstance(event, TextDelta):
                return event.text
        return None

    def events(self) -> AsyncIterator[_Event]:
        """Iterates over the reasoning and the calls as well. A call comes once it is whole."""
        return AsyncLoop(self._readers, self._event)

    async def _event(self) -> _Event | None:
        while isinstance(part := await self._next(), ToolCallDelta | TokenLogprob):
            pass
        return part

    def parts(self) -> AsyncIterator[_Part]:
        """As `events`, with each call's pieces before it, and with `logprobs` each token's."""
        return AsyncLoop(self._readers, self._next)

    async def _next(self) -> _Part | None:
        close_with_this_task(self)
        try:
            return None if self._closed else self._part(await self._generation.next_async())
        except BaseException:
            self.close()
            raise

    async def response(self) -> Response[T_co]:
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
