"""The kinds of agent, which differ in how they ask the model and in what they check."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeAlias, Unpack, cast, overload

from .. import _arguments
from .._specs import TEXT
from .._tools import Tool, tool
from ..errors import InvalidArgumentError
from ..llm import LLM
from ..response import T_co, ToolCall
from ._contracts import listed
from ._events import ContractViolated
from ._history import History
from ._loop import Run
from ._model import ChatModel
from ._options import AgentOptions, AnswerType, Conditions, ConstrainedOptions, ContractOptions
from ._oversight import ContractPolicy, Scope, current_scope
from ._pauses import Paused
from ._remote import RemoteModel, as_model
from ._runner import NOT_GIVEN, Events, Opening, Runner, opened
from ._setup import Setup, Start
from ._strategies import NativeCalls, Planning, Strategy, Thinking
from ._waiting import Waiting

if TYPE_CHECKING:
    import openai

Model: TypeAlias = "ChatModel | str | openai.OpenAI | openai.AsyncOpenAI"
Tools: TypeAlias = Iterable[Tool | Callable[..., Any]]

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


class Agent(Runner[T_co]):
    """Calls tools in the model's own format, and lets the model decide when. It suits a model that
    was trained to call tools.

    An agent keeps nothing between runs, so threads and tasks can share it.

    Args:
        llm: An `LLM`, a server's URL, an `openai` client, or any `ChatModel`.
        tools: Tools, or functions to make tools of.
        model: Which of a server's models to use, if it has several.
        name: What traces call it. The default is the name of its class.
        system_prompt: Instructions for every task.
        answer_type: A type or JSON Schema that the answer must fit, as for `response_format`.
        max_steps: The model's turns with tools. One more, without them, asks for its best answer.
        max_repeats: How many calls with one tool, arguments and result count as a loop.
        max_tools: How many tools the model is offered. Of more, the likeliest are chosen.
        max_result_tokens: Where a result is cut. The default is a third of the room, up to 4,096.
        max_history_tokens: The most tokens in a prompt. The default is all that the context holds.
        parallel_calls: Whether the model may make several calls in a step. They run in order, and
            together only where their tools are `parallel`.
        cautious: Whether to hold back calls that the user does not seem to have asked for.
        approve: Given each call just before it runs, also those of agents that its tools run. True
            allows it, a text says why not, and `PAUSE` stops the run until `resume`. It may be
            async, and may edit the arguments.
        trace_content: Whether spans hold messages, arguments and results.
        **options: How to generate. `temperature` is 0 and `max_tokens` 1,024 unless given.
    """

    @overload
    def __init__(
        self: Agent[str], llm: Model, tools: Tools = (), **options: Unpack[AgentOptions]
    ) -> None: ...

    @overload
    def __init__(
        self,
        llm: Model,
        tools: Tools = (),
        *,
        answer_type: AnswerType[T_co],
        **options: Unpack[AgentOptions],
    ) -> None: ...

    def __init__(
        self,
        llm: Model,
        tools: Tools = (),
        *,
        model: str | None = None,
        name: str | None = None,
        system_prompt: str | None = None,
        answer_type: Any = None,
        max_steps: int = 10,
        max_repeats: int = 2,
        max_tools: int | None = None,
        max_result_tokens: int | None = None,
        max_history_tokens: int | None = None,
        parallel_calls: bool = True,
        cautious: bool | None = None,
        approve: Callable[[ToolCall], object] | None = None,
        trace_content: bool | None = None,
        **options: Any,
    ) -> None:
        limits = [
            ("max_steps", max_steps, 1),
            ("max_repeats", max_repeats, 2),
            ("max_tools", max_tools, 1),
            ("max_result_tokens", max_result_tokens, 16),
            ("max_history_tokens", max_history_tokens, 16),
        ]
        for key, value, least in limits:
            if value is not None and not (isinstance(value, int) and value >= least):
                raise InvalidArgumentError(f"{key}: must be a whole number, at least {least}")
        llm = as_model(llm, model)
        if cautious is None:
            cautious = isinstance(llm, LLM | RemoteModel)
        if trace_content is not None:
            _arguments.expect("trace_content", trace_content, bool)
        if approve is not None and not callable(approve):
            raise InvalidArgumentError("approve: must be a function")
        options = _arguments.normalize(options)
        if taken := options.keys() & (_RESERVED | TEXT.load.keys()):
            raise InvalidArgumentError(f"{min(taken)}: is not an agent's option")
        _arguments.check(options)
        _arguments.plain({"response_format": answer_type})
        self._setup = Setup(
            model=llm,
            name=type(self).__name__ if name is None else _arguments.expect("name", name, str),
            tools=_by_name(tools),
            strategy=self._strategy,
            system_prompt=system_prompt,
            answer_type=answer_type,
            max_steps=max_steps,
            max_repeats=max_repeats,
            max_tools=max_tools,
            max_result_tokens=max_result_tokens,
            max_history_tokens=max_history_tokens,
            parallel_calls=parallel_calls,
            cautious=_arguments.expect("cautious", cautious, bool),
            approve=approve,
            trace_content=trace_content,
            options=options,
        )

    @staticmethod
    def _strategy(model: Any) -> Strategy:
        return NativeCalls()

    @property
    def tools(self) -> list[Tool]:
        """Its tools."""
        return list(self._setup.tools.values())

    def with_tools(self, tools: Tools) -> Self:
        """A copy that has these as well."""
        other = copy.copy(self)
        other._setup = replace(self._setup, tools=_by_name([*self.tools, *tools]))
        return other

    def _inside(self, start: Start, scope: Scope, task: str) -> Events:
        """Its run as a worker in that one."""
        paused = scope.paused
        opening = (History(paused.before, paused.before), paused) if paused else opened(task, None)
        return self._run(start.waiting, start.streamed, start.context, opening, scope)

    def _run(
        self,
        waiting: Waiting,
        streamed: bool,
        context: object,
        opening: Opening,
        outer: Scope | None = None,
    ) -> Events:
        outer = outer or current_scope.get()
        if context is NOT_GIVEN and outer:
            context = outer.oversight.context
        if context is NOT_GIVEN and (needy := self._needs_context()):
            raise InvalidArgumentError(f"context: is missing, and {needy} takes it")
        history, paused = opening
        if paused:
            self._check_tools(paused)
        start = Start(
            history=history,
            paused=paused,
            context=context,
            outer=outer,
            waiting=waiting,
            streamed=streamed,
        )
        return cast(Events, Run(self._setup, start).events())

    def _needs_context(self) -> str | None:
        names = (
            each.name if each._contexts else each._worker and each._worker._needs_context()
            for each in self.tools
        )
        return next(filter(None, names), None)

    def _check_tools(self, paused: Paused) -> None:
        """Another agent than the one that paused would lose the calls that were approved."""
        for call in paused.calls:
            own, worker = self._setup.tools.get(call.name), paused.workers.get(call.id)
            if worker and own and own._worker:
                own._worker._check_tools(worker)
            elif worker or (own is None and call.id in paused.state.pending):
                raise InvalidArgumentError(
                    f"history: waits for {call.name}, which this agent lacks"
                )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._setup.model!r}, tools={list(self._setup.tools)})"


def _with_grammar(name: str, model: Any, strategy: Strategy) -> Strategy:
    if not getattr(model, "is_constrained", True):
        raise InvalidArgumentError(f"{name}: needs a grammar, which only inferna's server takes")
    return strategy


class ConstrainedAgent(Agent[T_co]):
    """Asks in the way that suits the model. One with a format of calls of its own is asked as by
    `Agent`. Any other is shown worked examples, and held to a plan or an answer by a grammar.

    Args:
        llm: As for `Agent`.
        tools: Tools, or functions to make tools of.
        planning: `True` asks any model for plans, and `False` none.
        **options: Those of `Agent`.
    """

    @overload
    def __init__(
        self: ConstrainedAgent[str],
        llm: Model,
        tools: Tools = (),
        **options: Unpack[ConstrainedOptions],
    ) -> None: ...

    @overload
    def __init__(
        self,
        llm: Model,
        tools: Tools = (),
        *,
        answer_type: AnswerType[T_co],
        **options: Unpack[ConstrainedOptions],
    ) -> None: ...

    def __init__(
        self, llm: Model, tools: Tools = (), *, planning: bool | None = None, **options: Any
    ) -> None:
        super().__init__(llm, tools, **options)
        if planning is not None:
            _arguments.expect("planning", planning, bool)

        def strategy(model: Any) -> Strategy:
            # A model trained to call step by step does not nest calls, so its plans end early.
            suits = getattr(model, "tool_format", None) in (None, "generic")
            plans = suits if planning is None else planning
            return _with_grammar("planning", model, Planning()) if plans else NativeCalls()

        self._setup = replace(self._setup, strategy=strategy)


class ReActAgent(Agent[T_co]):
    """Shows worked examples, and has the model write a thought before each call and its answer."""

    if TYPE_CHECKING:
        # A subclass does not inherit the `str` of `self: Agent[str]`.
        @overload
        def __init__(
            self: ReActAgent[str], llm: Model, tools: Tools = (), **options: Unpack[AgentOptions]
        ) -> None: ...

        @overload
        def __init__(
            self,
            llm: Model,
            tools: Tools = (),
            *,
            answer_type: AnswerType[T_co],
            **options: Unpack[AgentOptions],
        ) -> None: ...

        def __init__(self, llm: Model, tools: Tools = (), **options: Any) -> None: ...

    @staticmethod
    def _strategy(model: Any) -> Strategy:
        return _with_grammar("ReActAgent", model, Thinking())


class ContractAgent(ConstrainedAgent[T_co]):
    """A `ConstrainedAgent` that applies a policy to the conditions of its tools, task and answer.

    Args:
        llm: As for `Agent`.
        tools: Tools, with any conditions from `pre` and `post`.
        policy: What a condition that does not hold leads to.
        task_preconditions: Functions of the task, each alone or paired with a message.
        answer_postconditions: The same, of the answer.
        violation_handler: Given each `ContractViolated`. The default logs a warning.
        **options: Those of `ConstrainedAgent`.
    """

    @overload
    def __init__(
        self: ContractAgent[str], llm: Model, tools: Tools = (), **options: Unpack[ContractOptions]
    ) -> None: ...

    @overload
    def __init__(
        self,
        llm: Model,
        tools: Tools = (),
        *,
        answer_type: AnswerType[T_co],
        **options: Unpack[ContractOptions],
    ) -> None: ...

    def __init__(
        self,
        llm: Model,
        tools: Tools = (),
        *,
        policy: ContractPolicy = ContractPolicy.ENFORCE,
        task_preconditions: Conditions = (),
        answer_postconditions: Conditions = (),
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
