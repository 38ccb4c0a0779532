"""A workbook's sheet as a record for each row."""

import re
import textwrap
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from .._documents import Document, Omission, Part
from .._files import UnreadableError
from . import grid, tables
from .text import counted

# Such a name says nothing of a sheet.
_DEFAULT_NAME = re.compile(
    r"(sheet|tabelle|feuil|feuille|hoja|foglio|blad|planilha|лист) ?\d*", re.I
)
_PLACES_PER_CELL = 8
_FREE_PLACES = 100_000


@dataclass
class Sheet:
    """Its rows and columns count from 1."""

    name: str
    cells: dict[int, dict[int, str]] = field(default_factory=dict)
    merges: list[tuple[range, range]] = field(default_factory=list)
    bold_rows: set[int] = field(default_factory=set)
    hidden_rows: list[range] = field(default_factory=list)
    hidden_columns: list[range] = field(default_factory=list)
    notes: list[tuple[int | None, str]] = field(default_factory=list)
    """Comments with their rows, and text that lies over the cells."""


def _within(numbers: list[int], span: range) -> list[int]:
    return numbers[bisect_left(numbers, span.start) : bisect_left(numbers, span.stop)]


def _spread_merges(sheet: Sheet) -> None:
    """A merged cell's text stands in each place that it covers, among those that are in use."""
    rows, columns = sorted(sheet.cells), sorted({at for row in sheet.cells.values() for at in row})
    room = _FREE_PLACES + _PLACES_PER_CELL * sum(map(len, sheet.cells.values()))
    for down, across in sheet.merges:
        if text := sheet.cells.get(down.start, {}).get(across.start, ""):
            text = textwrap.shorten(text[:999], tables.MAX_NAME, placeholder="…")
            numbers, places = _within(rows, down), _within(columns, across)
            if (room := room - len(numbers) * len(places)) < 0:
                limit = f"the limit of {_PLACES_PER_CELL} places for each cell"
                raise UnreadableError(f"its merged cells cover more than {limit}")
            spread = dict.fromkeys(places, grid.Covered(text)) | {across.start: text}
            for number in numbers:
                sheet.cells[number].update(
                    {at: spread[at] for at in places if at not in sheet.cells[number]}
                )


def _closed_up(hidden: list[range]) -> Callable[[int], int]:
    """Numbers the rows or columns as if those that are hidden were not there. They get 0."""
    starts, stops, totals = [0], [0], [0]
    for span in sorted(hidden, key=lambda span: span.start):
        if span := range(max(span.start, stops[-1]), span.stop):
            starts.append(span.start)
            stops.append(span.stop)
            totals.append(totals[-1] + len(span))

    def place(number: int) -> int:
        at = bisect_right(starts, number) - 1
        return 0 if number < stops[at] else number - totals[at]

    return place


def parts(sheet: Sheet) -> Iterator[Part]:
    _spread_merges(sheet)
    down, across = _closed_up(sheet.hidden_rows), _closed_up(sheet.hidden_columns)
    numbers = {place: number for number in sheet.cells if (place := down(number))}
    columns = {at: across(at) for at in {at for row in sheet.cells.values() for at in row}}
    hidden = {"row": len(sheet.cells) - len(numbers), "column": [*columns.values()].count(0)}
    shown: dict[int, tables.Cells] = {}
    for place, number in numbers.items():
        cells = sorted(sheet.cells.pop(number).items())
        if row := {columns[at]: cell for at, cell in cells if columns[at]}:
            # The first column of a merged cell may be hidden.
            shown[place] = row | {min(row): str(row[min(row)])}
    doubts: list[int] = []
    records = grid.records(shown, set(map(down, sheet.bold_rows)), doubts)
    name = sheet.name[:100]
    title = "" if _DEFAULT_NAME.fullmatch(name) else f"sheet: {name}\n"
    for texts in (((numbers[at], text) for at, text in records if text), sheet.notes):
        for at, text in texts:
            yield Document(title + text, {"sheet": name} | ({"row": at} if at else {}))
    if doubts:
        yield Omission(
            f"sheet {name}: row {numbers[doubts[0]]} is read as more of the table above it; "
            "if it is the header of another, make it bold"
        )
    for what, count in hidden.items():
        for omission in counted(count, f"hidden {what}"):
            yield Omission(f"sheet {name}: {omission.message}")


def hidden_sheets(names: Iterable[str]) -> Iterator[Omission]:
    if listed := ", ".join(names):
        yield Omission(f"its hidden sheets are not read: {listed}")
