"""Conditions on a task, a call, its result and the answer."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, TypeVar

from .._tools import Tool
from ..errors import InvalidArgumentError

Kind: TypeAlias = Literal["task", "pre", "post", "answer"]
Predicate: TypeAlias = Callable[..., object]
_F = TypeVar("_F", bound=Callable[..., Any])


class ContractPolicy(enum.Enum):
    """What a condition that does not hold leads to, as in C++26."""

    IGNORE = "ignore"
    """Conditions are not evaluated."""
    OBSERVE = "observe"
    """The handler is called, and the run goes on."""
    ENFORCE = "enforce"
    """The handler is called, and the run stops."""
    QUICK_ENFORCE = "quick_enforce"
    """The run stops, and no handler is called."""


@dataclass(frozen=True)
class Condition:
    kind: Kind
    predicate: Predicate
    message: str

    def __post_init__(self) -> None:
        if not callable(self.predicate) or inspect.iscoroutinefunction(self.predicate):
            raise InvalidArgumentError(
                f"{self.kind}: a condition must be a function, and not async"
            )

    def fault(self, value: object, arguments: object = None) -> str | None:
        """A predicate that raises does not hold."""
        try:
            both = self.kind == "post" and _takes_two(self.predicate)
            return None if self.predicate(*(value, arguments)[: 1 + both]) else self.message
        except Exception as error:
            return f"{self.message} ({type(error).__name__}: {error})"


def _takes_two(predicate: Predicate) -> bool:
    parameters = (
        inspect.signature(predicate).parameters.values() if inspect.isfunction(predicate) else ()
    )
    return sum(parameter.default is parameter.empty for parameter in parameters) == 2


def listed(kind: Kind, given: Iterable[Predicate | tuple[Predicate, str]]) -> list[Condition]:
    pairs = (
        entry if isinstance(entry, tuple) else (entry, f"{kind} condition {n} does not hold")
        for n, entry in enumerate(given, 1)
    )
    return [Condition(kind, *pair) for pair in pairs]


def _attach(condition: Condition) -> Callable[[_F], _F]:
    def attach(target: Any) -> Any:
        # Decorators apply from the bottom, and conditions are checked from the top.
        if isinstance(target, Tool):
            return replace(target, _conditions=(condition, *target._conditions))
        target._inferna_conditions = (condition, *getattr(target, "_inferna_conditions", ()))
        return target

    return attach


def pre(
    predicate: Predicate, message: str = "its precondition does not hold"
) -> Callable[[_F], _F]:
    """A condition on the dict of a tool's arguments, with their defaults.

    A `ContractAgent` applies its policy to it. Any other agent rejects the call.
    """
    return _attach(Condition("pre", predicate, message))


def post(
    predicate: Predicate, message: str = "its postcondition does not hold"
) -> Callable[[_F], _F]:
    """A condition on a tool's result or, if it takes two parameters, on that and the arguments.

    A `ContractAgent` applies its policy to it. Any other agent takes the call to have failed.
    """
    return _attach(Condition("post", predicate, message))
