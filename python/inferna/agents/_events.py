"""What an agent reports as it works, and at the end."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeAlias

from ..response import T_co, ToolCall
from ._model import Message

StopReason: TypeAlias = Literal[
    "answered",
    "paused",
    "max_steps",
    "loop",
    "length",
    "context",
    "contract",
    "invalid",
    "cancelled",
]


class StopError(Exception):
    """Ends a run from within."""

    def __init__(self, reason: StopReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class AgentEvent:
    """The base of the events."""


@dataclass(frozen=True)
class Thought(AgentEvent):
    """What the model reasoned, or said beside its calls."""

    text: str


@dataclass(frozen=True)
class AnswerDelta(AgentEvent):
    """More of the answer's text. If the model then makes a call, that text was a `Thought`."""

    text: str


@dataclass(frozen=True)
class WorkerEvent(AgentEvent):
    """An event of an agent that runs as a tool."""

    name: str
    """The worker's, as its supervisor knows it."""
    event: AgentEvent


@dataclass(frozen=True)
class ToolsChosen(AgentEvent):
    """There are too many tools to offer, so the model is shown the likeliest."""

    names: list[str]


@dataclass(frozen=True)
class ToolCalled(AgentEvent):
    """The model asks for a call. One of the next three events follows, unless the run stops."""

    call: ToolCall


@dataclass(frozen=True)
class ToolReturned(AgentEvent):
    """A tool has run."""

    call: ToolCall
    value: Any
    text: str
    """What the model is shown, which may be cut."""


@dataclass(frozen=True)
class ToolFailed(AgentEvent):
    """A tool has raised or timed out. The model is shown the error."""

    call: ToolCall
    error: BaseException


@dataclass(frozen=True)
class ToolRejected(AgentEvent):
    """A call was not run: for its arguments, a doubt, a condition, approval or a failure."""

    call: ToolCall
    reason: str


@dataclass(frozen=True)
class ContractViolated(AgentEvent):
    """A condition does not hold."""

    kind: Literal["task", "pre", "post", "answer"]
    message: str
    call: ToolCall | None = None


@dataclass(frozen=True)
class HistoryTrimmed(AgentEvent):
    """The history was shortened to fit its budget."""

    tokens: int
    """How many were removed."""


@dataclass(frozen=True)
class Answered(AgentEvent, Generic[T_co]):
    """The last event of a run that succeeded."""

    result: AgentResult[T_co]


@dataclass(frozen=True)
class Stopped(AgentEvent, Generic[T_co]):
    """The last event of any other run."""

    result: AgentResult[T_co]


Event: TypeAlias = (
    Thought
    | AnswerDelta
    | WorkerEvent
    | ToolsChosen
    | ToolCalled
    | ToolReturned
    | ToolFailed
    | ToolRejected
    | ContractViolated
    | HistoryTrimmed
    | Answered[T_co]
    | Stopped[T_co]
)
"""Every `AgentEvent`. Narrowed from a union, and not from their base, a result keeps its type."""


@dataclass(kw_only=True)
class AgentMetrics:
    """What a run took. Times are in seconds."""

    iterations: int = 0
    """The model's turns."""
    tool_calls: int = 0
    tool_errors: int = 0
    """Calls that failed or were rejected."""
    prompt_tokens: int = 0
    cached_tokens: int = 0
    """The prompt tokens that did not have to be read again."""
    generated_tokens: int = 0
    model_time: float = 0
    tool_time: float = 0
    total_time: float = 0


@dataclass(frozen=True, kw_only=True)
class AgentResult(Generic[T_co]):
    """How a run ended."""

    answer: T_co | None
    """Text, or an instance of `answer_type`. A run that stopped has its best answer, or None."""
    stop_reason: StopReason
    error: str | None
    """Why it did not succeed."""
    steps: list[AgentEvent] = field(repr=False)
    """Every event before the last, but for `AnswerDelta` and `WorkerEvent`."""
    metrics: AgentMetrics
    history: list[Message] = field(repr=False)
    """The conversation as JSON data in OpenAI's form, which any agent can continue."""
    transcript: list[Message] = field(default_factory=list, repr=False)
    """The same, with nothing trimmed or cut."""
    pending: list[ToolCall] = field(default_factory=list)
    """The calls that a paused run waits for a decision on, with those of its workers."""

    @property
    def success(self) -> bool:
        """Whether the model answered of its own accord, within the limits and any contract."""
        return self.stop_reason == "answered"

    def __str__(self) -> str:
        return str(self.error if self.answer is None else self.answer)
