"""A row and its results as a record of a JSONL or CSV file."""

import csv
import io
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from .. import _json
from .._rows import Row

# Spreadsheets take a cell that starts with one of these for a formula, even after white space.
_FORMULA = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def _cell(value: object) -> str:
    text = "" if value is None else _json.as_text(value)
    is_risky = text.lstrip().startswith(_FORMULA) or text.startswith(("\t", "\r"))
    return f"'{text}" if isinstance(value, str) and is_risky else text


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


def rounded(row: Row) -> Row:
    """The row as an output of version 1 has it, with numbers as Python spells them."""
    return Row(json.loads(_json.dumps(row.fields)))


class JsonFormat:
    header = b""

    def without(self, results: Collection[str]) -> "JsonFormat":
        return self

    def start(self, row: Row) -> bytes:
        """How the record of this row starts, whatever is added to it."""
        return self.record(row, {})[:-2]

    def record(self, row: Row, results: Mapping[str, Any]) -> bytes:
        fields = {name.replace("\0", "_"): value for name, value in row.fields.items()}
        return _encode(_json.dumps(fields | dict(results)) + "\n")

    def records(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        """Those that are whole."""
        return (line for line in lines if line.endswith(b"\n"))

    def has_failed(self, record: bytes) -> bool:
        """The error is the last field."""
        return not record.rstrip().endswith(b"null}")


class CsvFormat:
    def __init__(
        self, fields: list[str], results: list[str], separator: str, from_cells: bool
    ) -> None:
        """Fields that were already `from_cells` of a table are written back as they came."""
        self._fields, self._results, self._separator = fields, results, separator
        self._copy = str if from_cells else _cell
        names = [self._copy(name.partition("\0")[0]) for name in fields]
        # Excel reads a file without this mark in the system's old encoding.
        self.header = _encode("\ufeff") + self._line([*names, *map(_cell, results)])

    def without(self, results: Collection[str]) -> "CsvFormat":
        kept = [name for name in self._results if name not in results]
        return CsvFormat(self._fields, kept, self._separator, self._copy is str)

    def _line(self, cells: list[str]) -> bytes:
        line = io.StringIO()
        csv.writer(line, delimiter=self._separator).writerow(cells)
        return _encode(line.getvalue())

    def _given(self, row: Row) -> list[str]:
        return [self._copy(row.fields.get(name, "")) for name in self._fields]

    def start(self, row: Row) -> bytes:
        return self._line([*self._given(row), "x"])[:-3]

    def record(self, row: Row, results: Mapping[str, Any]) -> bytes:
        return self._line(
            [*self._given(row), *(_cell(results.get(name)) for name in self._results)]
        )

    def records(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        taken = []
        quotes = 0
        for line in lines:
            taken.append(line)
            quotes += line.count(b'"')
            if line.endswith(b"\r\n") and quotes % 2 == 0:
                yield b"".join(taken)
                taken.clear()

    def has_failed(self, record: bytes) -> bool:
        return not record.endswith(_encode(f"{self._separator}\r\n"))


Format: TypeAlias = JsonFormat | CsvFormat
