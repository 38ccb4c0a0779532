"""Plans: calls written as in Python, one to a line, in which an argument may be another call.

A small model that must first think of the inner call gives the outer one a made-up argument.
Nested, they come in the order in which it thinks of them.
"""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, TypeAlias

from .. import _native
from .._tools import Tool
from ..response import ToolCall

_DEPTH = 3
# The results that suit an argument of each type, whatever their value.
_SUITS = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}
_OPENING = re.compile(r"([A-Za-z0-9_.:/-]+)\(")
_KEYWORD = re.compile(r"(?:, )?([^\W\d]\w*)=")

Steps: TypeAlias = Generator[list[ToolCall], Mapping[str, Any], None]
"""Yields calls whose arguments are known, and is sent their values by id."""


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
    for n, (tool, (whole, fields)) in enumerate(zip(tools, compiled, strict=True)):
        if fields is None or not all(_is_keyword(key) for key, *_ in fields):
            yield from (f'call_{n}_{d}: "{tool.name}(**" {whole} ")"' for d in range(1, _DEPTH + 1))
            continue
        for depth in range(1, _DEPTH + 1):
            required: list[str] = []
            optional: list[str] = []
            for key, value, is_required, free_type in fields:
                kinds = _SUITS.get(free_type or "", ()) if depth < _DEPTH else ()
                inner = [f"call_{m}_{depth + 1}" for m, t in enumerate(tools) if t._gives in kinds]
                part = f'"{key}=" ({" | ".join([value, *inner])})'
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


def steps(plan: Sequence[Call]) -> Steps:
    """The calls in the order written, inner ones first. A step ends where a value is needed."""
    values: dict[Call, Any] = {}
    rest = list(_in_order(plan))

    def filled(call: Call) -> dict[str, Any]:
        return {k: values[v] if isinstance(v, Call) else v for k, v in call.arguments.items()}

    while ready := list(takewhile(lambda call: values.keys() >= {*call.inner}, rest)):
        del rest[: len(ready)]
        ids = {secrets.token_hex(8): call for call in ready}
        found = yield [
            ToolCall(id=key, name=call.name, arguments=filled(call)) for key, call in ids.items()
        ]
        values.update({ids[key]: value for key, value in found.items()})
