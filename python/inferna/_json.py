"""JSON whose numbers keep every digit, and their spelling."""

import base64
import json
import re
import secrets
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

_MARK = secrets.token_hex(16)
_MARKED = re.compile(f'"{_MARK}([^"]*)"')
# Python refuses to read an integer with a few more.
_MAX_DIGITS = 4000


@dataclass(frozen=True)
class Number:
    """A number that Python's own types would write in another way."""

    text: str

    def __float__(self) -> float:
        return float(self.text)


def _float(text: str) -> float | Number:
    return value if repr(value := float(text)) == text else Number(text)


def _int(text: str) -> int | Number:
    return Number(text) if text == "-0" or len(text) > _MAX_DIGITS else int(text)


def loads(text: str) -> Any:
    return json.loads(text, parse_float=_float, parse_int=_int)


def _plain(value: Any) -> object:
    """What the cells of a table may hold, as JSON can."""
    if isinstance(value, Number):
        return _MARK + value.text
    if isinstance(value, Decimal) and value.is_finite():
        return _MARK + str(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.tolist() if hasattr(value, "tolist") else str(value)


def dumps(value: object) -> str:
    # The standard encoder can write no text but a string's, so the quotes are taken off after.
    text = json.dumps(value, ensure_ascii=False, default=_plain)
    return _MARKED.sub(r"\1", text)


def as_text(value: object) -> str:
    """Text stays as it is, and a date has no quotes."""
    if isinstance(value, str):
        return value
    text = dumps(value)
    return str(json.loads(text)) if text.startswith('"') else text
