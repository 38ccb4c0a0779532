"""Finds the titles and tables of a sheet, and writes each row as a record."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from . import tables
from .tables import SAMPLE_ROWS, Cells

Rows = list[tuple[int, Cells]]


class Covered(str):
    """A merged cell's text, in a place to the right of its first."""


@dataclass
class _Table:
    row: int = 0
    names: Cells = field(default_factory=dict)
    numeric: set[int] = field(default_factory=set)
    is_bold: bool = False
    lead: str = ""
    """A first row that may be a header or data. Standing above each row, it is right as either."""
    used: set[int] = field(default_factory=set)
    has_doubtful_gap: bool = False

    def record(self, cells: Cells) -> str:
        self.used.update(cells)
        return tables.record(self.names, cells) if self.names else f"{self.lead}{_plain(cells)}"


def _own(cells: Cells) -> list[str]:
    return [cell for cell in cells.values() if not isinstance(cell, Covered)]


def _plain(cells: Cells) -> str:
    return " | ".join(_own(cells))


def _is_named(cells: Cells) -> bool:
    return all(map(tables.is_name, cells.values()))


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


def _is_caption(rows: Rows, table: _Table, bold: Container[int]) -> bool:
    """Whether the first row is a title or a remark, and no part of a table."""
    first, *below = sample = [cells for _, cells in rows]
    heads = bool(below) and rows[0][0] in bold and rows[1][0] not in bold
    if len(_own(first)) < 2:
        is_value = len(first) == 1 and min(first) in table.names and min(first) > min(table.names)
        names_group = bool(below) and len(first) > 1 and min(first) > min(below[0])
        names_list = (
            heads and len(below) > 1 and all(cells.keys() == first.keys() for cells in below)
        )
        return not (is_value or names_group or names_list)
    is_narrow = len(below) > 1 and all(len(cells) > len(first) for cells in below[:2])
    is_narrow = is_narrow and min(first) <= min(below[0]) and _is_named(below[0])
    return is_narrow and not heads and tables.header(sample)[1] == 1


def _is_form(sample: list[Cells]) -> bool:
    """Whether its names run down the side."""
    labels = [cells[min(cells)] for cells in sample]
    kinds = {tables.is_number(cells[max(cells)]) for cells in sample[1:]}
    is_pairs = max(map(len, sample)) == 2 and not tables.numeric_columns(sample[1:])
    return sum(label.endswith(":") for label in labels) > 1 or (is_pairs and len(kinds) > 1)


def _starts_table(sample: list[Cells], table: _Table, is_titled: bool) -> bool | None:
    """Whether a new table follows the gap, and not more of the last. None if it may be either."""
    first, *below = sample
    if not first.keys() & table.names.keys():
        return True
    if table.is_bold or not _is_named(first) or not below:
        return False
    numeric = tables.numeric_columns(below)
    years = {at for at in numeric & first.keys() if tables.is_number(first[at])}
    if years and not any(
        at in cells and tables.is_name(cells[at]) for at in years for cells in below
    ):
        return True
    if labelled := tables.labels_numbers(first, below):
        return True if labelled > 1 or is_titled or numeric != table.numeric else None
    if table.numeric & first.keys():
        return False if table.numeric & (numeric | years) else None
    if not is_titled and any(cells.keys() == table.names.keys() for cells in sample):
        table.has_doubtful_gap = bool(table.used)
        return False
    return None if table.used else True


def records(
    grid: dict[int, Cells], bold: Container[int], doubts: list[int]
) -> Iterator[tuple[int, str]]:
    """A text for each row, with its number. `bold` has the rows that are all in bold.

    A row that is read as data after a gap, and may be a header, is added to `doubts`.
    """
    table, is_titled = _Table(), False
    for rows in _islands(grid):
        start = 0
        while start < len(rows) and _is_caption(rows[start : start + SAMPLE_ROWS], table, bold):
            yield rows[start][0], _plain(rows[start][1])
            start, is_titled = start + 1, True
        if start == len(rows):
            continue
        number, first = rows[start]
        sample = [cells for _, cells in rows[start : start + SAMPLE_ROWS]]
        is_bold = number in bold and any(at not in bold for at, _ in rows[start : start + 4])
        is_bold = is_bold and (_is_named(first) or not first.keys() & table.names.keys())
        if (is_new := is_bold or _starts_table(sample, table, is_titled)) is not False:
            yield table.row, tables.unsaid(table.names, table.used)
            table = _Table(number, is_bold=is_bold)
            if is_new is None:
                yield number, _plain(first)
                table.lead, start = f"{_plain(first)[: 2 * tables.MAX_NAME]}\n", start + 1
            elif is_bold or (_is_named(first) and not _is_form(sample)):
                table.names, count, _ = tables.header(sample)
                table.numeric, start = tables.numeric_columns(sample[count:]), start + count
        doubts += [number] * table.has_doubtful_gap
        is_titled = table.has_doubtful_gap = False
        for number, cells in rows[start:]:
            is_banner = len(cells) > 1 and len(_own(cells)) == 1
            yield number, _plain(cells) if is_banner else table.record(cells)
    yield table.row, tables.unsaid(table.names, table.used)
