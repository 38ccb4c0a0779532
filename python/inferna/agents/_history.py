"""The conversation of a run, kept within its budget of tokens."""

import dataclasses
import enum
import json
from collections.abc import Callable, Sequence
from typing import Any

from ..response import ToolCall
from ._model import Message

_REMOVED = "[This result was removed to save room.]"
# No token is this long, so more text than this need not be counted.
_MOST_CHARACTERS_PER_TOKEN = 32


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, enum.Enum):
        return value.value
    for method in ("model_dump", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    return list(value) if isinstance(value, set | frozenset) else str(value)


def as_text(value: Any) -> str:
    try:
        text = (
            value
            if isinstance(value, str)
            else json.dumps(value, ensure_ascii=False, default=_plain)
        )
    except (TypeError, ValueError):
        text = str(value)
    # A file's name may hold bytes that are not text.
    return "Done." if value is None else text.encode(errors="replace").decode()


def cut(text: str, limit: int, count: Callable[[str], int]) -> str:
    """Keeps both ends, since the start says what it is, and an error comes last."""

    def keeping(size: int) -> str:
        tail = text[len(text) - size // 4 :]
        return (
            f"{text[: size - len(tail)]}\n[... {len(text) - size} characters were cut ...]\n{tail}"
        )

    low = 0
    high = min(len(text), limit * _MOST_CHARACTERS_PER_TOKEN)
    if high == len(text) and count(text) <= limit:
        return text
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if count(keeping(middle)) <= limit else (low, middle - 1)
    return keeping(low)


def turn(text: str, calls: Sequence[ToolCall]) -> Message:
    def entry(call: ToolCall) -> dict[str, Any]:
        function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
        return {"id": call.id, "type": "function", "function": function}

    return {"role": "assistant", "content": text} | (
        {"tool_calls": list(map(entry, calls))} if calls else {}
    )


class History:
    """Earlier runs, the task, and the steps so far. A call never parts from its result."""

    def __init__(self, earlier: Sequence[Message], task: str) -> None:
        self.earlier = [dict(message) for message in earlier]
        self.task: Message = {"role": "user", "content": task}
        self.steps: list[list[Message]] = []
        self.seen = 0
        """How many of the steps the model has been shown. The others are never removed."""

    @property
    def messages(self) -> list[Message]:
        return [*self.earlier, self.task, *(message for step in self.steps for message in step)]

    def shrink(self) -> bool:
        """Removes what is needed least: an old result, an earlier run, or an old step."""
        old = [*self.earlier, *(message for step in self.steps[: self.seen] for message in step)]
        for message in old:
            if message.get("role") == "tool" and len(str(message.get("content"))) > 4 * len(
                _REMOVED
            ):
                message["content"] = _REMOVED
                return True
        if self.earlier:
            starts = (
                at
                for at, message in enumerate(self.earlier)
                if at and message.get("role") == "user"
            )
            del self.earlier[: next(starts, None)]
            return True
        if not self.seen:
            return False
        del self.steps[0]
        self.seen -= 1
        return True
