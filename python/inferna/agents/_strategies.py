"""How a step is put to the model, and how its reply is read."""

from __future__ import annotations

import json
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Protocol, TypeAlias

from .. import _arguments, _native
from .._tools import Tool
from ..response import ToolCall
from . import _plans, _wording
from ._choosing import likeliest_first
from ._history import calls_of
from ._model import Message, Reply
from ._pictures import Part, joined, media_of, text_of

Request: TypeAlias = tuple[list[Message], dict[str, Any]]
"""Messages and options."""

_MOST_CALLS = 8
_CALL = re.compile(r"Call: ([\w.:/-]+) (\{.*\})")


@dataclass(frozen=True)
class Frame:
    tools: Sequence[Tool]
    system_prompt: str
    answer_type: Any
    parallel: bool
    last: bool
    """The model has to answer. The tools stay in the prompt, which keeps it cached."""


@dataclass(frozen=True)
class Move:
    text: str
    """The answer or, with calls, what was said beside them."""
    calls: Sequence[ToolCall]
    whole: bool
    reasoning: str | None
    later: _plans.Plan | None = None
    """More calls, which need the results of these but no word from the model."""


class Strategy(Protocol):
    most_tools: ClassVar[int]
    """How many it offers at once."""

    def request(self, history: list[Message], frame: Frame) -> Request:
        """Each step's messages start with those of the step before."""

    def read(self, reply: Reply) -> Move: ...

    def is_answer(self, start: str) -> bool:
        """Whether a reply that starts like this has come to its answer."""


class NativeCalls:
    """The model's own format of calls, which the engine enforces."""

    most_tools: ClassVar[int] = 128

    def request(self, history: list[Message], frame: Frame) -> Request:
        options: dict[str, Any] = {"response_format": frame.answer_type}
        if frame.tools:
            options["tools"] = [tool.definition for tool in frame.tools]
            options |= {
                "tool_choice": "none" if frame.last else "auto",
                "parallel_tool_calls": frame.parallel,
            }
        system = [{"role": "system", "content": frame.system_prompt}] if frame.system_prompt else []
        last = [{"role": "user", "content": _wording.LAST_TURN}] * frame.last
        return [*system, *_with_pictures_apart(history), *last], options

    def is_answer(self, start: str) -> bool:
        return True

    def read(self, reply: Reply) -> Move:
        return Move(
            reply.text.strip(),
            reply.tool_calls,
            reply.finish_reason != "length",
            getattr(reply, "reasoning", None),
        )


def _with_pictures_apart(history: Sequence[Message]) -> Iterator[Message]:
    """Templates and servers take only text as a result, so its pictures follow in a user's turn."""
    media: list[Part] = []
    for message, after in pairwise([*history, {}]):
        if message["role"] != "tool":
            yield message
            continue
        media += media_of(message["content"])
        yield message | {"content": text_of(message["content"])}
        if media and after.get("role") != "tool":
            yield {"role": "user", "content": joined(_wording.PICTURES, media)}
            media = []


class _Transcript(ABC):
    """Calls as lines of text, taught by examples and enforced by a grammar."""

    most_tools: ClassVar[int] = 32
    instructions: ClassVar[str]
    advice: ClassVar[str] = ""
    """Follows a task's first error. Given every time, it makes a model try every tool."""

    @abstractmethod
    def _turn(self, message: Message, before: Message) -> str | None:
        """A turn of the model's, which another kind of agent may have made."""

    @abstractmethod
    def _result(self, call: ToolCall | None, text: str) -> str: ...

    @abstractmethod
    def _rules(self, tools: Sequence[Tool], parallel: bool) -> list[str]:
        """The grammar, except for `answer`."""

    def request(self, history: list[Message], frame: Frame) -> Request:
        parts = [frame.system_prompt, self.instructions if frame.tools else None]
        system = "\n\n".join(filter(None, parts))
        messages = [{"role": "system", "content": system}] if system else []
        for listing, conversation in (
            _wording.examples(isinstance(self, Planning)) if frame.tools else ()
        ):
            messages += self._write(conversation, listing)
        schema = _arguments.plain({"response_format": frame.answer_type})["response_format"]
        tools = likeliest_first(frame.tools, text_of(history[0]["content"]))
        messages += self._write(history, _wording.listing(tools, schema))
        if frame.last:
            _append(messages, f"\n\n{_wording.LAST_TURN}", [])
        answer = f'" " {_native.answer_rule(schema)}' if schema else r"/ \S(.|\n)*/"
        rules = self._rules(() if frame.last else frame.tools, frame.parallel)
        return messages, {"grammar": "\n".join([*rules, f'answer: "Answer:" {answer}'])}

    def _write(self, history: Sequence[Message], listing: str) -> list[Message]:
        written: list[Message] = []
        asked: dict[object, ToolCall] = {}
        advice = ""
        for before, message in pairwise([{}, *history]):
            role = message.get("role")
            text, media = text_of(message["content"]), media_of(message["content"])
            if role == "assistant":
                asked = {call.id: call for call in calls_of(message)}
                if turn := self._turn(message, before):
                    written.append({"role": role, "content": turn})
            elif role == "tool":
                result = self._result(asked.get(message.get("tool_call_id")), text)
                # Results share the user's role with tasks, so none of their lines may pass for one.
                result = "\n> ".join(result.splitlines())
                if advice and text.startswith("Error: "):
                    result = f"{result}\n{advice}"
                    advice = ""
                if written and written[-1]["role"] == "user":
                    _append(written, f"\n{result}", media)
                else:
                    written.append({"role": "user", "content": joined(result, media)})
            else:
                advice = self.advice
                task = f"{'' if written else listing}Task: {text}"
                written.append({"role": "user", "content": joined(task, media)})
        return written


def _append(messages: list[Message], text: str, media: Sequence[Part]) -> None:
    content = messages[-1]["content"]
    messages[-1]["content"] = joined(text_of(content) + text, [*media_of(content), *media])


class Thinking(_Transcript):
    """A free thought before each step."""

    instructions = _wording.THINK

    def _turn(self, message: Message, before: Message) -> str:
        text = text_of(message["content"])
        calls = message.get("tool_calls") or ()
        thought = text if calls else message.get("reasoning_content")
        lines = ["Call: {name} {arguments}".format_map(call["function"]) for call in calls]
        return "\n".join([f"Thought: {thought}"] * bool(thought) + (lines or [f"Answer: {text}"]))

    def _result(self, call: ToolCall | None, text: str) -> str:
        return f"Result: {text}"

    def is_answer(self, start: str) -> bool:
        return start.partition("\n")[2].startswith("Answer:")

    def _rules(self, tools: Sequence[Tool], parallel: bool) -> list[str]:
        start = 'start: "Thought:" / [^\\n]{1,400}/ "\\n" '
        if not tools:
            return [f"{start}answer"]
        more = f'("\\n" call){{0,{_MOST_CALLS - 1}}}' if parallel else ""
        definitions, compiled = _native.tool_rules([tool.parameters for tool in tools])
        calls = (f'"Call: {t.name} " {rule}' for t, (rule, _) in zip(tools, compiled, strict=True))
        return [f"{start}(call {more} | answer)", f"call: {' | '.join(calls)}", definitions]

    def read(self, reply: Reply) -> Move:
        text = reply.text
        note = ""
        whole = reply.finish_reason != "length"
        if text.startswith("Thought:"):
            note, _, text = text.removeprefix("Thought:").lstrip().partition("\n")
        reasoning = getattr(reply, "reasoning", None)
        if not text.startswith("Call: "):
            return Move(text.removeprefix("Answer:").strip(), [], whole, reasoning or note or None)
        # Of a reply that was cut short, the last line is not whole.
        lines = filter(None, map(_CALL.fullmatch, text.split("\n")[: None if whole else -1]))
        calls = [
            ToolCall(id=secrets.token_hex(8), name=line[1], arguments=json.loads(line[2]))
            for line in lines
        ]
        return Move(note if calls else "", calls, whole, reasoning)


class Planning(_Transcript):
    """The model writes every call that it foresees, and is asked again once they have run.

    Left to choose at each step, a small model stops after one call, or never stops. The history has
    the plan as the text of its first turn.
    """

    instructions, advice = _wording.PLAN, _wording.RETRY

    def _turn(self, message: Message, before: Message) -> str | None:
        text = text_of(message["content"])
        calls = calls_of(message)
        if not calls:
            return f"Answer: {text}"
        if not text and before.get("role") == "tool":
            return None
        plan = [_plans.read(line) for line in text.split("\n")]
        lines = plan if all(plan) else list(map(_made, calls))
        return "\n".join(f"Call: {line}" for line in lines)

    def _result(self, call: ToolCall | None, text: str) -> str:
        return f"Result of {_made(call)}: {text}" if call else f"Result: {text}"

    def is_answer(self, start: str) -> bool:
        return start.startswith("Answer:")

    def _rules(self, tools: Sequence[Tool], parallel: bool) -> list[str]:
        start = f'start: "Call: " call ("\\nCall: " call){{0,{_MOST_CALLS - 1}}} | answer'
        return [start, *_plans.rules(tools)] if tools else ["start: answer"]

    def read(self, reply: Reply) -> Move:
        whole = reply.finish_reason != "length"
        reasoning = getattr(reply, "reasoning", None)
        if not reply.text.startswith("Call:"):
            return Move(reply.text.removeprefix("Answer:").strip(), [], whole, reasoning)
        lines = (line.removeprefix("Call: ") for line in reply.text.split("\n"))
        plan = list(filter(None, map(_plans.read, lines)))
        later = _plans.Plan.of(plan)
        return Move("\n".join(map(str, plan)), later.take(), whole, reasoning, later)


def _made(call: ToolCall) -> _plans.Call:
    return _plans.Call(call.name, call.arguments)
