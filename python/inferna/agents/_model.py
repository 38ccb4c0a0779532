"""What an agent needs of a model."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

from ..response import ToolCall

Message: TypeAlias = dict[str, Any]


class Reply(Protocol):
    """A `Response` is one. Its `reasoning` and `stats` are used if it has them."""

    @property
    def text(self) -> str: ...
    @property
    def tool_calls(self) -> Sequence[ToolCall]: ...
    @property
    def finish_reason(self) -> str: ...


class ChatModel(Protocol):
    """An `LLM` is one. Messages and options are as its `chat` takes them.

    `arun` awaits `achat` if there is one, and otherwise calls `chat` on a thread. `tool_format` is
    read if there is one.
    """

    @property
    def n_ctx(self) -> int:
        """The most tokens that a prompt and its reply may have together."""

    def chat(self, messages: list[Message], /) -> Reply:
        """Answers, with the options as keyword arguments."""

    def count_tokens(self, messages: list[Message], /) -> int:
        """The size of the prompt that `chat` would make from the same arguments."""
