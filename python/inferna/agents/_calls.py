"""Runs the calls of one step: in order, each checked just before it runs, until one fails."""

from __future__ import annotations

import copy
import math
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from .._tools import Tool
from ..response import ToolCall
from ._contracts import unguarded
from ._events import (
    AgentEvent,
    AgentMetrics,
    StopError,
    ToolCalled,
    ToolFailed,
    ToolRejected,
    ToolReturned,
)
from ._oversight import Oversight, Scope
from ._waiting import Job, Raised, Waiting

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


class Calls:
    """`show` turns a call's value, or its error, into what the model is shown."""

    def __init__(
        self,
        calls: Sequence[ToolCall],
        tools: Mapping[str, Tool],
        parallel: bool,
        oversight: Oversight,
        waiting: Waiting,
        metrics: AgentMetrics,
        show: Callable[[ToolCall, object], Awaitable[str]],
    ) -> None:
        self._tools, self._parallel, self._oversight = tools, parallel, oversight
        self._waiting, self._metrics, self._show = waiting, metrics, show
        self.calls = list(calls)
        """Each as it was made, with any changes by `approve`."""
        self.shown = ["Error: the run stopped"] * len(calls)
        self.values: dict[str, Any] = {}
        """Of those that worked, by id."""
        self.failed = False

    async def events(self) -> AsyncGenerator[AgentEvent, None]:
        jobs: dict[int, Job] = {}
        for index, call in enumerate(list(self.calls)):
            yield ToolCalled(call)
            self._metrics.tool_calls += 1
            if self.failed:
                self.shown[index] = f"Error: {_SKIPPED}"
                yield ToolRejected(call, _SKIPPED)
                continue
            admitted = await self._admit(call)
            for event in findings(self._oversight):
                yield event
            if isinstance(admitted, Job):
                jobs[index] = admitted
                self.calls[index] = admitted.scope.call
            else:
                yield await self._reject(index, admitted)
            if jobs and (self.failed or not self._together(index, index + 1)):
                async for event in self._run(jobs):
                    yield event
                jobs = {}

    def _together(self, *indices: int) -> bool:
        tools = (self._tools.get(self.calls[index].name) for index in indices)
        return (
            self._parallel
            and max(indices) < len(self.calls)
            and all(t and t.parallel for t in tools)
        )

    async def _admit(self, call: ToolCall) -> Job | str:
        """The job, or why it may not run."""
        asked = copy.deepcopy(call.arguments)
        job = await self._prepare(call)
        if isinstance(job, str) or self._oversight.is_abandoned():
            return job
        if (refusal := await self._oversight.refusal(self._waiting, call)) is not None:
            return refusal
        return job if call.arguments == asked else await self._prepare(call)

    async def _prepare(self, call: ToolCall) -> Job | str:
        if (tool := self._tools.get(call.name)) is None:
            return f"there is no tool named {call.name}; the tools are {', '.join(self._tools)}"
        try:
            arguments = tool._prepare(copy.deepcopy(call.arguments))
        except (TypeError, ValueError, ArithmeticError) as error:
            return str(error)
        function, conditions = unguarded(tool.function)
        fault = await self._oversight.check(self._waiting, conditions, "pre", arguments, call)
        as_made = replace(call, arguments=copy.deepcopy(call.arguments))
        return (
            Job(tool, function, arguments, Scope(self._oversight, as_made))
            if fault is None
            else fault
        )

    async def _run(self, jobs: Mapping[int, Job]) -> AsyncGenerator[AgentEvent, None]:
        for event in findings(self._oversight):
            yield event
        began = time.monotonic()
        for index, job in jobs.items():
            job.scope.expires = began + (job.tool.timeout or math.inf)
            self.shown[index] = (
                "Error: the tool ran, and the run stopped before its result was accepted"
            )
        try:
            values = await self._waiting.run(list(jobs.values()))
        except BaseException:
            for job in jobs.values():
                job.scope.expires = -math.inf
            raise
        self._metrics.tool_time += time.monotonic() - began
        for (index, job), value in zip(jobs.items(), values, strict=True):
            call, refusal = job.scope.call, job.scope.refusal
            job.scope.expires = -math.inf if isinstance(value, Raised) and value.late else math.inf
            if refusal is None and not isinstance(value, Raised):
                conditions = unguarded(job.tool.function)[1]
                fault = await self._oversight.check(
                    self._waiting, conditions, "post", value, call, job.arguments
                )
                refusal = None if fault is None else ("post", fault)
            for event in findings(self._oversight):
                yield event
            if refusal and refusal[0] == "pre":
                yield await self._reject(index, refusal[1])
            elif refusal or isinstance(value, Raised):
                error = ValueError(refusal[1]) if refusal else value.error
                await self._fail(index, f"{type(error).__name__}: {error}")
                yield ToolFailed(call, error)
            else:
                self.values[call.id] = value
                self.shown[index] = await self._show(call, value)
                yield ToolReturned(call, value, self.shown[index])

    async def _reject(self, index: int, reason: str) -> ToolRejected:
        await self._fail(index, reason)
        return ToolRejected(self.calls[index], reason)

    async def _fail(self, index: int, reason: str) -> None:
        self.failed = True
        self._metrics.tool_errors += 1
        self.shown[index] = await self._show(self.calls[index], f"Error: {reason}")
