"""Puts conditions on a function, so that they hold wherever a run comes to call it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from .._tools import Tool
from ._oversight import Condition, Kind, Predicate, Resolver, Scope, current_scope
from ._waiting import Blocking, Concurrent, complete

_F = TypeVar("_F", bound=Callable[..., Any])


def listed(kind: Kind, given: Iterable[Predicate | tuple[Predicate, str]]) -> list[Condition]:
    pairs = (
        entry if isinstance(entry, tuple) else (entry, f"{kind} condition {n} does not hold")
        for n, entry in enumerate(given, 1)
    )
    return [Condition(kind, *pair) for pair in pairs]


def unguarded(function: Any) -> tuple[Callable[..., Any], Sequence[Condition]]:
    """The function inside a guard, and its conditions, for a caller that checks them itself."""
    if inspect.ismethod(function):
        inner, conditions = unguarded(function.__func__)
        return functools.partial(inner, function.__self__) if conditions else function, conditions
    guard, conditions = getattr(function, "_inferna_guard", (None, ()))
    # `functools.wraps` copies the attribute to wrappers that are not ours.
    return (vars(function)["__wrapped__"], conditions) if guard is function else (function, ())


def _arguments(function: Callable[..., Any], args: Any, kwargs: Any) -> dict[str, Any]:
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    named: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        is_rest = bound.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
        named.update(value if is_rest else {name: value})
    return named


def _guard(function: Callable[..., Any], conditions: Sequence[Condition]) -> Callable[..., Any]:
    """Checks the conditions when some tool calls the function. Outside a run it only calls it."""

    async def check(
        waiting: Resolver, scope: Scope, kind: Kind, value: object, named: object
    ) -> None:
        fault = await scope.oversight.check(waiting, conditions, kind, value, scope.call, named)
        if fault is not None:
            scope.refusal = scope.refusal or (kind, fault)
            raise ValueError(fault)

    async def check_later(scope: Scope, pending: Any, named: object) -> Any:
        await check(Concurrent(), scope, "post", value := await pending, named)
        return value

    def plain(*args: Any, **kwargs: Any) -> Any:
        if (scope := current_scope.get()) is None:
            return function(*args, **kwargs)
        named = _arguments(function, args, kwargs)
        complete(check(Blocking(), scope, "pre", named, named))
        if inspect.isawaitable(value := function(*args, **kwargs)):
            return check_later(scope, value, named)
        complete(check(Blocking(), scope, "post", value, named))
        return value

    async def asynchronous(*args: Any, **kwargs: Any) -> Any:
        if (scope := current_scope.get()) is None:
            return await function(*args, **kwargs)
        named = _arguments(function, args, kwargs)
        await check(Concurrent(), scope, "pre", named, named)
        return await check_later(scope, function(*args, **kwargs), named)

    guard = functools.wraps(function)(
        asynchronous if inspect.iscoroutinefunction(function) else plain
    )
    vars(guard)["_inferna_guard"] = guard, conditions
    return guard


def _attach(condition: Condition) -> Callable[[_F], _F]:
    def attach(target: Any) -> Any:
        if isinstance(target, Tool):
            return replace(target, function=attach(target.function))
        if isinstance(target, staticmethod | classmethod):
            return type(target)(attach(target.__func__))
        function, conditions = unguarded(target)
        # Decorators apply from the bottom, and conditions are checked from the top.
        return _guard(function, (condition, *conditions))

    return attach


def pre(
    predicate: Predicate, message: str = "its precondition does not hold"
) -> Callable[[_F], _F]:
    """A condition on the dict of a tool's arguments, with their defaults. It may be async.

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
