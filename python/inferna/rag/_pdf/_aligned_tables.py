"""Finds the tables that only the alignment of their text shows."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import pairwise

from ._page import Box, Grid, Span

_Row = list[list[Span]]
"""Its cells, each with its lines."""
_MAX_COLUMNS = 64
_MAX_WRAPPED_LINES = 4
# A list's bullets or numbers, or a form's labels.
_MARKER = re.compile(r"\W|\w|\(?\w{1,3}[.)]|\[\w+\]|[\d.]+|.*:|\[.\].*")


def with_tables(runs: list[Span]) -> Iterator[Span | Grid]:
    group: list[_Row] = []
    for row, after in pairwise([*_rows(runs), []]):
        belongs = len(row) > 1 or bool(group and _is_label(group[-1], row, after))
        if group and not (belongs and _follows(group[-1], row)):
            yield from _table(group)
            group = []
        if len(row) > 1 or group:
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


def _is_label(before: _Row, row: _Row, after: _Row) -> bool:
    """Whether a lone cell is a table's subheading, or the start of a wrapped first cell."""
    is_between = len(before) == len(after) > 2 and _follows(row, after)
    return is_between and _box(row).right < min(before[1][0].box.left, after[1][0].box.left)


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
    is_aligned = most <= len(columns) <= most + 2 and len(fullest) > 1
    is_table = is_aligned and len(rows) + len(columns) > 4 and not _is_list(rows)
    if is_table and (grid := _grid(rows, columns)):
        yield grid
    else:
        yield from (line for row in rows for cell in row for line in cell)


def _is_list(rows: list[_Row]) -> bool:
    """Or else a listing with numbered lines, which unlike a table's rows are ragged."""
    firsts, counts = [row[0][0].text for row in rows], [len(row) for row in rows]
    if max(counts) == 2:
        return all(map(_MARKER.fullmatch, firsts))
    is_numbered = all(first.isdecimal() for first in firsts) and len(set(firsts)) == len(rows)
    return is_numbered and 3 * counts.count(2) >= len(rows)


def _grid(rows: list[_Row], columns: list[Box]) -> Grid:
    """Empty if many rows do not fit the columns, as with code, or text beside marginal notes."""
    lefts = [column.left for column in columns]
    grid = [["" for _ in columns] for _ in rows]
    misfits = set()
    for number, (texts, row) in enumerate(zip(grid, rows, strict=True)):
        for cell in row:
            box, text = _box([cell]), "\n".join(line.text for line in cell)
            under = [index for index, column in enumerate(columns) if column.overlap_x(box) > 0]
            under = under or [max(bisect(lefts, box.x) - 1, 0)]
            room = Box.around(columns[index] for index in under)
            is_centred = abs(box.x - room.x) < box.height / 2 < box.left - room.left
            # Other text that lies across columns has only run over from the first.
            has_overrun = len(under) > 1 and number > 0 and not is_centred
            if has_overrun or texts[under[0]]:
                misfits.add(number)
            for index in under[:1] if has_overrun else under:
                texts[index] = f"{texts[index]}\n{text}".lstrip()
    return grid if 4 * len(misfits) <= len(rows) else []
