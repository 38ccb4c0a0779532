"""Runs the calls of one step: in order, each checked just before it runs, until one fails."""

from __future__ import annotations

import copy
import math
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, aclosing
from dataclasses import dataclass, replace
from typing import NamedTuple

from .._tools import Tool, ToolContext
from ..response import ToolCall
from ._contracts import unguarded
from ._events import (
    AgentEvent,
    AgentMetrics,
    AgentResult,
    StopError,
    ToolCalled,
    ToolFailed,
    ToolRejected,
    ToolReturned,
)
from ._history import reply_to, turn
from ._jobs import Job, Raised
from ._model import Message
from ._oversight import Oversight, Scope, refusal
from ._pauses import PAUSE, Paused, Unfinished
from ._pictures import text_of
from ._results import described
from ._tracing import Span
from ._waiting import Outcome, Perform, Waiting

_SKIPPED = "it was not run, since an earlier call failed"


def findings(oversight: Oversight) -> Iterator[AgentEvent]:
    """The violations that are new. Then it ends the run, if that may not go on."""
    while oversight.violations:
        yield oversight.violations.pop(0)
    if (message := oversight.contract_stop()) is not None:
        raise StopError("contract", message)
    if oversight.is_abandoned():
        raise StopError(
            "cancelled", "the call that this run is part of has timed out or been cancelled"
        )


class Result(NamedTuple):
    """A call's message."""

    shown: Message
    whole: Message

    @classmethod
    def error(cls, call: ToolCall, reason: str) -> Result:
        return cls(*[reply_to(call, f"Error: {reason}")] * 2)


class Waits(NamedTuple):
    """The value of a worker that has paused."""

    result: AgentResult


@dataclass(frozen=True, kw_only=True)
class Means:
    """What a run lends to each of its steps."""

    tools: Mapping[str, Tool]
    parallel: bool
    oversight: Oversight
    waiting: Waiting
    metrics: AgentMetrics
    span: Span
    perform: Perform
    show: Callable[[ToolCall, object], Awaitable[Result]]
    """Turns a call's value, or its error, into its message."""
    doubt: Callable[[ToolCall, list[Message]], Awaitable[str | None]]
    """Why the user does not seem to have asked for a call, given the step's messages so far."""


def _close_span(outcome: Outcome) -> None:
    span = outcome.job.scope.span
    if isinstance(outcome.value, Raised):
        span.fail(type(outcome.value.error).__name__)
    elif not isinstance(outcome.value, Waits):
        span.result(outcome.value)
    span.end()


class Calls:
    """`state` and `results` are those that a pause left, or are empty. Both are kept up to date."""

    def __init__(
        self,
        means: Means,
        calls: Sequence[ToolCall],
        state: Unfinished,
        results: Mapping[str, Result],
    ) -> None:
        self._means, self._state = means, state
        self.calls = list(calls)
        """Each as it was made, with any changes by `approve`."""
        self.results = {n: results[c.id] for n, c in enumerate(calls) if c.id in results}
        """By the call's place in the step."""
        self._broken = False
        state.pending.clear()

    @property
    def is_paused(self) -> bool:
        return bool(self._state.pending or self._state.workers)

    async def events(self) -> AsyncGenerator[AgentEvent, None]:
        means, state = self._means, self._state
        left = [index for index in range(len(self.calls)) if index not in self.results]
        jobs: dict[int, Job] = {}
        for place, index in enumerate(left, 1):
            call = self.calls[index]
            yield ToolCalled(call)
            means.metrics.tool_calls += 1
            # Whoever decided on a call has seen which of the others were refused.
            is_decided = call.id in state.decisions and not self._broken
            if state.failed and not is_decided and call.id not in state.workers:
                self.results[index] = Result.error(call, _SKIPPED)
                yield ToolRejected(call, _SKIPPED)
                continue
            admitted = await self._admit(call)
            for event in findings(means.oversight):
                yield event
            if isinstance(admitted, Job):
                jobs[index] = admitted
                self.calls[index] = admitted.scope.call
            elif isinstance(admitted, str):
                yield await self._reject(index, admitted)
            else:
                state.pending.append(call.id)
                await self._look_ahead(left[place:])
            if jobs and (state.failed or state.pending or not self._together(left[place - 1 :])):
                async with aclosing(self._run(jobs)) as events:
                    async for event in events:
                        yield event
                if any(job.scope.call.id in state.workers for job in jobs.values()):
                    return
                jobs = {}
            if state.pending:
                return

    def _together(self, indices: Sequence[int]) -> bool:
        """Whether the first of these calls waits for the second, to run beside it."""
        tools = [self._means.tools.get(self.calls[index].name) for index in indices[:2]]
        return self._means.parallel and len(tools) == 2 and all(t and t.parallel for t in tools)

    async def _admit(self, call: ToolCall) -> object:
        """The job, `PAUSE`, or why it may not run."""
        means, state = self._means, self._state
        if call.id in state.workers:
            worker = Paused(state.workers.pop(call.id))
            worker.decide({each.id: state.decisions.pop(each.id) for each in worker.pending})
            return await self._prepare(call, worker)
        if call.id in state.decisions:
            decision = state.decisions.pop(call.id)
            if not (decision is True or isinstance(decision, dict)):
                return refusal(decision)
            if isinstance(decision, dict):
                call.arguments.clear()
                call.arguments.update(decision)
            job = await self._prepare(call)
            self._broken |= isinstance(job, str)
            return job
        if (doubt := await self._doubt(call)) is not None:
            return doubt
        asked = copy.deepcopy(call.arguments)
        job = await self._prepare(call)
        if isinstance(job, str) or means.oversight.is_abandoned():
            return job
        if (verdict := await means.oversight.verdict(means.waiting, call)) is not True:
            return verdict
        return job if call.arguments == asked else await self._prepare(call)

    async def _doubt(self, call: ToolCall) -> str | None:
        if isinstance(self._arguments(call), str):
            return None
        so_far = [turn("", self.calls), *(result.shown for result in self.results.values())]
        return await self._means.doubt(call, so_far)

    async def _look_ahead(self, indices: Sequence[int]) -> None:
        """Adds the calls that wait right behind a pending one, so that one pause serves all."""
        means = self._means
        for index in indices:
            call = copy.deepcopy(self.calls[index])
            if (
                isinstance(self._arguments(call), str)
                or await self._doubt(call) is not None
                or await means.oversight.verdict(means.waiting, call) is not PAUSE
            ):
                return
            self.calls[index] = call
            self._state.pending.append(call.id)

    def _arguments(self, call: ToolCall) -> dict[str, object] | str:
        tools = self._means.tools
        if (tool := tools.get(call.name)) is None:
            return f"there is no tool named {call.name}; the tools are {', '.join(tools)}"
        if call.error and not call.arguments:
            return call.error
        try:
            return tool._prepare(copy.deepcopy(call.arguments))
        except (TypeError, ValueError, ArithmeticError) as error:
            return str(error)

    async def _prepare(self, call: ToolCall, worker: Paused | None = None) -> Job | str:
        if isinstance(arguments := self._arguments(call), str):
            return arguments
        tool, oversight = self._means.tools[call.name], self._means.oversight
        as_made = replace(call, arguments=copy.deepcopy(call.arguments))
        arguments |= dict.fromkeys(tool._contexts, ToolContext(oversight.context, call))
        function, conditions = unguarded(tool.function)
        if worker is None:
            fault = await oversight.check(self._means.waiting, conditions, "pre", arguments, call)
            if fault is not None:
                return fault
        scope = Scope(oversight, as_made, is_worker=tool._worker is not None, paused=worker)
        return Job(tool, function, arguments, scope)

    async def _run(self, jobs: Mapping[int, Job]) -> AsyncGenerator[AgentEvent, None]:
        means = self._means
        for event in findings(means.oversight):
            yield event
        began = time.monotonic()
        values = {}
        with ExitStack() as spans:
            for index, job in jobs.items():
                job.scope.expires = began + (job.tool.timeout or math.inf)
                job.scope.span = spans.enter_context(means.span.tool(job.scope.call))
                self.results[index] = Result.error(
                    job.scope.call,
                    "the tool ran, and the run stopped before its result was accepted",
                )
            try:
                progress = means.waiting.together(list(jobs.values()), means.perform)
                async with aclosing(progress):
                    async for report in progress:
                        if isinstance(report, Outcome):
                            values[id(report.job)] = report.value
                            _close_span(report)
                        else:
                            yield report
            except BaseException:
                for job in jobs.values():
                    job.scope.expires = -math.inf
                raise
            means.metrics.tool_time += time.monotonic() - began
        for index, job in jobs.items():
            async for event in self._accept(index, job, values[id(job)]):
                yield event

    async def _accept(
        self, index: int, job: Job, value: object
    ) -> AsyncGenerator[AgentEvent, None]:
        means, call, fault = self._means, job.scope.call, job.scope.refusal
        job.scope.expires = -math.inf if isinstance(value, Raised) and value.late else math.inf
        if isinstance(value, Waits):
            self._state.workers[call.id] = value.result.history
            del self.results[index]
            return
        if fault is None and not isinstance(value, Raised):
            conditions = unguarded(job.tool.function)[1]
            broken = await means.oversight.check(
                means.waiting, conditions, "post", value, call, job.arguments
            )
            fault = None if broken is None else ("post", broken)
        for event in findings(means.oversight):
            yield event
        self._broken |= bool(fault) or isinstance(value, Raised)
        if fault and fault[0] == "pre":
            yield await self._reject(index, fault[1])
        elif fault:
            yield await self._fail(index, ValueError(fault[1]))
        elif isinstance(value, Raised):
            yield await self._fail(index, value.error)
        else:
            self.results[index] = await means.show(call, value)
            self._state.plan.fill(call, value)
            yield ToolReturned(call, value, text_of(self.results[index].shown["content"]))

    async def _reject(self, index: int, reason: str) -> ToolRejected:
        await self._record(index, reason)
        return ToolRejected(self.calls[index], reason)

    async def _fail(self, index: int, error: BaseException) -> ToolFailed:
        await self._record(index, described(error))
        return ToolFailed(self.calls[index], error)

    async def _record(self, index: int, reason: str) -> None:
        self._state.failed = True
        self._means.metrics.tool_errors += 1
        self.results[index] = await self._means.show(self.calls[index], f"Error: {reason}")
