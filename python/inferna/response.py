"""A finished reply."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Generic, Literal, Self, cast

from typing_extensions import TypeVar

from .errors import ParseError

__all__ = ["GenerationStats", "Response", "TokenLogprob", "ToolCall"]

T_co = TypeVar("T_co", covariant=True, default=Any)


@dataclass(frozen=True, kw_only=True)
class GenerationStats:
    """What a reply took. Times are in seconds and include any wait in the queue."""

    prompt_tokens: int
    """Tokens in the prompt, as the model saw it."""
    cached_tokens: int
    """Prompt tokens that were found in the prefix cache."""
    truncated_tokens: int
    """Tokens that `truncate` cut from the prompt."""
    generated_tokens: int
    """Tokens in the reply, without the one that ends it."""
    time_to_first_token: float
    """Time until the first token was sampled."""
    total_time: float
    """Time until the reply ended."""
    tokens_per_second: float
    """The rate of generation after the first token; 0 if there was no other."""


@dataclass(frozen=True, kw_only=True)
class TokenLogprob:
    """A token and its log-probability under the model, before any sampling option."""

    id: int
    """The token's id."""
    token: str
    """Its text, in which part of a character shows as U+FFFD."""
    logprob: float
    """The natural logarithm of its probability."""
    top_logprobs: tuple[TokenLogprob, ...] = ()
    """The likeliest tokens at this step, best first."""


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    """The model's request to run a tool."""

    id: str
    """Names the call in the message that carries its result, as `tool_call_id`."""
    name: str
    """The tool's name."""
    arguments: dict[str, Any]
    """Its arguments, which fit its parameters unless there is an `error`."""
    error: str | None = None
    """Which part of the parameters they break, of those that the sampler cannot enforce."""

    def _to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


class Response(str, Generic[T_co]):
    """The text of a reply, as a `str` that also says how it came about.

    A `Response[Person]` is one whose `parsed` is a `Person`.
    """

    reasoning: str | None
    """What the model thought before it answered, if anything."""
    tool_calls: list[ToolCall]
    """The tools that it calls, in order."""
    finish_reason: Literal["stop", "length", "tool_calls"]
    """`length` if it reached `max_tokens` or filled the context."""
    stop_sequence: str | None
    """The stop string that ended it, if one did."""
    seed: int
    """The seed that the sampler used."""
    stats: GenerationStats
    """Counts and times."""
    logprobs: list[TokenLogprob] | None
    """One entry for each generated token, if `logprobs` was set."""

    choices: dict[str, float] | None
    """With `choices`, the probability of each."""
    _format: object

    @classmethod
    def _from_json(cls, document: str, response_format: object) -> Self:
        fields = json.loads(document)
        response = cls(fields["text"])
        response.reasoning = fields["reasoning"]
        response.tool_calls = [ToolCall(**call) for call in fields["tool_calls"]]
        response.finish_reason = fields["finish_reason"]
        response.stop_sequence = fields["stop_sequence"]
        response.seed = fields["seed"]
        response.stats = GenerationStats(**fields["stats"])
        entries = fields["logprobs"]
        response.logprobs = None if entries is None else [_logprob(**e) for e in entries]
        response.choices = fields["choices"] and dict(fields["choices"])
        response._format = response_format
        return response

    @cached_property
    def parsed(self) -> T_co:
        """The reply as an instance of `response_format`'s type, or as JSON data for a schema.

        Raises:
            ParseError: If the reply was cut short, or the type refuses it.
        """
        if self._format is None or self._format == {"type": "text"}:
            raise ParseError("cannot parse the reply: no response_format was given")
        if self.finish_reason == "length":
            raise ParseError(
                "cannot parse the reply: it was cut short by max_tokens or a full context"
            )
        if self.tool_calls:
            raise ParseError("cannot parse the reply: the model called a tool instead")
        from ._typed import parse

        return cast(T_co, parse(self._format, self.text))

    @property
    def text(self) -> str:
        """The text as a plain `str`."""
        return str(self)

    @property
    def message(self) -> dict[str, Any]:
        """The turn to add to the conversation, with its reasoning and calls, in OpenAI's form."""
        message: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        for call in self.tool_calls:
            arguments = json.dumps(call.arguments, ensure_ascii=False)
            function = {"name": call.name, "arguments": arguments}
            calls = message.setdefault("tool_calls", [])
            calls.append({"id": call.id, "type": "function", "function": function})
        return message

    def to_dict(self) -> dict[str, Any]:
        """Every field, in types that JSON can hold."""
        entries = self.logprobs
        return {
            "text": self.text,
            "reasoning": self.reasoning,
            "tool_calls": [call._to_dict() for call in self.tool_calls],
            "finish_reason": self.finish_reason,
            "seed": self.seed,
            "stats": asdict(self.stats),
            "logprobs": None if entries is None else [_logprob_dict(e) for e in entries],
            "choices": self.choices,
        }

    def to_json(self, indent: int | None = None) -> str:
        """`to_dict` as JSON text."""
        return json.dumps(self.to_dict(), indent=indent, ensure_ascii=False)


def _logprob(top_logprobs: list[dict[str, Any]], **chosen: Any) -> TokenLogprob:
    # JSON has no infinity, which is the score of a token that the model's file bans.
    chosen["logprob"] = -math.inf if chosen["logprob"] is None else chosen["logprob"]
    return TokenLogprob(**chosen, top_logprobs=tuple(TokenLogprob(**top) for top in top_logprobs))


def _logprob_dict(entry: TokenLogprob) -> dict[str, Any]:
    def brief(token: TokenLogprob) -> dict[str, Any]:
        return {"id": token.id, "token": token.token, "logprob": token.logprob}

    return brief(entry) | {"top_logprobs": [brief(top) for top in entry.top_logprobs]}
