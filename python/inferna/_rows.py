"""Reads CSV and JSONL files as people and spreadsheets save them, a row at a time."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from . import _json
from .errors import InvalidArgumentError

MAX_ROW_CHARS = 16 << 20
_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 30

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_CHARS))


class Row(NamedTuple):
    fields: dict[str, Any]
    fault: str | None = None
    """Why it cannot be run."""


def normal(name: str) -> str:
    """A field's name as it is matched, whatever its case and spacing."""
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


def _lines(text: Path | str, name: str, newline: str | None) -> Iterator[str]:
    """`text` is a file in UTF-8, or the text itself."""
    with (
        io.StringIO(text, newline)
        if isinstance(text, str)
        else text.open(encoding="utf-8", newline=newline) as file
    ):
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARS + 1), ""), 1):
            if "\0" in line:
                raise InvalidArgumentError(f"{name}: is not a text file; save it as CSV or JSONL")
            if len(line) > MAX_ROW_CHARS:
                raise InvalidArgumentError(f"{name}: line {number} is past the limit of 16 MiB")
            yield line


class JsonLines:
    """`text` is the file in UTF-8, and `name` is for messages."""

    separator = None

    def __init__(self, text: Path, name: str) -> None:
        self._text, self._name = text, name
        first = next((line.strip() for line in _lines(text, name, None) if line.strip()), "")
        if first == "{" or re.match(r"\[\s*(\{|$)", first):
            raise InvalidArgumentError(f"{name}: is one JSON document; put one object on each line")

    def __iter__(self) -> Iterator[Row]:
        for number, line in enumerate(_lines(self._text, self._name, None), 1):
            # Files that were joined keep their byte order marks.
            if line := line.strip().removeprefix("\ufeff"):
                try:
                    fields = _json.loads(line)
                except (ValueError, RecursionError) as error:
                    yield Row({}, f"line {number} is not JSON: {getattr(error, 'msg', error)}")
                    continue
                is_object = isinstance(fields, dict)
                yield Row(fields) if is_object else Row({}, f"line {number} is not a JSON object")


class Table:
    """Its header is the first row that names every column in `needed`, and suits the rows below."""

    def __init__(self, text: Path | str, name: str, needed: Collection[str]) -> None:
        self._text, self._name = text, name
        # Excel reads a first line such as `sep=;`.
        stated = re.fullmatch(r'"?sep=(.)"?\s*', next(_lines(text, name, ""), ""), re.IGNORECASE)
        found, seen = [], []
        for rank, separator in enumerate(stated[1] if stated else _SEPARATORS):
            sample = list(islice(self._sample(separator), _SAMPLE_ROWS))
            for index, cells in enumerate(sample[:_MAX_TITLE_ROWS]):
                seen.append((_width(cells), -index, cells))
                if {normal(column) for column in needed} <= {normal(cell) for cell in cells}:
                    widths = [_width(row) for row in sample[index + 1 :]]
                    ragged, divided = (sum(w > most for w in widths) for most in (len(cells), 1))
                    # Else it is a title, or the header of one column.
                    fits = _width(cells) > 1 and 2 * ragged <= len(widths) <= 2 * divided + 1
                    found.append((not fits, index, -_width(cells), ragged, rank, separator, cells))
        if not found and not needed:
            raise InvalidArgumentError(f"{name}: has no rows")
        if not found:
            columns = ", ".join(max(seen)[2])[:200] if seen else "none"
            raise InvalidArgumentError(
                f"{name}: has no header that names {', '.join(sorted(needed))} "
                f"(its columns seem to be: {columns}); --prompt names columns in braces"
            )
        _, self._skipped, *_, self.separator, header = min(found)
        self.columns = [cell.strip() for cell in header]
        above = islice(self._sample(self.separator), bool(stated), self._skipped)
        self.title = " ".join(cell for cells in above for cell in cells)
        for column in needed:
            if [normal(cell) for cell in header].count(normal(column)) > 1:
                raise InvalidArgumentError(f"{name}: has two columns named {column}; rename one")

    def _sample(self, separator: str) -> Iterator[list[str]]:
        lines = _lines(self._text, self._name, "")
        try:
            yield from filter(_width, csv.reader(lines, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            return

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        taken: list[str] = []

        def lines() -> Iterator[str]:
            for line in _lines(self._text, self._name, ""):
                taken.append(line)
                yield line

        reader = csv.reader(lines(), delimiter=self.separator, skipinitialspace=True, strict=True)
        while True:
            taken.clear()
            line = reader.line_num + 1
            try:
                cells = next(reader, None)
            except csv.Error:
                if len(taken) > 1:
                    raise InvalidArgumentError(
                        f"{self._name}: the quote that opens on line {line} is not closed properly"
                    ) from None
                # Quotes that were typed into a cell, and not doubled, are part of its text.
                cells = taken[0].rstrip("\r\n").split(self.separator)
            if cells is None:
                return
            if _width(cells):
                yield line, cells

    def cells(self) -> Iterator[tuple[list[str], str | None]]:
        """Each row's cells, which may be fewer than the columns, and what is wrong with it."""
        count = len(self.columns)
        for line, cells in islice(self._records(), self._skipped + 1, None):
            if _width(cells) <= count:
                yield cells[:count], None
            else:
                fault = f"line {line} has {_width(cells)} cells for {count} columns"
                last = self.separator.join(cells[count - 1 :])
                yield (
                    [*cells[: count - 1], last],
                    f"{fault}; quote a cell that holds {self.separator!r}",
                )

    def __iter__(self) -> Iterator[Row]:
        # A column without a name, or with one already taken, is kept under a key of its own.
        blank: dict[str, str] = {}
        for index, column in enumerate(self.columns):
            blank[column if column and column not in blank else f"{column}\0{index}"] = ""
        for cells, fault in self.cells():
            yield Row(blank | dict(zip(blank, cells, strict=False)), fault)


def _width(cells: list[str]) -> int:
    """The cells up to the last that is not blank."""
    return next((len(cells) - i for i, cell in enumerate(reversed(cells)) if cell.strip()), 0)
