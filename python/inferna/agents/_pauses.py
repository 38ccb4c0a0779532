"""A paused run as JSON data, and the decisions that let it go on.

Its history ends with a turn of calls, some of which have no result yet. That turn has the rest of
the run's state under one more key.
"""

from __future__ import annotations

import copy
import enum
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, TypeAlias

from ..errors import InvalidArgumentError
from ..response import ToolCall
from ._history import calls_of, read_messages, reply_to
from ._model import Message
from ._plans import Plan

_KEY = "inferna"
_VERSION = 1


class _Pause(enum.Enum):
    PAUSE = "pause"

    def __repr__(self) -> str:
        return "PAUSE"


PAUSE = _Pause.PAUSE
"""Returned by `approve`, it stops the run until `resume` brings a decision."""

Decision: TypeAlias = bool | str | dict[str, Any]


@dataclass(kw_only=True)
class Unfinished:
    """What a step has yet to do. Calls are named by their ids."""

    pending: list[str] = field(default_factory=list)
    """The calls that wait for a decision."""
    decisions: dict[str, Decision] = field(default_factory=dict)
    """Those that were given, and have not been acted on."""
    workers: dict[str, list[Message]] = field(default_factory=dict)
    """The history of each agent that has paused inside a call."""
    plan: Plan = field(default_factory=Plan)
    failed: bool = False
    """Whether one of its calls has failed."""
    turns: int = 0
    """The model's turns so far, which count toward `max_steps`."""


def stored(messages: Sequence[Message], state: Unfinished) -> list[Message]:
    at = _last_turn(messages)
    marked = messages[at] | {_KEY: {"version": _VERSION, **asdict(state)}}
    return [*messages[:at], marked, *messages[at + 1 :]]


def _last_turn(messages: Sequence[Message]) -> int:
    return max((at for at, each in enumerate(messages) if each["role"] != "tool"), default=0)


def _state(message: Message) -> Unfinished:
    # Here, so that only a program that pauses waits for it to load.
    import pydantic

    saved = message[_KEY]
    version = saved.get("version") if isinstance(saved, Mapping) else None
    if isinstance(version, int) and version > _VERSION:
        raise InvalidArgumentError(
            f"history: has version {version}, and this release reads up to {_VERSION}; upgrade"
        )
    try:
        state = pydantic.TypeAdapter(Unfinished).validate_python(copy.deepcopy(saved))
    except pydantic.ValidationError:
        raise _damaged() from None
    if version != _VERSION or saved.keys() < vars(state).keys() | {"version"}:
        raise _damaged()
    return state


def _damaged() -> InvalidArgumentError:
    return InvalidArgumentError("history: the record of its pause is damaged")


class Paused:
    """A paused run's history, taken apart at the step in which it stopped."""

    def __init__(self, history: object) -> None:
        messages = read_messages(history)
        at = _last_turn(messages)
        if not messages or _KEY not in messages[at]:
            raise InvalidArgumentError("history: is not that of a paused run")
        self.before, self.turn = messages[:at], messages[at]
        self.state = _state(self.turn)
        del self.turn[_KEY]
        self.calls = calls_of(self.turn)
        self.results = {str(each.get("tool_call_id")): each for each in messages[at + 1 :]}
        self.whole: dict[str, Message] = {}
        """Those results as the transcript has them, if that is at hand."""
        waiting = {*self.state.pending, *self.state.workers}
        unanswered = {call.id for call in self.calls} - self.results.keys()
        has_task = any(message["role"] == "user" for message in self.before)
        if not (has_task and waiting and waiting <= unanswered):
            raise _damaged()
        self.workers = {key: Paused(each) for key, each in self.state.workers.items()}

    @property
    def pending(self) -> list[ToolCall]:
        """Its own and its workers', in the order in which they would run."""
        found = []
        for call in self.calls:
            if worker := self.workers.get(call.id):
                found += worker.pending
            elif call.id in self.state.pending:
                found.append(call)
        return found

    def decide(self, decisions: object) -> None:
        if not isinstance(decisions, Mapping):
            raise InvalidArgumentError("decisions: must be a dict, by the id of each pending call")
        pending = {call.id: call.name for call in self.pending}
        for key, decision in decisions.items():
            if key not in pending:
                raise InvalidArgumentError(f"decisions: no pending call has the id {key!r}")
            if not isinstance(decision, bool | str | dict):
                raise InvalidArgumentError(
                    f"decisions: each is True, False, a reason or a dict of arguments, "
                    f"unlike {decision!r}"
                )
        for key, name in pending.items():
            if key not in decisions:
                raise InvalidArgumentError(
                    f"decisions: there is none for {name}, with the id {key}"
                )
        self.state.decisions |= copy.deepcopy(dict(decisions))


def without_pauses(messages: Sequence[Message]) -> list[Message]:
    """For a conversation that goes on with no decision, so that each call has its result."""
    if not any(_KEY in message for message in messages):
        return list(messages)
    at = max(at for at, message in enumerate(messages) if _KEY in message)
    end = next((n for n in range(at + 1, len(messages)) if messages[n]["role"] != "tool"), None)
    paused = Paused(messages[:end])
    results = [
        paused.results.get(call.id)
        or reply_to(call, "Error: it was not finished, since no approval was given")
        for call in paused.calls
    ]
    after = messages[end:] if end else []
    return [*without_pauses(paused.before), paused.turn, *results, *after]
