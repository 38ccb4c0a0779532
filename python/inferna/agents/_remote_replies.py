"""A server's reply, put together from the chunks of its stream."""

from __future__ import annotations

import asyncio
import json
import secrets
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from .._closing import Closing
from ..errors import CancelledError, EngineError
from ..response import ToolCall
from ..streams import ReasoningDelta, TextDelta
from ._remote_http import Exchange, Json


@dataclass(frozen=True, kw_only=True)
class RemoteStats:
    """As in `GenerationStats`. What the server does not count is 0."""

    prompt_tokens: int = 0
    cached_tokens: int = 0
    generated_tokens: int = 0


@dataclass(frozen=True, kw_only=True)
class RemoteReply:
    """Its fields mean what those of a `Response` do."""

    text: str
    reasoning: str | None
    tool_calls: list[ToolCall]
    finish_reason: str
    stats: RemoteStats
    choices: dict[str, float] | None

    def __str__(self) -> str:
        return self.text


@dataclass
class _OpenCall:
    id: str
    name: str = ""
    arguments: str = ""
    is_whole: bool = False

    def finish(self, error: str | None, was_cut: bool) -> ToolCall:
        try:
            arguments = json.loads(self.arguments.strip() or ("" if was_cut else "{}"))
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            arguments, error = {}, f"the arguments are not a JSON object: {self.arguments[:200]}"
        return ToolCall(id=self.id, name=self.name, arguments=arguments, error=error)


class Assembly:
    """Takes the chunks of a stream, or a whole completion as one."""

    def __init__(self, from_inferna: bool) -> None:
        self._from_inferna = from_inferna
        self._text: list[str] = []
        self._reasoning = ""
        self._told = 0
        self._calls: list[_OpenCall] = []
        self._by_index: dict[object, _OpenCall] = {}
        self._last: Json = {}
        self._stats = RemoteStats()

    def add(self, chunk: Json) -> str:
        """Returns what it adds to the text."""
        try:
            return self._add(chunk)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise EngineError("the server's answer is not a chat completion") from None

    def _add(self, chunk: Json) -> str:
        if usage := chunk.get("usage"):
            details = usage.get("prompt_tokens_details") or {}
            self._stats = RemoteStats(
                prompt_tokens=int(usage.get("prompt_tokens") or 0),
                cached_tokens=int(details.get("cached_tokens") or 0),
                generated_tokens=int(usage.get("completion_tokens") or 0),
            )
        if not chunk.get("choices"):
            return ""
        choice = chunk["choices"][0]
        delta = choice.get("delta") or choice.get("message") or {}
        if choice.get("finish_reason"):
            self._last = choice
        elif not delta and self._calls:
            self._calls[-1].is_whole = True
        self._reasoning += delta.get("reasoning_content") or delta.get("reasoning") or ""
        for part in delta.get("tool_calls") or ():
            self._add_to_call(part, is_new="delta" not in choice)
        text = delta.get("content") or delta.get("refusal") or ""
        if not isinstance(text, str):
            raise TypeError
        self._text.append(text)
        return text

    def _add_to_call(self, part: Json, is_new: bool) -> None:
        call = self._by_index.get(part.get("index"))
        # Some servers give every call the same index, or none.
        if is_new or call is None or (part.get("id") or call.id) != call.id:
            call = _OpenCall(part.get("id") or secrets.token_hex(8))
            self._by_index[part.get("index")] = call
            self._calls.append(call)
        function = part.get("function") or {}
        more: Any = function.get("arguments") or ""
        call.name = call.name or str(function.get("name") or "")
        call.arguments += more if isinstance(more, str) else json.dumps(more)

    def events(self, text: str) -> Iterator[TextDelta | ReasoningDelta]:
        """The reasoning that has come since the last piece of text, and this piece."""
        if reasoning := self._reasoning[self._told :]:
            self._told = len(self._reasoning)
            yield ReasoningDelta(reasoning)
        yield TextDelta(text)

    def reply(self) -> RemoteReply:
        reason = self._last.get("finish_reason")
        if reason in (None, "content_filter", "error", "abort"):
            raise EngineError(f"the server did not finish the reply: {reason or 'it broke off'}")
        was_cut = reason == "length"
        findings = self._last if self._from_inferna else {}
        calls = [
            call.finish(findings.get("call_errors", {}).get(call.id), was_cut)
            for call in self._calls
            # In the process too, a call that was cut short is no call.
            if call.is_whole or not (was_cut and self._from_inferna)
        ]
        return RemoteReply(
            text="".join(self._text),
            reasoning=self._reasoning or None,
            tool_calls=calls,
            finish_reason="length" if was_cut else "tool_calls" if calls else "stop",
            stats=self._stats,
            choices=findings.get("probabilities"),
        )


class _Reading:
    def __init__(self) -> None:
        self._started: tuple[Exchange, Assembly] | None = None
        self._closed = False

    def _begin(self, exchange: Exchange, assembly: Assembly) -> None:
        self._started = exchange, assembly
        weakref.finalize(self, exchange.cancel).atexit = False

    def close(self) -> None:
        """Drops the connection, which stops the generation. Dropping the stream does the same."""
        self._closed = True
        if self._started:
            self._started[0].cancel()


class RemoteStream(_Reading, Closing):
    """An iterator over the pieces of a reply's answer."""

    def __init__(self, exchange: Exchange, assembly: Assembly) -> None:
        super().__init__()
        self._begin(exchange, assembly)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        try:
            if not self._closed and (text := self._more()):
                return text
        except CancelledError:
            pass
        raise StopIteration

    def _more(self) -> str | None:
        assert self._started
        exchange, assembly = self._started
        try:
            while (chunk := exchange.next()) is not None:
                if text := assembly.add(chunk):
                    return text
            assembly.reply()
        except BaseException:
            self.close()
            raise
        return None

    def events(self) -> Iterator[TextDelta | ReasoningDelta]:
        """Iterates over the reasoning as well, which comes whole before the text that follows."""
        assert self._started
        for text in self:
            yield from self._started[1].events(text)

    def response(self) -> RemoteReply:
        """Waits for the end, and returns the whole reply."""
        while self._more():
            pass
        assert self._started
        return self._started[1].reply()


class AsyncRemoteStream(_Reading):
    """As `RemoteStream`, for `async for`. Cancelling the task that reads it drops the connection.

    `prepare` may block, so it runs on a thread at the first read. Its result sends the request.
    """

    def __init__(self, prepare: Callable[[], Callable[[], tuple[Exchange, Assembly]]]) -> None:
        super().__init__()
        self._prepare = prepare

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        try:
            if not self._closed and (text := await self._more()):
                return text
        except CancelledError:
            pass
        raise StopAsyncIteration

    async def _open(self) -> tuple[Exchange, Assembly]:
        if not self._started and not self._closed:
            send = await asyncio.to_thread(self._prepare)
            if not self._closed:
                self._begin(*send())
        if not self._started:
            raise CancelledError("the stream was closed before its end")
        return self._started

    async def _more(self) -> str | None:
        try:
            exchange, assembly = await self._open()
            while (chunk := await exchange.next_async()) is not None:
                if text := assembly.add(chunk):
                    return text
            assembly.reply()
        except BaseException:
            self.close()
            raise
        return None

    async def events(self) -> AsyncIterator[TextDelta | ReasoningDelta]:
        """As `RemoteStream.events`."""
        async for text in self:
            assert self._started
            for event in self._started[1].events(text):
                yield event

    async def response(self) -> RemoteReply:
        """Waits for the end, and returns the whole reply."""
        while await self._more():
            pass
        _, assembly = await self._open()
        return assembly.reply()

    async def aclose(self) -> None:
        """As `close`, for `contextlib.aclosing`."""
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
