"""Makes the tools that an MCP server lists usable, so that one odd tool never costs the others.

A server checks arguments itself, so a schema that is looser here lets nothing wrong take effect.
"""

import hashlib
import json
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .. import _native
from ..errors import InvalidArgumentError

_log = logging.getLogger("inferna")

LONGEST_NAME = 128
NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_.:/-]+")
# Each is in every prompt, where more would leave a small model no room for the task.
_LONGEST_DESCRIPTION = 8_000
_LONGEST_SCHEMA = 32_000
# The engine reads 64 levels, of which a request takes some.
_DEEPEST = 56
_MOST_TRIALS = 500
# The engine overlooks some other types for these, but the prompts or the SDK do not.
_KEYWORD_TYPES: Mapping[str, type | tuple[type, ...]] = {
    "properties": dict,
    "required": list,
    "enum": list,
    "description": str,
    "$schema": str,
    "type": (str, list),
}


class _UnusableError(Exception):
    pass


def repaired(entries: Iterable[object]) -> list[dict[str, Any]]:
    """Entries of `tools/list` with only what is used of them, less those that are beyond repair."""
    kept = []
    for entry in entries:
        name = entry.get("name") if isinstance(entry, dict) else None
        if not (isinstance(entry, dict) and isinstance(name, str)):
            _log.warning("an MCP tool is left out: it has no name")
            continue
        try:
            kept.append(_entry(name, entry))
        except _UnusableError as error:
            _log.warning("the MCP tool %.200r is left out: %s", name, error)
    return kept


def _entry(name: str, entry: Mapping[str, Any]) -> dict[str, Any]:
    def part(key: str) -> Mapping[str, Any]:
        return found if isinstance(found := entry.get(key), dict) else {}

    if part("execution").get("taskSupport") == "required":
        raise _UnusableError("it runs only as a task, which is not supported")
    texts = (entry.get("description"), entry.get("title"), part("annotations").get("title"))
    description = next((text for text in texts if text and isinstance(text, str)), "")
    if len(description) > _LONGEST_DESCRIPTION:
        description = description[:_LONGEST_DESCRIPTION]
        _log.warning(
            "the description of the MCP tool %.200r is cut to %d characters", name, len(description)
        )
    hints = ("readOnlyHint", "idempotentHint")
    return {
        "name": name,
        "description": description,
        "inputSchema": _parameters(name, entry.get("inputSchema")),
        "annotations": {hint: part("annotations").get(hint) is True for hint in hints},
    }


def _parameters(name: str, schema: object) -> dict[str, Any]:
    if schema is None or schema == {}:
        return {"type": "object", "properties": {}}
    kind = schema.get("type") or "object" if isinstance(schema, dict) else None
    if not isinstance(schema, dict) or "object" not in (kind if isinstance(kind, list) else [kind]):
        raise _UnusableError("its parameters are not the schema of an object")
    schema = schema | {"type": "object"}
    if (fault := _fault(schema)) is None:
        return schema
    loosening = _Loosening(schema)
    _log.warning(
        "the parameters of the MCP tool %.200r are loosened: %.300s; left out: %.300s",
        name,
        fault,
        ", ".join(loosening.dropped),
    )
    return loosening.schema


def _depth(value: object) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, inner), default=0)


def _misshapen(schema: object) -> str | None:
    if not isinstance(schema, dict):
        return None
    for keyword, kind in _KEYWORD_TYPES.items():
        if keyword in schema and not isinstance(schema[keyword], kind):
            return f"{keyword} cannot be {json.dumps(schema[keyword])}"
    inner = [*schema.get("properties", {}).values(), schema.get("items")]
    return next(filter(None, map(_misshapen, inner)), None)


def _fault(schema: Mapping[str, Any]) -> str | None:
    """Why a model could not be shown this schema and held to it."""
    if _depth(schema) > _DEEPEST:
        return f"they are nested more than {_DEEPEST} deep"
    if len(json.dumps(schema, ensure_ascii=False)) > _LONGEST_SCHEMA:
        return f"they take more than {_LONGEST_SCHEMA} characters"
    try:
        # Unlike `schema_fault`, this also finds a schema that no value fits.
        _native.answer_rule(schema)
    except InvalidArgumentError as error:
        return str(error).removeprefix("answer_type: ")
    return _misshapen(schema)


class _Loosening:
    """Starts from the bare parameters, and puts back each keyword that brings no fault."""

    def __init__(self, source: Mapping[str, Any]) -> None:
        self.schema: dict[str, Any] = {"type": "object"}
        self.dropped: list[str] = []
        self._trials = 0
        self._restore(self.schema, source, "#")

    def _tries(self, into: dict[str, Any], key: str, value: object) -> bool:
        self._trials += 1
        if self._trials > _MOST_TRIALS:
            raise _UnusableError("its parameters are too many to repair")
        before = dict(into)
        into[key] = value
        if _fault(self.schema) is None:
            return True
        into.clear()
        into.update(before)
        return False

    def _restore(self, into: dict[str, Any], source: Mapping[str, Any], where: str) -> None:
        fields = source.get("properties")
        has_fields = isinstance(fields, dict) and self._tries(
            into, "properties", {name: {} for name in fields}
        )
        if isinstance(fields, dict) and not has_fields and into is self.schema:
            raise _UnusableError("it has too many parameters")
        # Whether a parameter is at fault depends on these.
        first = ("type", "required", "$defs", "definitions", "properties", "patternProperties")
        for key in sorted(source, key=lambda key: (*first, key).index(key)):
            if key == "properties" and has_fields:
                for name, field in source[key].items():
                    self._restore_part(into[key], name, field, f"{where}/properties")
            elif key == "items":
                self._restore_part(into, key, source[key], where)
            # Without the patterns, it would refuse the properties that they allow.
            elif (
                key == "additionalProperties" and f"{where}/patternProperties" in self.dropped
            ) or not self._tries(into, key, source[key]):
                self.dropped.append(f"{where}/{key}")

    def _restore_part(self, into: dict[str, Any], key: str, part: object, where: str) -> None:
        if self._tries(into, key, part):
            return
        if isinstance(part, dict) and self._tries(into, key, {}):
            self._restore(into[key], part, f"{where}/{key}")
        else:
            self.dropped.append(f"{where}/{key}")


def names(prefix: str, listed: Sequence[str]) -> dict[str, str]:
    """A name that a model can write, for each of the server's. One that is fine is kept.

    None depends on the order of the list, so a stored call still means the same tool.
    """

    def plain(name: str) -> str:
        if name and not NOT_IN_A_NAME.search(name):
            return (prefix + name)[:LONGEST_NAME]
        letters = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
        words = NOT_IN_A_NAME.sub("_", "".join(letters)).strip("_")
        return (prefix + (words or "tool"))[:LONGEST_NAME]

    chosen = {name: plain(name) for name in listed}
    uses = Counter(chosen.values())
    for name in sorted(chosen):
        if name and chosen[name] == prefix + name:
            continue
        stem, digest = chosen[name], name
        is_taken = uses[stem] > 1
        while is_taken:
            digest = hashlib.sha256(digest.encode()).hexdigest()
            chosen[name] = f"{stem[: LONGEST_NAME - 7]}_{digest[:6]}"
            is_taken = chosen[name] in uses
            uses[chosen[name]] += 1
        _log.warning("the MCP tool %.200r is renamed %s", name, chosen[name])
    return chosen
