"""What an agent's runs share, and what each starts from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._tools import Tool
from ..response import ToolCall
from ._events import ContractViolated
from ._history import History
from ._oversight import Condition, ContractPolicy, Scope
from ._pauses import Paused
from ._strategies import Strategy
from ._waiting import Waiting


@dataclass(frozen=True, kw_only=True)
class Setup:
    model: Any
    name: str
    tools: Mapping[str, Tool]
    strategy: Callable[[Any], Strategy]
    """Chosen for the model when a run starts, since a server may have to be asked."""
    system_prompt: str | None
    answer_type: Any
    max_steps: int
    max_repeats: int
    max_tools: int | None
    max_result_tokens: int | None
    max_history_tokens: int | None
    parallel_calls: bool
    cautious: bool
    approve: Callable[[ToolCall], object] | None
    trace_content: bool | None
    options: Mapping[str, Any]
    policy: ContractPolicy | None = None
    conditions: Sequence[Condition] = ()
    violation_handler: Callable[[ContractViolated], object] | None = None


@dataclass(frozen=True, kw_only=True)
class Start:
    history: History
    paused: Paused | None
    """The step to go on with, which `history` stops short of."""
    context: object
    outer: Scope | None
    """The call of a tool that this run is part of."""
    waiting: Waiting
    streamed: bool
    """Whether anybody reads its events as they come."""
