"""Who has a say over a call: its own run, and every run that this one is a tool of.

A context variable carries that into each tool, so an agent or a function with conditions answers to
the runs around it, however it was wrapped.
"""

from __future__ import annotations

import enum
import inspect
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeAlias

from ..errors import InvalidArgumentError
from ..response import ToolCall
from ._events import ContractViolated
from ._pauses import PAUSE, Paused
from ._tracing import Span

Kind: TypeAlias = Literal["task", "pre", "post", "answer"]
Predicate: TypeAlias = Callable[..., object]


class Resolver(Protocol):
    async def resolve(self, value: object) -> object:
        """Awaits it if it is awaitable."""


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
        if not callable(self.predicate):
            raise InvalidArgumentError(f"{self.kind}: a condition must be a function")

    async def fault(self, waiting: Resolver, value: object, arguments: object) -> str | None:
        """A predicate that raises does not hold."""
        try:
            both = self.kind == "post" and _takes_two(self.predicate)
            holds = await waiting.resolve(self.predicate(*(value, arguments)[: 1 + both]))
            return None if holds else self.message
        except Exception as error:
            return f"{self.message} ({type(error).__name__}: {error})"


def _takes_two(predicate: Predicate) -> bool:
    parameters = (
        inspect.signature(predicate).parameters.values() if inspect.isfunction(predicate) else ()
    )
    return sum(parameter.default is parameter.empty for parameter in parameters) == 2


@dataclass
class Scope:
    """One call of a tool, as seen from inside it."""

    oversight: Oversight
    call: ToolCall
    expires: float = math.inf
    """When its run stops waiting for it, by `time.monotonic`."""
    refusal: tuple[Kind, str] | None = None
    """A condition inside it that did not hold. It is kept here, since the tool may catch errors."""
    span: Span = field(default_factory=Span)
    is_worker: bool = False
    """Whether it does nothing but run an agent, so that it can pause."""
    paused: Paused | None = None
    """That agent's run, if it is to go on from a pause."""


current_scope: ContextVar[Scope | None] = ContextVar("inferna_tool_call", default=None)


@contextmanager
def inside(scope: Scope | None) -> Iterator[None]:
    token = current_scope.set(scope)
    try:
        with scope.span.current() if scope else nullcontext():
            yield
    finally:
        current_scope.reset(token)


def refusal(verdict: object) -> str:
    why = f": {verdict}" if isinstance(verdict, str) and verdict else ""
    return f"the user did not allow this call{why}"


@dataclass
class Oversight:
    """The rules of one run, and what they have found."""

    approve: Callable[[ToolCall], object] | None
    policy: ContractPolicy | None
    """Without one, a tool's conditions fail only its call."""
    handler: Callable[[ContractViolated], object] | None
    outer: Scope | None
    context: object
    """What its tools are given."""
    violations: list[ContractViolated] = field(default_factory=list)
    """Those that the run has yet to report."""
    stop: str | None = None
    """The violation that ends the run."""

    def _scopes(self) -> Iterator[Scope]:
        scope = self.outer
        while scope is not None:
            yield scope
            scope = scope.oversight.outer

    def _runs(self) -> list[Oversight]:
        return [self, *(scope.oversight for scope in self._scopes())]

    def contract_stop(self) -> str | None:
        return next((run.stop for run in self._runs() if run.stop is not None), None)

    def is_abandoned(self) -> bool:
        """Whether a call that this run is part of has timed out or been cancelled."""
        return any(time.monotonic() > scope.expires for scope in self._scopes())

    async def verdict(self, waiting: Resolver, call: ToolCall) -> object:
        """True, `PAUSE`, or why not. Each `approve` is asked once, the outermost last."""
        scopes = list(self._scopes())
        approvers = [run.approve for run in self._runs()]
        found: object = True
        with inside(None):
            for depth, approve in enumerate(approvers):
                if approve is None or approve in approvers[depth + 1 :]:
                    continue
                verdict = await waiting.resolve(approve(call))
                if verdict is PAUSE:
                    found = PAUSE
                    if opaque := [each.call.name for each in scopes[:depth] if not each.is_worker]:
                        return (
                            f"this call needs approval, and cannot wait for it inside {opaque[0]}, "
                            "which is not from agent_as_tool"
                        )
                elif verdict is not True:
                    return refusal(verdict)
        return found

    async def check(
        self,
        waiting: Resolver,
        conditions: Iterable[Condition],
        kind: Kind,
        value: object,
        call: ToolCall | None = None,
        arguments: object = None,
    ) -> str | None:
        """Applies the policies to each condition of this kind. Returns why the call must fail."""
        runs = [self, *(run for run in self._runs()[1:] if call and run.policy is not None)]
        runs = [run for run in runs if run.policy is not ContractPolicy.IGNORE]
        failure = None
        with inside(None):
            for condition in conditions:
                if not runs or condition.kind != kind or self.contract_stop() is not None:
                    continue
                if (fault := await condition.fault(waiting, value, arguments)) is None:
                    continue
                for run in runs:
                    await run._record(waiting, ContractViolated(kind, fault, call))
                    if failure is None and run.policy is not ContractPolicy.OBSERVE:
                        failure = fault
        return self.contract_stop() if failure is None else failure

    async def _record(self, waiting: Resolver, violation: ContractViolated) -> None:
        call = violation.call
        message = f"{call.name}: {violation.message}" if call else violation.message
        self.violations.append(violation)
        if self.policy in (ContractPolicy.ENFORCE, ContractPolicy.QUICK_ENFORCE):
            self.stop = message
        if self.policy not in (ContractPolicy.OBSERVE, ContractPolicy.ENFORCE):
            return
        if self.handler:
            await waiting.resolve(self.handler(violation))
        else:
            logging.getLogger("inferna").warning("a contract is violated: %s", message)
