"""The kinds of agent, which differ in how they ask the model and in what they check."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeAlias

from .. import _arguments
from .._specs import TEXT
from .._tools import Tool, tool
from ..errors import InvalidArgumentError
from ..response import ToolCall
from ._contracts import listed
from ._events import AgentEvent, AgentResult, Answered, ContractViolated, Stopped
from ._loop import Run, Setup
from ._model import ChatModel, Message
from ._oversight import ContractPolicy, Predicate
from ._strategies import NativeCalls, Planning, Strategy, Thinking
from ._waiting import Blocking, Concurrent, Waiting, drive

Tools: TypeAlias = Iterable[Tool | Callable[..., Any]]
Earlier: TypeAlias = AgentResult | Sequence[Message] | None

# The agent sets these itself.
_RESERVED = {
    "tool_choice",
    "parallel_tool_calls",
    "response_format",
    "grammar",
    "regex",
    "choices",
    "raw",
    "truncate",
}


def _by_name(tools: Tools) -> dict[str, Tool]:
    if not isinstance(tools, Iterable):
        raise InvalidArgumentError("tools: must be a list")
    named: dict[str, Tool] = {}
    for each in map(tool, tools):
        if named.setdefault(each.name, each) is not each:
            raise InvalidArgumentError(f"tools: two are named {each.name}")
    return named


class Agent:
    """Calls tools in the model's own format, and lets the model decide when. It suits a model that
    was trained to call tools.

    An agent keeps nothing between runs, so threads and tasks can share it.

    Args:
        llm: An `LLM`, or any `ChatModel`.
        tools: Tools, or functions to make tools of.
        system_prompt: Instructions for every task.
        answer_type: A type or JSON Schema that the answer must fit, as for `response_format`.
        max_steps: The model's turns with tools. One more, without them, asks for its best answer.
        max_repeats: How many calls with one tool, arguments and result count as a loop.
        max_result_tokens: Where a result is cut. The default is a third of the room, up to 4,096.
        max_history_tokens: The most tokens in a prompt. The default is all that the context holds.
        parallel_calls: Whether the model may make several calls in a step. They run in order, and
            together only where their tools are `parallel`.
        approve: Given each call just before it runs, also those of agents that its tools run. True
            allows it, and a text says why not. It may be async, and may edit the arguments.
        **options: How to generate. `temperature` is 0 and `max_tokens` 1,024 unless given.
    """

    _strategy: ClassVar[Strategy] = NativeCalls()

    def __init__(
        self,
        llm: ChatModel,
        tools: Tools = (),
        *,
        system_prompt: str | None = None,
        answer_type: Any = None,
        max_steps: int = 10,
        max_repeats: int = 2,
        max_result_tokens: int | None = None,
        max_history_tokens: int | None = None,
        parallel_calls: bool = True,
        approve: Callable[[ToolCall], object] | None = None,
        **options: Any,
    ) -> None:
        limits = [
            ("max_steps", max_steps, 1),
            ("max_repeats", max_repeats, 2),
            ("max_result_tokens", max_result_tokens, 16),
            ("max_history_tokens", max_history_tokens, 16),
        ]
        for name, value, least in limits:
            if value is not None and not (isinstance(value, int) and value >= least):
                raise InvalidArgumentError(f"{name}: must be a whole number, at least {least}")
        if not hasattr(llm, "count_tokens"):
            raise InvalidArgumentError(f"llm: must be an LLM, not {type(llm).__name__}")
        if approve is not None and not callable(approve):
            raise InvalidArgumentError("approve: must be a function")
        options = _arguments.normalize(options)
        if taken := options.keys() & (_RESERVED | TEXT.load.keys()):
            raise InvalidArgumentError(f"{min(taken)}: is not an agent's option")
        _arguments.check(options)
        _arguments.plain({"response_format": answer_type})
        self._setup = Setup(
            model=llm,
            tools=_by_name(tools),
            strategy=self._strategy,
            system_prompt=system_prompt,
            answer_type=answer_type,
            max_steps=max_steps,
            max_repeats=max_repeats,
            max_result_tokens=max_result_tokens,
            max_history_tokens=max_history_tokens,
            parallel_calls=parallel_calls,
            approve=approve,
            options=options,
        )

    @property
    def tools(self) -> list[Tool]:
        """Its tools."""
        return list(self._setup.tools.values())

    def with_tools(self, tools: Tools) -> Self:
        """A copy that has these as well."""
        other = copy.copy(self)
        other._setup = replace(self._setup, tools=_by_name([*self.tools, *tools]))
        return other

    def run(self, task: str, history: Earlier = None) -> AgentResult:
        """Works on a task. `history` is an earlier result, or its `history`, to continue."""
        *_, last = self.stream(task, history)
        return _result(last)

    def stream(self, task: str, history: Earlier = None) -> Iterator[AgentEvent]:
        """As `run`, yielding each event. The last has the `result`. It stops when reading does."""
        return drive(self._start(Blocking(), task, history).events())

    async def arun(self, task: str, history: Earlier = None) -> AgentResult:
        """As `run`, without blocking the event loop. Cancelling the task stops the work."""
        return _result([event async for event in self.astream(task, history)][-1])

    def astream(self, task: str, history: Earlier = None) -> AsyncIterator[AgentEvent]:
        """As `stream`, for `async for`."""
        return self._start(Concurrent(), task, history).events()

    def _start(self, waiting: Waiting, task: str, history: Earlier) -> Run:
        if not _arguments.expect("task", task, str).strip():
            raise InvalidArgumentError("task: is empty")
        earlier = history.history if isinstance(history, AgentResult) else history or []
        return Run(
            self._setup,
            waiting,
            task,
            [_arguments.expect("history", message, dict) for message in earlier],
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._setup.model!r}, tools={list(self._setup.tools)})"


def _result(last: AgentEvent) -> AgentResult:
    assert isinstance(last, Answered | Stopped)
    return last.result


class ConstrainedAgent(Agent):
    """Asks in the way that suits the model. One with a format of calls of its own is asked as by
    `Agent`. Any other is shown worked examples, and held to a plan or an answer by a grammar.

    Args:
        llm: An `LLM`, or any `ChatModel`.
        tools: Tools, or functions to make tools of.
        planning: `True` asks any model for plans, and `False` none.
        **options: Those of `Agent`.
    """

    def __init__(
        self, llm: ChatModel, tools: Tools = (), *, planning: bool | None = None, **options: Any
    ) -> None:
        super().__init__(llm, tools, **options)
        if planning is None:
            # A model trained to call step by step does not nest calls, so its plans end early.
            planning = getattr(llm, "tool_format", None) in (None, "generic")
        if _arguments.expect("planning", planning, bool):
            self._setup = replace(self._setup, strategy=Planning())


class ReActAgent(Agent):
    """Shows worked examples, and has the model write a thought before each call and its answer."""

    _strategy = Thinking()


class ContractAgent(ConstrainedAgent):
    """A `ConstrainedAgent` that applies a policy to the conditions of its tools, task and answer.

    Args:
        llm: An `LLM`, or any `ChatModel`.
        tools: Tools, with any conditions from `pre` and `post`.
        policy: What a condition that does not hold leads to.
        task_preconditions: Functions of the task, each alone or paired with a message.
        answer_postconditions: The same, of the answer.
        violation_handler: Given each `ContractViolated`. The default logs a warning.
        **options: Those of `ConstrainedAgent`.
    """

    def __init__(
        self,
        llm: ChatModel,
        tools: Tools = (),
        *,
        policy: ContractPolicy = ContractPolicy.ENFORCE,
        task_preconditions: Iterable[Predicate | tuple[Predicate, str]] = (),
        answer_postconditions: Iterable[Predicate | tuple[Predicate, str]] = (),
        violation_handler: Callable[[ContractViolated], object] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(llm, tools, **options)
        self._setup = replace(
            self._setup,
            policy=_arguments.expect("policy", policy, ContractPolicy),
            conditions=listed("task", task_preconditions) + listed("answer", answer_postconditions),
            violation_handler=violation_handler,
        )
