"""The one loop of every agent: ask the model, run its calls, and show it their results."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from .. import _native, _typed
from .._tools import Tool
from ..errors import ParseError
from ..response import ToolCall
from ._calls import Calls, findings
from ._events import (
    AgentEvent,
    AgentMetrics,
    AgentResult,
    Answered,
    ContractViolated,
    HistoryTrimmed,
    StopError,
    Stopped,
    Thought,
)
from ._history import History, as_text, cut, turn
from ._model import Message
from ._oversight import Condition, ContractPolicy, Kind, Oversight
from ._strategies import Frame, Move, Strategy
from ._waiting import Waiting

_REPLY_TOKENS = 1024


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What an agent's runs share."""

    model: Any
    tools: Mapping[str, Tool]
    strategy: Strategy
    system_prompt: str | None
    answer_type: Any
    max_steps: int
    max_repeats: int
    max_result_tokens: int | None
    max_history_tokens: int | None
    parallel_calls: bool
    approve: Callable[[ToolCall], object] | None
    options: Mapping[str, Any]
    policy: ContractPolicy | None = None
    conditions: Sequence[Condition] = ()
    violation_handler: Callable[[ContractViolated], object] | None = None


class Run:
    def __init__(
        self, setup: Setup, waiting: Waiting, task: str, earlier: Sequence[Message]
    ) -> None:
        self._setup = setup
        self._waiting = waiting
        self._history = History(earlier, task)
        self._options = {
            "temperature": 0,
            "max_tokens": min(_REPLY_TOKENS, setup.model.n_ctx // 4),
        } | dict(setup.options)
        room = setup.model.n_ctx - min(self._options["max_tokens"], setup.model.n_ctx // 2)
        self._budget = min(setup.max_history_tokens or room, room)
        self._oversight = Oversight(setup.approve, setup.policy, setup.violation_handler)
        self._metrics = AgentMetrics()
        self._seen: Counter[tuple[str, str, str]] = Counter()
        self._answer: Any = None

    async def events(self) -> AsyncGenerator[AgentEvent, None]:
        began = time.perf_counter()
        steps = []
        stop = None
        try:
            async for event in self._work():
                steps.append(event)
                yield event
        except StopError as error:
            stop = error
        self._metrics.total_time = time.perf_counter() - began
        result = AgentResult(
            answer=self._answer,
            stop_reason=stop.reason if stop else "answered",
            error=str(stop) if stop else None,
            steps=steps,
            metrics=self._metrics,
            history=self._history.messages,
        )
        yield Stopped(result) if stop else Answered(result)

    async def _work(self) -> AsyncGenerator[AgentEvent, None]:
        setup = self._setup
        event: AgentEvent
        for event in await self._check("task", self._history.task["content"]):
            yield event
        while True:
            # What makes this the last turn, in which there are no tools.
            limit = self._limit()
            frame = Frame(
                list(setup.tools.values()),
                setup.system_prompt,
                setup.answer_type,
                setup.parallel_calls,
                last=limit is not None,
            )
            if removed := await self._waiting.offload(partial(self._fit, frame)):
                yield HistoryTrimmed(removed)
            move = await self._ask(frame)
            self._history.seen = len(self._history.steps)
            # A plan says only what its calls will.
            said = move.text if move.calls and not move.later else None
            for text in filter(None, (move.reasoning, said)):
                yield Thought(text)
            if limit or not move.calls:
                break
            async for event in self._act(move):
                yield event
        self._history.steps.append([turn(move.text, [])])
        self._answer = self._parse(move)
        try:
            for event in await self._check("answer", self._answer):
                yield event
        except StopError:
            self._answer = None
            raise
        if limit or not move.whole:
            raise limit or StopError("length", "the answer was cut short by max_tokens")

    def _limit(self) -> StopError | None:
        for (name, _, _), count in self._seen.most_common(1):
            if count >= self._setup.max_repeats:
                return StopError(
                    "loop",
                    f"the model called {name} {count} times, with the same arguments and result",
                )
        if self._metrics.iterations >= self._setup.max_steps:
            return StopError(
                "max_steps", f"the model had not answered after {self._setup.max_steps} steps"
            )
        return None

    def _size(self, frame: Frame) -> int:
        messages, options = self._setup.strategy.request(self._history.messages, frame)
        return int(self._setup.model.count_tokens(messages, **self._options | options))

    def _fit(self, frame: Frame) -> int:
        """Trims well below the budget, since each trim makes the model read the history again."""
        size = before = self._size(frame)
        while before > self._budget and size > self._budget * 3 // 4 and self._history.shrink():
            size = self._size(frame)
        results = [message for step in self._history.steps for message in step[1:]]
        if size > self._budget and results:
            share = (
                sum(self._count(message["content"]) for message in results) - (size - self._budget)
            ) // len(results) - 8
            for message in results:
                message["content"] = cut(message["content"], max(share, 1), self._count)
            size = self._size(frame)
        if size > self._budget:
            raise StopError(
                "context",
                f"the tools and the task take {size} tokens, and there is room for {self._budget}",
            )
        return before - size

    def _count(self, text: str) -> int:
        with_text, without = (
            self._setup.model.count_tokens([{"role": "user", "content": ".\n" + more}])
            for more in (text, "")
        )
        return int(with_text - without)

    async def _ask(self, frame: Frame) -> Move:
        began = time.perf_counter()
        metrics = self._metrics
        messages, options = self._setup.strategy.request(self._history.messages, frame)
        try:
            reply = await self._waiting.ask(self._setup.model, messages, self._options | options)
        except ParseError as error:
            raise StopError("invalid", str(error)) from error
        metrics.iterations += 1
        metrics.model_time += time.perf_counter() - began
        if stats := getattr(reply, "stats", None):
            metrics.prompt_tokens += stats.prompt_tokens
            metrics.cached_tokens += stats.cached_tokens
            metrics.generated_tokens += stats.generated_tokens
        return self._setup.strategy.read(reply, frame)

    def _parse(self, move: Move) -> Any:
        if self._setup.answer_type is None or not move.whole:
            return move.text if self._setup.answer_type is None else None
        try:
            answer = _typed.parse(self._setup.answer_type, move.text)
        except ParseError as error:
            raise StopError("invalid", str(error)) from error
        kind = self._setup.answer_type
        if isinstance(kind, Mapping) and (misfit := _native.misfit(kind, answer)):
            raise StopError("invalid", f"the answer does not fit its schema: {misfit}")
        return answer

    async def _act(self, move: Move) -> AsyncGenerator[AgentEvent, None]:
        """Runs a move's calls, and the rest of its plan for as long as they work."""
        setup = self._setup
        while move.calls:
            calls = Calls(
                move.calls,
                setup.tools,
                setup.parallel_calls,
                self._oversight,
                self._waiting,
                self._metrics,
                self._show,
            )
            try:
                async for event in calls.events():
                    yield event
            finally:
                results = [
                    {"role": "tool", "tool_call_id": call.id, "content": text}
                    for call, text in zip(calls.calls, calls.shown, strict=True)
                ]
                self._history.steps.append([turn(move.text, calls.calls), *results])
            if calls.failed:
                return
            move = move.after(calls.values)

    async def _show(self, call: ToolCall, value: object) -> str:
        text = as_text(value)
        self._seen[call.name, json.dumps(call.arguments, sort_keys=True), text] += 1
        limit = self._setup.max_result_tokens or min(self._budget // 3, 4096)
        return await self._waiting.offload(lambda: cut(text, limit, self._count))

    async def _check(self, kind: Kind, value: object) -> Iterator[AgentEvent]:
        await self._oversight.check(self._waiting, self._setup.conditions, kind, value)
        return findings(self._oversight)
