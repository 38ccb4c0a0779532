"""How a step is put to the model, and how its reply is read."""

from __future__ import annotations

import json
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from .. import _arguments, _native
from .._tools import Tool
from ..response import ToolCall
from . import _wording
from ._model import Message, Reply

_MOST_CALLS = 8
_PLAN = re.compile(r"[\w.:/-]+(, [\w.:/-]+)*")
_CALL = re.compile(r"Call: ([\w.:/-]+) (\{.*\})")


@dataclass(frozen=True)
class Frame:
    tools: Sequence[Tool]
    system_prompt: str | None
    answer_type: Any
    parallel: bool
    last: bool
    """The model has to answer. The tools stay in the prompt, which keeps it in the cache."""


@dataclass(frozen=True)
class Move:
    text: str
    """The answer or, with calls, what was said beside them."""
    calls: Sequence[ToolCall]
    whole: bool
    reasoning: str | None


class Strategy(Protocol):
    def request(self, history: list[Message], frame: Frame) -> tuple[list[Message], dict[str, Any]]:
        """The messages and options. Each step's messages start with those of the step before."""

    def read(self, reply: Reply, frame: Frame) -> Move: ...


class NativeCalls:
    """The model's own format of calls, which the engine enforces."""

    def request(self, history: list[Message], frame: Frame) -> tuple[list[Message], dict[str, Any]]:
        options: dict[str, Any] = {"response_format": frame.answer_type}
        if frame.tools:
            options["tools"] = [tool.definition for tool in frame.tools]
            options |= {
                "tool_choice": "none" if frame.last else "auto",
                "parallel_tool_calls": frame.parallel,
            }
        system = [{"role": "system", "content": frame.system_prompt}] if frame.system_prompt else []
        return [
            *system,
            *history,
            *([{"role": "user", "content": _wording.LAST_TURN}] * frame.last),
        ], options

    def read(self, reply: Reply, frame: Frame) -> Move:
        return Move(
            reply.text.strip(),
            reply.tool_calls,
            reply.finish_reason != "length",
            getattr(reply, "reasoning", None),
        )


class _Transcript(ABC):
    """Calls as lines of text, taught by examples and enforced by a grammar."""

    label: ClassVar[str]
    """Starts the line that may come before the calls. The history has it as the turn's text."""
    instructions: ClassVar[str]

    @abstractmethod
    def _note(self, message: Message) -> str | None:
        """That line of an earlier turn, which another kind of agent may have made."""

    @abstractmethod
    def _start(self, history: list[Message], names: list[str], more: int) -> str:
        """The grammar's first rule. It may use `call`, `call_N` for tool N, and `answer`."""

    def request(self, history: list[Message], frame: Frame) -> tuple[list[Message], dict[str, Any]]:
        system = "\n\n".join(
            filter(None, [frame.system_prompt, self.instructions if frame.tools else None])
        )
        messages = [{"role": "system", "content": system}] if system else []
        for listing, conversation in _wording.examples(self.label) if frame.tools else ():
            messages += self._write(conversation, listing)
        schema = _arguments.plain({"response_format": frame.answer_type})["response_format"]
        messages += self._write(history, _wording.listing(frame.tools, schema))
        if frame.last:
            messages[-1]["content"] += f"\n\n{_wording.LAST_TURN}"
        tools = () if frame.last else frame.tools
        rules = [
            "start: "
            + self._start(
                history, [tool.name for tool in tools], (_MOST_CALLS - 1) * frame.parallel
            ),
            'answer: "Answer:" ' + (f'" " {_json(schema)}' if schema else r"/ \S(.|\n)*/"),
            *(
                f'call_{n}: "Call: {tool.name} " {_json(tool.parameters)}'
                for n, tool in enumerate(tools)
            ),
            "call: " + " | ".join(f"call_{n}" for n in range(len(tools))) if tools else "",
        ]
        return messages, {"grammar": "\n".join(rules)}

    def _write(self, history: Sequence[Message], listing: str) -> list[Message]:
        written: list[Message] = []
        for message in history:
            role, text, calls = (
                message.get("role"),
                message.get("content") or "",
                message.get("tool_calls"),
            )
            if role == "assistant":
                lines = [f"{self.label}: {note}"] if (note := self._note(message)) else []
                lines += [
                    "Call: {name} {arguments}".format_map(call["function"]) for call in calls or ()
                ]
                written.append(
                    {
                        "role": role,
                        "content": "\n".join(lines if calls else [*lines, f"Answer: {text}"]),
                    }
                )
            elif role == "tool" and written and written[-1]["role"] == "user":
                written[-1]["content"] += f"\nResult: {text}"
            elif role == "tool":
                written.append({"role": "user", "content": f"Result: {text}"})
            else:
                written.append(
                    {"role": "user", "content": f"{'' if written else listing}Task: {text}"}
                )
        return written

    def read(self, reply: Reply, frame: Frame) -> Move:
        text, note, whole = reply.text, "", reply.finish_reason != "length"
        if text.startswith(f"{self.label}:"):
            note, _, text = text.removeprefix(f"{self.label}:").lstrip().partition("\n")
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


def _json(schema: Mapping[str, Any]) -> str:
    return "%json " + _native.schema_for_generation(schema)


def _more_calls(count: int) -> str:
    return f'("\\n" call){{0,{count}}}' if count else ""


class Thinking(_Transcript):
    """A free thought before each step."""

    label, instructions = "Thought", _wording.THINK

    def _note(self, message: Message) -> str | None:
        return message.get("content" if message.get("tool_calls") else "reasoning_content")

    def _start(self, history: list[Message], names: list[str], more: int) -> str:
        step = f"(call {_more_calls(more)} | answer)" if names else "answer"
        return f'"Thought:" / [^\\n]{{1,400}}/ "\\n" {step}'


class Planning(_Transcript):
    """The model names the tools that it will call, and is held to that until a call fails.

    Left to choose at each step, a small model stops after one call, or never stops.
    """

    label, instructions = "Plan", _wording.PLAN

    def _note(self, message: Message) -> str | None:
        text = message.get("content") or ""
        return text if message.get("tool_calls") and _PLAN.fullmatch(text) else None

    def _start(self, history: list[Message], names: list[str], more: int) -> str:
        left: list[str] = []
        for message in history:
            if message.get("role") == "assistant":
                plan = self._note(message)
                left = (plan.split(", ") if plan else left)[
                    len(message.get("tool_calls") or left) :
                ]
            elif message.get("role") == "user" or str(message.get("content")).startswith("Error: "):
                left = []
        if left and set(left) <= set(names):
            first, *rest = (f"call_{names.index(name)}" for name in left[: more + 1])
            return first + "".join(f' ("\\n" {call}' for call in rest) + ")?" * len(rest)
        others = " | ".join(f'", {name}"' for name in names)
        # A step may have as many calls as its plan has names.
        plans = (
            f'"Plan: {name}" {"other " * count}"\\n" call_{n} {_more_calls(min(count, more))}'
            for n, name in enumerate(names)
            for count in range(_MOST_CALLS)
        )
        return " | ".join([*plans, "answer"]) + (f"\nother: {others}" if names else "")
