"""One turn of the model's: the request, the answer's text as it comes, and the move."""

import time
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from ..errors import ParseError
from ..streams import ReasoningDelta, TextDelta
from ._events import AgentEvent, AgentMetrics, AnswerDelta, StopError, Thought
from ._history import turn
from ._model import Message, Reply
from ._strategies import Move, Strategy
from ._tracing import Span
from ._waiting import Waiting


class Asker:
    """Makes each of a run's requests, so that all are counted and traced."""

    def __init__(self, model: Any, waiting: Waiting, metrics: AgentMetrics, span: Span) -> None:
        self._model, self._waiting, self._metrics, self._span = model, waiting, metrics, span

    async def ask(self, messages: list[Message], options: Mapping[str, Any]) -> Any:
        return [item async for item in self.stream(messages, options, live=False)][-1]

    async def stream(
        self, messages: list[Message], options: Mapping[str, Any], live: bool
    ) -> AsyncGenerator[Any, None]:
        """The model's events if they are wanted and it has any, and last its reply."""
        began = time.perf_counter()
        with self._span.chat(self._model, messages, options) as span:
            try:
                if live and hasattr(self._model, "astream"):
                    events = self._waiting.stream(self._model, messages, options)
                    async with aclosing(events):
                        async for reply in events:
                            if isinstance(reply, TextDelta | ReasoningDelta):
                                yield reply
                else:
                    reply = await self._waiting.ask(self._model, messages, options)
            except ParseError as error:
                raise StopError("invalid", str(error)) from error
            span.reply(reply, turn(reply.text, reply.tool_calls))
            self._metrics.model_time += time.perf_counter() - began
            if stats := getattr(reply, "stats", None):
                self._metrics.prompt_tokens += stats.prompt_tokens
                self._metrics.cached_tokens += stats.cached_tokens
                self._metrics.generated_tokens += stats.generated_tokens
                span.usage(stats.prompt_tokens, stats.generated_tokens)
        yield reply


class Reading:
    """Turns a reply into events as it comes, each part once."""

    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy
        self._so_far: Any = SimpleNamespace(text="", reasoning="", tool_calls=[], finish_reason="")
        self._has_thought = False
        self._given = 0
        self.move = Move("", [], True, None)

    def add(self, item: TextDelta | ReasoningDelta | Reply) -> Iterator[AgentEvent]:
        if isinstance(item, ReasoningDelta):
            self._so_far.reasoning += item.text
        elif isinstance(item, TextDelta):
            self._so_far.text += item.text
            if self._strategy.is_answer(self._so_far.text):
                yield from self._read(self._so_far)
                yield from self.rest()
        else:
            yield from self._read(item)

    def _read(self, reply: Reply) -> Iterator[AgentEvent]:
        move = self.move = self._strategy.read(reply)
        if move.reasoning and not self._has_thought:
            self._has_thought = True
            yield Thought(move.reasoning)
        # A plan says only what its calls will.
        if move.text and move.calls and move.later is None:
            yield Thought(move.text)

    def append(self, text: str) -> None:
        self.move = replace(self.move, text=f"{self.move.text} {text}".strip())

    def rest(self) -> Iterator[AgentEvent]:
        """What has not been given of the answer."""
        if new := self.move.text[self._given :]:
            self._given += len(new)
            yield AnswerDelta(new)
