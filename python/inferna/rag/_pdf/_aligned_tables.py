"""Finds the tables that only the alignment of their text shows."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator

from ._page import Box, Grid, Span

_Row = list[list[Span]]
"""Its cells, each with its lines."""
_MAX_COLUMNS = 64
_MAX_WRAPPED_LINES = 4
# A list's bullets or numbers, or a form's labels.
_MARKER = re.compile(r"\W|\w|\(?\w{1,3}[.)]|\[\w+\]|[\d.]+|.*:|\[.\].*")


def with_tables(runs: list[Span]) -> Iterator[Span | Grid]:
    group: list[_Row] = []
    for row in _rows(runs):
        if group and not (len(row) > 1 and _follows(group[-1], row)):
            yield from _table(group)
            group = []
        if len(row) > 1:
            group.append(row)
        else:
            yield from row[0]
    if group:
        yield from _table(group)


def _box(row: _Row) -> Box:
    return Box.around(line.box for cell in row for line in cell)


def _is_under(last: Box, box: Box) -> bool:
    return last.overlap_x(box) > 0 and last.y < box.y and -last.overlap_y(box) < box.height / 2


def _follows(last: _Row, row: _Row) -> bool:
    above, below = _box(last), _box(row)
    return above.y < below.y and -above.overlap_y(below) < 3 * row[0][0].box.height


def _rows(runs: list[Span]) -> list[_Row]:
    rows: list[_Row] = []
    for run in runs:
        if not rows or len(row := rows[-1]) >= _MAX_COLUMNS:
            rows.append([[run]])
            continue
        crossed = [cell for cell in row if cell[0].box.overlap_x(run.box) > 0]
        if not crossed and _starts_cell(rows, run.box):
            rows[-1].append([run])
        elif (
            len(crossed) == 1
            and crossed[0] is not row[0]
            and len(crossed[0]) < _MAX_WRAPPED_LINES
            and _is_under(crossed[0][-1].box, run.box)
        ):
            crossed[0].append(run)
        else:
            rows.append([[run]])
    return rows


def _starts_cell(rows: list[_Row], box: Box) -> bool:
    """Whether it is beside the last row. The lines of a wrapped first cell become one row."""
    if _box(rows[-1]).is_level_with(box):
        return True
    cell: list[Span] = []
    for count, row in enumerate(reversed(rows[-_MAX_WRAPPED_LINES:]), 1):
        if len(row) > 1 or (cell and not _is_under(row[0][-1].box, cell[0].box)):
            break
        cell = row[0] + cell
        if cell[0].box.is_level_with(box) and cell[0].box.overlap_x(box) < 0:
            rows[-count:] = [[cell]]
            return True
    return False


def _columns(rows: Iterable[_Row]) -> list[Box]:
    found: list[Box] = []
    for box in sorted(_box([cell]) for row in rows for cell in row):
        if found and box.left < found[-1].right:
            found[-1] = Box.around([found[-1], box])
        else:
            found.append(box)
    return found


def _table(rows: list[_Row]) -> Iterator[Span | Grid]:
    most = max(map(len, rows))
    # A cell that spans columns would join them, so the fullest rows get a say of their own.
    fullest = [row for row in rows if len(row) == most]
    columns = max(_columns(rows), _columns(fullest), key=len)
    is_list = most == 2 and all(_MARKER.fullmatch(row[0][0].text) for row in rows)
    is_aligned = most <= len(columns) <= most + 2 and len(fullest) > 1
    if is_list or not is_aligned or len(rows) + len(columns) < 5:
        yield from (line for row in rows for cell in row for line in cell)
        return
    lefts = [column.left for column in columns]
    grid = [["" for _ in columns] for _ in rows]
    for texts, row in zip(grid, rows, strict=True):
        for cell in row:
            box = _box([cell])
            under = [index for index, column in enumerate(columns) if column.overlap_x(box) > 0]
            for index in under or [max(bisect(lefts, box.x) - 1, 0)]:
                texts[index] = "\n".join([texts[index], *(line.text for line in cell)]).lstrip()
    yield grid
