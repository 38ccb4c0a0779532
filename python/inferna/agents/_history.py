"""The conversation of a run: the whole of it, and what is kept within its budget of tokens."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import InvalidArgumentError
from ..response import ToolCall
from ._model import Message
from ._pictures import read_content, text_of

_REMOVED = "[This result was removed to save room.]"
_SYSTEM = ("system", "developer")


def _entry(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": call.id, "type": "function", "function": function}


def turn(text: str, calls: Sequence[ToolCall]) -> Message:
    made = {"tool_calls": list(map(_entry, calls))} if calls else {}
    return {"role": "assistant", "content": text} | made


def reply_to(call: ToolCall, content: object) -> Message:
    return {"role": "tool", "tool_call_id": call.id, "content": content}


def calls_of(message: Mapping[str, Any]) -> list[ToolCall]:
    def read(entry: Any) -> ToolCall:
        if isinstance(entry, ToolCall):
            return entry
        name, given = entry["function"]["name"], entry["function"]["arguments"] or {}
        arguments = json.loads(given) if isinstance(given, str) else given
        if not (isinstance(entry["id"], str) and isinstance(name, str)):
            raise TypeError
        return ToolCall(id=entry["id"], name=name, arguments={**arguments})

    try:
        return list(map(read, message.get("tool_calls") or ()))
    except (LookupError, TypeError, ValueError, RecursionError):
        raise InvalidArgumentError(
            "history: each of tool_calls needs an id, and a function with a name and JSON arguments"
        ) from None


def read_messages(given: object) -> list[Message]:
    """A copy as JSON data, of dicts in OpenAI's form or of its client's objects."""
    if not isinstance(given, list | tuple):
        raise InvalidArgumentError(
            f"history: must be a result or a list of messages, not {type(given).__name__}"
        )
    return list(map(_message, given))


def _message(given: Any) -> Message:
    given = given.model_dump(exclude_none=True) if hasattr(given, "model_dump") else given
    if not isinstance(given, Mapping):
        raise InvalidArgumentError(f"history: a message must be a dict, not {type(given).__name__}")
    if given.get("role") not in (*_SYSTEM, "user", "assistant", "tool"):
        raise InvalidArgumentError(f"history: there is no role {given.get('role')!r}")
    message = {**given, "content": read_content("history", given.get("content") or "")}
    if calls := calls_of(given):
        message["tool_calls"] = list(map(_entry, calls))
    return message


class History:
    """Earlier runs, the task, and the steps so far. A call never parts from its result.

    The last user's message is the task.
    """

    def __init__(self, messages: Sequence[Message], transcript: Sequence[Message]) -> None:
        self.transcript = [dict(message) for message in transcript]
        self._system = [dict(message) for message in messages if message["role"] in _SYSTEM]
        rest = [dict(message) for message in messages if message["role"] not in _SYSTEM]
        start = max(at for at, message in enumerate(rest) if message["role"] == "user")
        self.earlier, self.task = rest[:start], rest[start]
        self.steps: list[list[Message]] = []
        for message in rest[start + 1 :]:
            if message["role"] == "assistant" or not self.steps:
                self.steps.append([])
            self.steps[-1].append(message)
        self.seen = 0
        """How many of the steps the model has been shown. The others are never removed."""

    def instructions(self, first: str | None) -> list[str]:
        """That and the system's messages, each once."""
        texts = [first, *(text_of(message["content"]) for message in self._system)]
        return list(filter(None, dict.fromkeys(texts)))

    @property
    def turns(self) -> list[Message]:
        """All but the system's messages."""
        return [*self.earlier, self.task, *(message for step in self.steps for message in step)]

    @property
    def messages(self) -> list[Message]:
        return [*self._system, *self.turns]

    def add(self, step: Sequence[Message], whole: Sequence[Message]) -> None:
        self.steps.append([dict(message) for message in step])
        self.transcript += whole

    def shrink(self) -> bool:
        """Removes what is needed least: an old result, an earlier run, or an old step."""
        old = [*self.earlier, *(message for step in self.steps[: self.seen] for message in step)]
        for message in old:
            if message["role"] == "tool" and len(str(message["content"])) > 4 * len(_REMOVED):
                message["content"] = _REMOVED
                return True
        if self.earlier:
            starts = (at for at, each in enumerate(self.earlier) if at and each["role"] == "user")
            del self.earlier[: next(starts, None)]
            return True
        if not self.seen:
            return False
        del self.steps[0]
        self.seen -= 1
        return True
