"""Plans: calls written as in Python, one to a line, in which an argument may be another call.

A small model that must first think of the inner call gives the outer one a made-up argument.
Nested, they come in the order in which it thinks of them.
"""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from .. import _native
from .._tools import Tool
from ..response import ToolCall
from ._results import as_data

_DEPTH = 3
# The rule for optional keywords grows with the square of their number.
_MOST_KEYWORDS = 24
# The results that suit an argument of each type, whatever their value.
_SUITS = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}
_OPENING = re.compile(r"([A-Za-z0-9_.:/-]+)\(")
_KEYWORD = re.compile(r"(?:, )?([^\W\d]\w*)=")


@dataclass(frozen=True, eq=False)
class Call:
    name: str
    arguments: Mapping[str, Any]

    def __str__(self) -> str:
        if not all(map(_is_keyword, self.arguments)):
            return f"{self.name}(**{json.dumps(self.arguments, ensure_ascii=False)})"
        written = (
            f"{key}={value if isinstance(value, Call) else json.dumps(value, ensure_ascii=False)}"
            for key, value in self.arguments.items()
        )
        return f"{self.name}({', '.join(written)})"

    @property
    def inner(self) -> list[Call]:
        return [value for value in self.arguments.values() if isinstance(value, Call)]


def _is_keyword(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def read(line: str) -> Call | None:
    """The call that is the whole of this line, if it is one."""
    try:
        call, end = _call(line, 0, _DEPTH)
    except (ValueError, RecursionError):
        return None
    return call if end == len(line) else None


def _call(text: str, at: int, depth: int) -> tuple[Call, int]:
    if not depth or not (opening := _OPENING.match(text, at)):
        raise ValueError
    at = opening.end()
    decode = json.JSONDecoder().raw_decode
    arguments: dict[str, Any] = {}
    if text.startswith("**{", at):
        arguments, at = decode(text, at + 2)
    while keyword := _KEYWORD.match(text, at):
        at = keyword.end()
        nested = _OPENING.match(text, at)
        arguments[keyword[1]], at = _call(text, at, depth - 1) if nested else decode(text, at)
    if not text.startswith(")", at):
        raise ValueError
    return Call(opening[1], arguments), at + 1


def rules(tools: Sequence[Tool]) -> Iterator[str]:
    """Lark's rules for `call`. A call nests only where any result of it is a valid argument."""
    definitions, compiled = _native.tool_rules([tool.parameters for tool in tools])
    yield definitions
    yield "call: " + " | ".join(f"call_{n}_1" for n in range(len(tools)))
    nests = set()
    for kind, suits in _SUITS.items():
        if givers := [n for n, tool in enumerate(tools) if tool._gives in suits]:
            nests.add(kind)
            for depth in range(2, _DEPTH + 1):
                yield f"gives_{kind}_{depth}: " + " | ".join(f"call_{n}_{depth}" for n in givers)
    for n, (tool, (whole, fields)) in enumerate(zip(tools, compiled, strict=True)):
        if (
            fields is None
            or len(fields) > _MOST_KEYWORDS
            or not all(_is_keyword(f[0]) for f in fields)
        ):
            yield from (f'call_{n}_{d}: "{tool.name}(**" {whole} ")"' for d in range(1, _DEPTH + 1))
            continue
        for depth in range(1, _DEPTH + 1):
            required: list[str] = []
            optional: list[str] = []
            for key, value, is_required, free_type in fields:
                may_nest = depth < _DEPTH and free_type in nests
                inner = f" | gives_{free_type}_{depth + 1}" if may_nest else ""
                part = f'"{key}=" ({value}{inner})'
                (required if is_required else optional).append(part)
            yield f'call_{n}_{depth}: "{tool.name}(" {_listed(required, optional)} ")"'


def _listed(required: list[str], optional: list[str]) -> str:
    def after(first: str, rest: list[str]) -> str:
        return first + "".join(f' (", " {part})?' for part in rest)

    if required or not optional:
        return after(' ", " '.join(required), optional)
    return f"({' | '.join(after(part, optional[k + 1 :]) for k, part in enumerate(optional))})?"


def _in_order(calls: Sequence[Call]) -> Iterator[Call]:
    for call in calls:
        yield from _in_order(call.inner)
        yield call


@dataclass
class Plan:
    """The calls that are yet to be made, in order. It is plain data, so it outlasts a pause."""

    calls: list[ToolCall] = field(default_factory=list)
    needs: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By an inner call's id: the id of the call that waits for its value, and the argument."""

    @classmethod
    def of(cls, lines: Sequence[Call]) -> Plan:
        """Inner calls come first."""
        ids = {call: secrets.token_hex(8) for call in _in_order(lines)}
        plan = cls()
        for call, own in ids.items():
            arguments = dict(call.arguments)
            for key, value in call.arguments.items():
                if isinstance(value, Call):
                    arguments[key] = None
                    plan.needs[ids[value]] = own, key
            plan.calls.append(ToolCall(id=own, name=call.name, arguments=arguments))
        return plan

    def fill(self, inner: ToolCall, value: object) -> None:
        outer, key = self.needs.pop(inner.id, ("", ""))
        for call in self.calls:
            if call.id == outer:
                call.arguments[key] = as_data(value)

    def take(self) -> list[ToolCall]:
        """Removes the next step, which ends where a value is needed."""
        waiting = {outer for outer, _ in self.needs.values()}
        ready = list(takewhile(lambda call: call.id not in waiting, self.calls))
        del self.calls[: len(ready)]
        return ready
