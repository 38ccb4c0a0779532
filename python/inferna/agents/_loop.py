"""The one loop of every agent: ask the model, run its calls, and show it their results."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from .. import _native, _typed
from ..errors import ParseError
from ..response import ToolCall
from ._asking import Asker, Reading
from ._calls import Calls, Means, Result, findings
from ._caution import Caution
from ._events import (
    AgentEvent,
    AgentMetrics,
    AgentResult,
    AnswerDelta,
    Answered,
    HistoryTrimmed,
    StopError,
    Stopped,
    ToolsChosen,
    WorkerEvent,
)
from ._history import reply_to, turn
from ._oversight import Kind, Oversight
from ._pauses import Paused, Unfinished, stored
from ._pictures import joined, text_of
from ._plans import Plan
from ._prompts import Prompts
from ._results import written
from ._setup import Setup, Start
from ._strategies import Move, NativeCalls, Request
from ._tracing import Span
from ._workers import perform


class Run:
    def __init__(self, setup: Setup, start: Start) -> None:
        self._setup, self._start = setup, start
        self._waiting, self._history = start.waiting, start.history
        self._oversight = Oversight(
            setup.approve, setup.policy, setup.violation_handler, start.outer, start.context
        )
        self._metrics = AgentMetrics()
        self._turns = start.paused.state.turns if start.paused else 0
        self._seen: Counter[tuple[str, str, str]] = Counter()
        self._answer: Any = None
        self._pause: Unfinished | None = None

    async def events(self) -> AsyncGenerator[AgentEvent, None]:
        began = time.perf_counter()
        setup, outer = self._setup, self._start.outer
        steps = []
        stop = None
        parent = (outer.span if outer and outer.is_worker else Span()).within(setup.trace_content)
        with parent.agent(setup.name, setup.model) as span:
            try:
                await self._begin(span)
                async with aclosing(self._work()) as work:
                    async for event in work:
                        if not isinstance(event, AnswerDelta | WorkerEvent):
                            steps.append(event)
                        yield event
            except StopError as error:
                stop = error
                if error.reason != "paused":
                    span.fail(error.reason)
            span.usage(self._metrics.prompt_tokens, self._metrics.generated_tokens)
        self._metrics.total_time = time.perf_counter() - began
        history, transcript = self._history.messages, self._history.transcript
        if self._pause:
            history, transcript = stored(history, self._pause), stored(transcript, self._pause)
        result = AgentResult(
            answer=self._answer,
            stop_reason=stop.reason if stop else "answered",
            error=str(stop) if stop else None,
            steps=steps,
            metrics=self._metrics,
            history=history,
            transcript=transcript,
            pending=Paused(history).pending if self._pause else [],
        )
        yield Stopped(result) if stop else Answered(result)

    async def _begin(self, span: Span) -> None:
        setup = self._setup
        self._prompts = await self._waiting.offload(partial(Prompts, setup, self._history))
        self._asker = Asker(setup.model, self._waiting, self._metrics, span)
        self._caution = Caution(setup, self._history, self._asker)
        self._means = Means(
            tools=setup.tools,
            parallel=setup.parallel_calls,
            oversight=self._oversight,
            waiting=self._waiting,
            metrics=self._metrics,
            span=span,
            perform=partial(perform, self._start),
            show=self._show,
            doubt=self._caution.doubt,
        )

    async def _work(self) -> AsyncGenerator[AgentEvent, None]:
        event: AgentEvent
        if paused := self._start.paused:
            async with aclosing(self._act(paused)) as events:
                async for event in events:
                    yield event
        else:
            for event in await self._check("task", text_of(self._history.task["content"])):
                yield event
        if len(self._prompts.tools) < len(self._setup.tools):
            yield ToolsChosen([tool.name for tool in self._prompts.tools])
        caution, prompts, limit = self._caution, self._prompts, None
        while not caution.has_given_up:
            # What makes this the last turn, in which there are no tools.
            limit = self._limit()
            if removed := await self._waiting.offload(partial(prompts.fit, limit is not None)):
                yield HistoryTrimmed(removed)
            reading = Reading(prompts.strategy)
            asking = self._turn(prompts.request(limit is not None), reading, caution.answers_apart)
            async with aclosing(asking) as events:
                async for event in events:
                    yield event
            if limit or not reading.move.calls:
                break
            async with aclosing(self._act(reading.move)) as events:
                async for event in events:
                    await caution.watch(event)
                    yield event
        if caution.answers_apart:
            reading = Reading(NativeCalls())
            if chat := caution.request():
                async with aclosing(self._turn((chat, prompts.options), reading, False)) as events:
                    async for event in events:
                        yield event
            reading.append(caution.reply)
        for event in chain(await self._conclude(reading.move), reading.rest()):
            yield event
        if limit or not reading.move.whole:
            raise limit or StopError("length", "the answer was cut short by max_tokens")

    async def _turn(
        self, request: Request, reading: Reading, quiet: bool
    ) -> AsyncGenerator[AgentEvent, None]:
        # An answer that a condition may refuse is not shown before it has been checked.
        quiet = quiet or any(condition.kind == "answer" for condition in self._setup.conditions)
        live = self._start.streamed and not quiet
        async with aclosing(self._asker.stream(*request, live)) as items:
            async for item in items:
                for event in reading.add(item):
                    yield event
        self._metrics.iterations += 1
        self._turns += 1
        self._history.seen = len(self._history.steps)

    def _limit(self) -> StopError | None:
        for (name, _, _), count in self._seen.most_common(1):
            if count >= self._setup.max_repeats:
                return StopError(
                    "loop",
                    f"the model called {name} {count} times, with the same arguments and result",
                )
        if self._turns >= self._setup.max_steps:
            return StopError(
                "max_steps", f"the model had not answered after {self._setup.max_steps} steps"
            )
        return None

    async def _conclude(self, move: Move) -> Iterator[AgentEvent]:
        self._history.add(*[[turn(move.text, [])]] * 2)
        answer = self._parse(move)
        await self._oversight.check(self._waiting, self._setup.conditions, "answer", answer)
        if self._oversight.contract_stop() is None:
            self._answer = answer
        return findings(self._oversight)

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

    async def _act(self, move: Move | Paused) -> AsyncGenerator[AgentEvent, None]:
        """Runs a step's calls, and the rest of its plan for as long as they work."""
        if isinstance(move, Paused):
            text, state = text_of(move.turn["content"]), move.state
            done = {
                key: Result(each, move.whole.get(key, each)) for key, each in move.results.items()
            }
            step = Calls(self._means, move.calls, state, done)
        else:
            text, state = move.text, Unfinished(plan=move.later or Plan())
            step = Calls(self._means, move.calls, state, {})
        while step.calls:
            try:
                async with aclosing(step.events()) as events:
                    async for event in events:
                        yield event
                if step.is_paused:
                    self._pause = replace(state, turns=self._turns)
                    raise StopError("paused", "the run waits for a decision on its pending calls")
            finally:
                self._record(text, step)
            if state.failed:
                return
            text, state = "", Unfinished(plan=state.plan)
            step = Calls(self._means, state.plan.take(), state, {})

    def _record(self, text: str, step: Calls) -> None:
        """Only a pause leaves a call without a result."""
        results = [
            step.results.get(index) or Result.error(call, "the run stopped")
            for index, call in enumerate(step.calls)
            if index in step.results or not self._pause
        ]
        made = turn(text, step.calls)
        self._history.add(
            [made, *(result.shown for result in results)],
            [made, *(result.whole for result in results)],
        )

    async def _show(self, call: ToolCall, value: object) -> Result:
        text, pictures = written(value)
        self._seen[call.name, json.dumps(call.arguments, sort_keys=True), f"{text}{pictures}"] += 1
        shown = await self._waiting.offload(partial(self._prompts.result, call, text, pictures))
        return Result(shown, reply_to(call, joined(text, pictures)))

    async def _check(self, kind: Kind, value: object) -> Iterator[AgentEvent]:
        await self._oversight.check(self._waiting, self._setup.conditions, kind, value)
        return findings(self._oversight)
