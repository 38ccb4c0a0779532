"""The one loop of every agent: ask the model, run its calls, and show it their results."""

from __future__ import annotations

import json
import logging
import time
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _typed
from .._tools import Tool
from ..errors import ParseError
from ..response import ToolCall
from ._contracts import Condition, ContractPolicy, Kind
from ._events import (
    AgentEvent,
    AgentMetrics,
    AgentResult,
    Answered,
    ContractViolated,
    HistoryTrimmed,
    Stopped,
    StopReason,
    Thought,
    ToolCalled,
    ToolFailed,
    ToolRejected,
    ToolReturned,
)
from ._history import History, as_text, cut, turn
from ._model import Message
from ._strategies import Frame, Move, Strategy
from ._waiting import Job, Raised, Waiting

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
    """Without one, a tool's conditions fail only its call."""
    conditions: Sequence[Condition] = ()
    violation_handler: Callable[[ContractViolated], object] | None = None


class _StopError(Exception):
    def __init__(self, reason: StopReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Run:
    def __init__(
        self, setup: Setup, waiting: Waiting, task: str, earlier: Sequence[Message]
    ) -> None:
        self._setup, self._waiting, self._history = setup, waiting, History(earlier, task)
        self._options = {
            "temperature": 0,
            "max_tokens": min(_REPLY_TOKENS, setup.model.n_ctx // 4),
        } | dict(setup.options)
        room = setup.model.n_ctx - min(self._options["max_tokens"], setup.model.n_ctx // 2)
        self._budget = min(setup.max_history_tokens or room, room)
        self._metrics = AgentMetrics()
        self._seen: Counter[tuple[str, str, str]] = Counter()
        self._answer: Any = None

    async def events(self) -> AsyncGenerator[AgentEvent, None]:
        began, steps, stop = time.perf_counter(), [], None
        try:
            async for event in self._work():
                steps.append(event)
                yield event
        except _StopError as error:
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
        for event in self._check(setup.conditions, "task", self._history.task["content"]):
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
            if removed := self._fit(frame):
                yield HistoryTrimmed(removed)
            move = await self._ask(frame)
            # A plan says only what its calls will.
            said = move.text if move.calls and not move.later else None
            for text in filter(None, (move.reasoning, said)):
                yield Thought(text)
            if limit or not move.calls:
                break
            while move.calls:
                values: dict[str, Any] = {}
                async for event in self._act(move):
                    if isinstance(event, ToolReturned):
                        values[event.call.id] = event.value
                    yield event
                move = move.after(values)
        self._history.steps.append([turn(move.text, [])])
        self._answer = self._parse(move)
        try:
            for event in self._check(setup.conditions, "answer", self._answer):
                yield event
        except _StopError:
            self._answer = None
            raise
        if limit or not move.whole:
            raise limit or _StopError("length", "the answer was cut short by max_tokens")

    def _limit(self) -> _StopError | None:
        for (name, _, _), count in self._seen.most_common(1):
            if count >= self._setup.max_repeats:
                return _StopError(
                    "loop",
                    f"the model called {name} {count} times, with the same arguments and result",
                )
        if self._metrics.iterations >= self._setup.max_steps:
            return _StopError(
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
            raise _StopError(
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
        began, metrics = time.perf_counter(), self._metrics
        messages, options = self._setup.strategy.request(self._history.messages, frame)
        reply = await self._waiting.ask(self._setup.model, messages, self._options | options)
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
            return _typed.parse(self._setup.answer_type, move.text)
        except ParseError as error:
            raise _StopError("invalid", str(error)) from error

    async def _act(self, move: Move) -> AsyncGenerator[AgentEvent, None]:
        shown: dict[int, str] = {}
        jobs: dict[int, Job] = {}
        self._metrics.tool_calls += len(move.calls)
        try:
            for index, call in enumerate(move.calls):
                yield ToolCalled(call)
                tool, arguments, reason = self._prepare(call)
                for event in self._check(tool._conditions if tool else (), "pre", arguments, call):
                    yield event
                    reason = reason or (event.message if self._setup.policy is None else None)
                if tool and not (reason := reason or await self._refusal(call)):
                    jobs[index] = (tool, arguments)
                else:
                    shown[index] = self._show(call, f"Error: {reason}", failed=True)
                    yield ToolRejected(call, str(reason))
            began = time.perf_counter()
            values = await self._waiting.run(list(jobs.values())) if jobs else []
            self._metrics.tool_time += time.perf_counter() - began
            for (index, (tool, arguments)), value in zip(jobs.items(), values, strict=True):
                call, shown[index] = (
                    move.calls[index],
                    "Error: the tool ran, and the run stopped before its result was accepted",
                )
                for event in self._check(
                    () if isinstance(value, Raised) else tool._conditions,
                    "post",
                    value,
                    call,
                    arguments,
                ):
                    yield event
                    value = (
                        Raised(ValueError(event.message)) if self._setup.policy is None else value
                    )
                if isinstance(value, Raised):
                    shown[index] = self._show(
                        call, f"Error: {type(value.error).__name__}: {value.error}", failed=True
                    )
                    yield ToolFailed(call, value.error)
                else:
                    shown[index] = self._show(call, value, failed=False)
                    yield ToolReturned(call, value, shown[index])
        finally:
            results = [
                {
                    "role": "tool",
                    "tool_call_id": call.id,
                    "content": shown.get(index, "Error: the run stopped"),
                }
                for index, call in enumerate(move.calls)
            ]
            self._history.steps.append([turn(move.text, move.calls), *results])

    def _prepare(self, call: ToolCall) -> tuple[Tool | None, dict[str, Any], str | None]:
        if (tool := self._setup.tools.get(call.name)) is None:
            return (
                None,
                {},
                f"there is no tool named {call.name}; the tools are {', '.join(self._setup.tools)}",
            )
        try:
            return tool, tool._prepare(call.arguments), None
        except (TypeError, ValueError, ArithmeticError) as error:
            return None, {}, str(error)

    async def _refusal(self, call: ToolCall) -> str | None:
        verdict = self._setup.approve is None or await self._waiting.resolve(
            self._setup.approve(call)
        )
        if verdict is True:
            return None
        return "the user did not allow this call" + (
            f": {verdict}" if isinstance(verdict, str) and verdict else ""
        )

    def _show(self, call: ToolCall, value: object, failed: bool) -> str:
        text = as_text(value)
        self._metrics.tool_errors += failed
        self._seen[call.name, json.dumps(call.arguments, sort_keys=True), text] += 1
        return cut(text, self._setup.max_result_tokens or min(self._budget // 3, 4096), self._count)

    def _check(
        self,
        conditions: Iterable[Condition],
        kind: Kind,
        value: object,
        call: ToolCall | None = None,
        arguments: object = None,
    ) -> Iterator[ContractViolated]:
        policy = self._setup.policy
        for condition in conditions:
            if (
                condition.kind == kind
                and policy is not ContractPolicy.IGNORE
                and (fault := condition.fault(value, arguments)) is not None
            ):
                violation = ContractViolated(kind, fault, call)
                message = f"{call.name}: {fault}" if call else fault
                if policy in (ContractPolicy.OBSERVE, ContractPolicy.ENFORCE):
                    if self._setup.violation_handler:
                        self._setup.violation_handler(violation)
                    else:
                        logging.getLogger("inferna").warning("a contract is violated: %s", message)
                yield violation
                if policy in (ContractPolicy.ENFORCE, ContractPolicy.QUICK_ENFORCE):
                    raise _StopError("contract", message)
