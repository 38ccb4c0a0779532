"""Conditions on metadata, in a form that every store can apply."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..errors import InvalidArgumentError

RANGES = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
_MAX_KEYS, _MAX_VALUES = 32, 900


class Condition(NamedTuple):
    """The key's value, or an item of it, is one of `values` or else within `bounds`."""

    key: str
    values: list[str | int | float | bool]
    bounds: dict[str, float]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 2**63 and math.isfinite(value)


def conditions(where: Mapping[str, Any] | None) -> list[Condition]:
    if where is None:
        return []
    if not isinstance(where, Mapping) or len(where) > _MAX_KEYS:
        raise InvalidArgumentError(f"where: must be a dict of up to {_MAX_KEYS} keys")
    found = []
    for key, wanted in where.items():
        if not isinstance(key, str) or not re.fullmatch(r'[^"\\\x00-\x1f\ud800-\udfff]+', key):
            raise InvalidArgumentError(f"where: {key!r} cannot be a key")
        if isinstance(wanted, Mapping):
            found.append(Condition(key, [], dict(wanted)))
            valid = (
                bool(wanted)
                and wanted.keys() <= RANGES.keys()
                and all(map(_is_number, wanted.values()))
            )
        else:
            values = list(wanted) if isinstance(wanted, list | tuple | set) else [wanted]
            found.append(Condition(key, values, {}))
            valid = len(values) <= _MAX_VALUES and all(
                isinstance(v, str) or _is_number(v) for v in values
            )
        if not valid:
            raise InvalidArgumentError(
                f"where: {key} needs a str, number or bool, a list of up to {_MAX_VALUES} of them, "
                "or a dict with numbers for gt, gte, lt or lte"
            )
    return found


def as_sql(tests: list[Condition]) -> tuple[str, list[object]]:
    """An expression over a column called metadata, and its parameters."""
    clauses = ["1"]
    parameters = list[object]()
    for key, values, bounds in tests:
        ranges = ["type IN ('integer', 'real')", *(f"atom {RANGES[name]} ?" for name in bounds)]
        test = " AND ".join(ranges) if bounds else f"atom IN ({', '.join('?' * len(values))})"
        clauses.append(f"EXISTS (SELECT 1 FROM json_each(metadata, ?) WHERE {test})")
        parameters += [f'$."{key}"', *values, *bounds.values()]
    return " AND ".join(clauses), parameters
