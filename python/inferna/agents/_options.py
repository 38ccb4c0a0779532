"""The keyword arguments of each kind of agent, as a type checker sees them."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from .._option_types import AgentGenerationOptions, T
from ..response import ToolCall
from ._events import ContractViolated
from ._oversight import ContractPolicy, Predicate

AnswerType: TypeAlias = type[T] | Mapping[str, object] | None
Conditions: TypeAlias = Iterable[Predicate | tuple[Predicate, str]]


class AgentOptions(AgentGenerationOptions, total=False):
    model: str | None
    name: str | None
    system_prompt: str | None
    max_steps: int
    max_repeats: int
    max_tools: int | None
    max_result_tokens: int | None
    max_history_tokens: int | None
    parallel_calls: bool
    cautious: bool | None
    approve: Callable[[ToolCall], object] | None
    trace_content: bool | None


class ConstrainedOptions(AgentOptions, total=False):
    planning: bool | None


class ContractOptions(ConstrainedOptions, total=False):
    policy: ContractPolicy
    task_preconditions: Conditions
    answer_postconditions: Conditions
    violation_handler: Callable[[ContractViolated], object] | None
