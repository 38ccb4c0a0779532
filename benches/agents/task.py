"""A task, and what solving it takes."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from inferna.agents import AgentResult, ToolReturned

_V = TypeVar("_V")
# How the names of the tools that change something start.
_ACTIONS = ("set_", "lock_", "cancel_", "book_hotel", "reserve_", "water_", "close_", "page_")


@dataclass(frozen=True)
class Task:
    text: str
    results: Sequence[object]
    """What the calls that it needs return. Each must have been returned by some call."""
    answer: Sequence[object] = ()
    """What the answer must mention, where the task is a question."""

    def is_solved(self, result: AgentResult) -> bool:
        """An action that was not asked for, or is done twice, also fails it."""
        steps = [step for step in result.steps if isinstance(step, ToolReturned)]
        done = Counter(step.value for step in steps if step.call.name.startswith(_ACTIONS))
        answer = str(result.answer).lower().replace(",", "")
        facts = (
            rf"(?<![\w.]){re.escape(str(fact).lower())}(?!\d|\.\d*[1-9])" for fact in self.answer
        )
        return (
            all(value in [step.value for step in steps] for value in self.results)
            and done <= Counter(self.results)
            and all(re.search(fact, answer) for fact in facts)
        )


class Kit(NamedTuple):
    tools: list[Callable[..., Any]]
    tasks: list[Task]


def ask(text: str, *results: object) -> Task:
    """A question whose answer is the last call's result."""
    return Task(text, results, results[-1:])


def ask_both(text: str, *results: object) -> Task:
    return Task(text, results, results)


def do(text: str, *results: object) -> Task:
    return Task(text, results)


def find(table: Mapping[str, _V], key: str) -> _V:
    """Ignores letter case, as a real service would."""
    for name, value in table.items():
        if name.lower() == key.strip().lower():
            return value
    raise LookupError(f"{key!r} was not found")
