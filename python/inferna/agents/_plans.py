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
_NOTES = {"description", "title", "default"}
_PLAIN_OBJECT = _NOTES | {"type", "properties", "required", "additionalProperties", "$defs"}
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


def json_rule(schema: Mapping[str, Any]) -> str:
    return "%json " + _native.schema_for_generation(schema)


def _has_keywords(schema: Mapping[str, Any]) -> bool:
    """Whether each argument can be enforced apart from the others."""
    fields = schema.get("properties", {})
    return (
        schema.keys() <= _PLAIN_OBJECT
        and not schema.get("additionalProperties")
        and set(schema.get("required", ())) <= fields.keys()
        and all(_is_keyword(key) and isinstance(field, Mapping) for key, field in fields.items())
        and not re.search(r'"\$ref": "(?!#/\$defs/)', json.dumps(schema))
    )


def rules(tools: Sequence[Tool]) -> Iterator[str]:
    """Lark's rules for `call`. A call nests only where any result of it is a valid argument."""
    yield "call: " + " | ".join(f"call_{n}_1" for n in range(len(tools)))
    for n, tool in enumerate(tools):
        schema = tool.parameters
        fields = schema.get("properties", {}) if _has_keywords(schema) else None
        shared = {"$defs": schema["$defs"]} if "$defs" in schema else {}
        for k, field in enumerate([schema] if fields is None else fields.values()):
            yield f"value_{n}_{k}: {json_rule({**shared, **field})}"
        for depth in range(1, _DEPTH + 1):
            required: list[str] = []
            optional: list[str] = []
            for k, (key, field) in enumerate((fields or {}).items()):
                is_free = field.keys() - _NOTES == {"type"} and depth < _DEPTH
                kinds = _SUITS.get(str(field["type"]), ()) if is_free else ()
                inner = [f"call_{m}_{depth + 1}" for m, t in enumerate(tools) if t._gives in kinds]
                part = f'"{key}=" ({" | ".join([f"value_{n}_{k}", *inner])})'
                (required if key in schema.get("required", ()) else optional).append(part)
            inside = f'"**" value_{n}_0' if fields is None else _listed(required, optional)
            yield f'call_{n}_{depth}: "{tool.name}(" {inside} ")"'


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
