"""Finds the titles and tables of a sheet, and writes each row as a record."""

from collections.abc import Iterator
from itertools import groupby

from . import tables
from .tables import Cells

Rows = list[tuple[int, Cells]]


def _runs(numbers: list[int]) -> list[list[int]]:
    """Those that follow one another, together."""
    runs = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    return [[number for _, number in run] for _, run in runs]


def _islands(grid: dict[int, Cells]) -> Iterator[Rows]:
    """Blank rows part them. A blank column does only if what lies beside it starts elsewhere."""
    for band in _runs(sorted(grid)):
        tops: dict[int, int] = {}
        for number in band:
            for column in grid[number]:
                tops.setdefault(column, number)
        islands: list[Rows] = []
        owners: dict[int, int] = {}
        top = width = 0
        for columns in _runs(sorted(tops)):
            start = min(map(tops.__getitem__, columns))
            if not islands or (abs(start - top) > 1 and min(width, len(columns)) > 1):
                islands.append([])
                top, width = start, 0
            width += len(columns)
            owners |= dict.fromkeys(columns, len(islands) - 1)
        for number in band:
            parts: dict[int, dict[int, str]] = {}
            for column, cell in grid[number].items():
                parts.setdefault(owners[column], {})[column] = cell
            for owner, cells in parts.items():
                islands[owner].append((number, cells))
        yield from islands


def _is_title(cells: Cells) -> bool:
    return len(set(cells.values())) == 1


def records(grid: dict[int, Cells]) -> Iterator[tuple[int, str]]:
    """A text for each row that has one, with the row's number."""
    names: Cells = {}
    used: set[int] = set()
    named_at, numeric = 0, set[int]()
    for rows in _islands(grid):
        columns = {column for _, cells in rows for column in cells}
        sample = [cells for _, cells in rows[: tables.SAMPLE_ROWS]]
        titles = next((at for at, cells in enumerate(sample) if not _is_title(cells)), len(rows))
        # A group's name over some of the columns is the first row of a header.
        if 0 < titles < len(rows) and 1 < len(sample[titles - 1]) < len(sample[titles]):
            titles -= min(sample[titles - 1]) > min(sample[titles])
        if len(columns) == 1 and len(rows) > 1 and not names:
            titles = 0
        for number, cells in rows[:titles]:
            yield number, next(iter(cells.values()))
        if not (rows := rows[titles:]):
            continue
        first, *below = sample = [cells for _, cells in rows[: tables.SAMPLE_ROWS]]
        is_named = all(tables.is_name(cell) and not cell.endswith(":") for cell in first.values())
        over_numbers = tables.labels_numbers(first, below or [dict.fromkeys(numeric, "0")])
        # Empty rows inside a table do not end it.
        is_inside = bool(names) and min(names) - 1 <= min(columns) and max(columns) <= max(names)
        if not is_inside or (is_named and (over_numbers or (titles and not numeric))):
            yield named_at, tables.unsaid(names, used)
            names, count, _ = tables.header(sample) if is_named else ({}, 0, False)
            named_at, used, rows = rows[0][0], set(), rows[count:]
            numeric = tables.numeric_columns(sample[count:])
        for number, cells in rows:
            used.update(cells)
            yield number, tables.record(names, cells) if names else " | ".join(cells.values())
    yield named_at, tables.unsaid(names, used)
