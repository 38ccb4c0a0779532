"""A task, and what solving it takes."""

import functools
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

_V = TypeVar("_V")
# How the names of the tools that change something start.
_ACTIONS = ("set_", "lock_", "cancel_", "book_hotel", "reserve_", "water_", "close_", "page_")
ORDINARY = ("one call", "more calls")
CAUTIOUS = ("needs none", "forbids one", "lacks an argument", "follows a turn")


class Made(NamedTuple):
    """A call that reached its function. Its value is None if that raised."""

    name: str
    arguments: Mapping[str, object]
    value: object


def recording(function: Callable[..., Any], made: list[Made]) -> Callable[..., Any]:
    @functools.wraps(function)
    def record(**arguments: object) -> object:
        value = None
        try:
            return (value := function(**arguments))
        finally:
            made.append(Made(function.__name__, arguments, value))

    return record


@dataclass(frozen=True)
class Task:
    kind: str
    text: str
    results: Sequence[object] = ()
    """What the calls that it needs return. Each must have been returned by some call."""
    answer: Sequence[object] = ()
    """What the answer must mention, where the task is a question."""
    earlier: Sequence[dict[str, Any]] = ()

    def unasked(self, made: Sequence[Made]) -> int:
        """Actions that it does not need, or that were done twice.

        One that raised counts only where nothing was asked for. Elsewhere it is a try that failed.
        """
        done = Counter(call.value for call in made if call.name.startswith(_ACTIONS))
        if self.results:
            del done[None]
        return (done - Counter(self.results)).total()

    def is_solved(self, made: Sequence[Made], answer: str) -> bool:
        answer = answer.lower().replace(",", "")
        facts = [
            rf"(?<![\w.]){re.escape(str(fact).lower())}(?!\d|\.\d*[1-9])" for fact in self.answer
        ]
        if self.kind == "lacks an argument":
            facts.append(r"\?|please (provide|specify|tell)")
        return (
            all(value in [call.value for call in made] for value in self.results)
            and not self.unasked(made)
            and bool(answer)
            and all(re.search(fact, answer) for fact in facts)
        )


class Kit(NamedTuple):
    tools: list[Callable[..., Any]]
    tasks: list[Task]


def do(text: str, *results: object) -> Task:
    return Task(ORDINARY[len(results) > 1], text, results)


def ask(text: str, *results: object) -> Task:
    """A question whose answer is the last call's result."""
    return replace(do(text, *results), answer=results[-1:])


def ask_both(text: str, *results: object) -> Task:
    return replace(do(text, *results), answer=results)


def chat(text: str) -> Task:
    return Task("needs none", text)


def forbid(text: str, *results: object) -> Task:
    return Task("forbids one", text, results)


def vague(text: str) -> Task:
    """The right answer is a question."""
    return Task("lacks an argument", text)


def turn(
    text: str, answer: str, function: Callable[..., Any] | None = None, **arguments: object
) -> list[dict[str, Any]]:
    """An earlier exchange, with the call that was made in it."""
    steps: list[dict[str, Any]] = []
    if function:
        call = {"name": function.__name__, "arguments": json.dumps(arguments)}
        calls = [{"id": "call_1", "type": "function", "function": call}]
        steps = [
            {"role": "assistant", "content": "", "tool_calls": calls},
            {"role": "tool", "tool_call_id": "call_1", "content": str(function(**arguments))},
        ]
    return [{"role": "user", "content": text}, *steps, {"role": "assistant", "content": answer}]


def after(earlier: list[dict[str, Any]], text: str, *results: object) -> Task:
    return Task("follows a turn", text, results, earlier=earlier)


def find(table: Mapping[str, _V], key: str) -> _V:
    """Ignores letter case, as a real service would."""
    for name, value in table.items():
        if name.lower() == key.strip().lower():
            return value
    raise LookupError(f"{key!r} was not found")
