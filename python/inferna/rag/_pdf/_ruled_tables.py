"""Finds the tables whose cells are drawn."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise, product
from typing import NamedTuple

from ._lines import lines, runs
from ._page import NUMBER, Block, Box, Grid, Span

# In points: how far apart two strokes may be and still meet.
_SLACK = 3
# More than this is a map or a chart. Matching rules takes the square of their number.
_MAX_RULES = 600
# In heights of a line.
_NARROWEST_PADDING = 0.27
_MAX_CELL_LINES = 25
_MAX_REPEATED_CHARS = 200
_Slot = tuple[int, int]


class Table(NamedTuple):
    box: Box
    blocks: list[Block]
    """The grid, after its title if it has one."""


def ruled_tables(rules: list[Box], words: list[Span]) -> Iterator[Table]:
    across = _joined(rule for rule in rules if rule.height < 1 < rule.width)
    down = _joined(rule.turned(90) for rule in rules if rule.width < 1 < rule.height)
    if len(across) + len(down) > _MAX_RULES:
        return
    for group in _lattices(across, [rule.turned(270) for rule in down]):
        box = Box.around(group)
        if grid := _grid(group, box, [word for word in words if box.holds(word.box)]):
            has_title = len(set(grid[0])) == 1 and len(grid) > 2
            title, grid = (grid[0][:1], grid[1:]) if has_title else ([], grid)
            yield Table(box, [*title, _with_one_header(grid)])


def _joined(rules: Iterable[Box]) -> list[Box]:
    """Level strokes as whole lines, since a border is often drawn cell by cell, or as a box."""
    levels: list[list[Box]] = []
    for rule in sorted(rules, key=lambda rule: rule.y):
        if not levels or rule.y - levels[-1][0].y > _SLACK:
            levels.append([])
        levels[-1].append(rule)
    found: list[Box] = []
    for level in levels:
        y = level[0].y
        for left, _, right, _ in sorted(level):
            if found and found[-1].top == y and left <= found[-1].right + _SLACK:
                found[-1] = found[-1]._replace(right=max(right, found[-1].right))
            else:
                found.append(Box(left, y, right, y))
    return [rule for rule in found if rule.width > 2 * _SLACK]


def _lattices(across: list[Box], down: list[Box]) -> list[set[Box]]:
    groups: list[set[Box]] = []
    for post in down:
        met = {rule for rule in across if min(rule.overlap_x(post), rule.overlap_y(post)) > -_SLACK}
        joined = met.union([post], *(group for group in groups if group & met))
        groups = [group for group in groups if not group & met] + [joined]
    # Innermost first, so that a frame around the page does not claim a table's words.
    return sorted((group for group in groups if len(group) > 3), key=lambda g: Box.around(g).width)


def _edges(places: Iterable[float]) -> list[float]:
    found: list[float] = []
    for place in sorted(places):
        if not found or place - found[-1] > 2 * _SLACK:
            found.append(place)
    return found


def _grid(rules: set[Box], box: Box, words: list[Span]) -> Grid:
    across, down = ([rule for rule in rules if bool(rule.width) == flat] for flat in (True, False))
    xs = _edges([box.left, box.right, *(rule.x for rule in down)])
    ys = _edges([box.top, box.bottom, *(rule.y for rule in across)])
    if min(len(xs), len(ys)) < 3 or len(xs) * len(ys) > 100 * len(words):
        return []

    def slot(edges: list[float], place: float) -> int:
        return bisect(edges, place, 1, len(edges) - 1) - 1

    def crossed(edges: list[float], start: float, end: float) -> range:
        return range(slot(edges, start + 2 * _SLACK), slot(edges, end - _SLACK) + 1)

    walls = {(r, bisect(xs, one.x) - 1) for one in down for r in crossed(ys, one.top, one.bottom)}
    roofs = {(bisect(ys, one.y) - 1, c) for one in across for c in crossed(xs, one.left, one.right)}
    spans = [
        (slot(ys, run.box.y), slot(xs, run.box.left + _SLACK), slot(xs, run.box.right - _SLACK))
        for run in runs(words)
    ]
    # A banded table has walls in only some rows. There, cells merge only where text joins them.
    bridges = {(row, column + 1) for row, start, end in spans for column in range(start, end)}
    filled = {(row, column) for row, start, end in spans for column in range(start, end + 1)}
    undrawn: set[_Slot] = set()
    for (row, start), (same_row, end) in pairwise(sorted(filled)):
        between = {(row, column + 1) for column in range(start, end)}
        if row == same_row and not between & walls:
            undrawn |= between - bridges
    open_rows, open_columns = {r for r, _ in undrawn}, {c for _, c in undrawn}
    walls |= {*product(open_rows, range(len(xs))), *product(range(len(ys)), open_columns)} - bridges
    owners = _owners(len(ys) - 1, len(xs) - 1, walls, roofs)
    held = defaultdict(list)
    homes = [owners[slot(ys, word.box.y)][slot(xs, word.box.x)] for word in words]
    for home, word in zip(homes, words, strict=True):
        held[home].append(word)
    # Rules that run through sentences only happen to lie behind them.
    cuts = sum(
        here != there and len(runs(pair, _NARROWEST_PADDING)) == 1
        for (here, there), pair in zip(pairwise(homes), pairwise(words), strict=True)
    )
    if 2 * cuts >= len(owners) or any(map(_holds_columns, held.values())):
        return []
    cells = {owner: lines(inside) for owner, inside in held.items()}
    grid: Grid = []
    for row, slots in enumerate(owners):
        band = [
            cells.get(owner, []) if owner == (row, column) else _repeated(cells.get(owner, []))
            for column, owner in enumerate(slots)
        ]
        rows = _rows(band, is_only_body=len(owners) == 2 and row == 1)
        if any(cell.count("\n") >= _MAX_CELL_LINES for cells in rows for cell in cells):
            return []
        grid += [cells for cells in rows if any(cells)]
    columns = [column for column, _ in groupby(zip(*grid, strict=True)) if any(column)]
    grid = [list(row) for row in zip(*columns, strict=True)]
    # The boxes of a slide, a form or a chart make a lattice too, but none of its rows is full.
    fullest = max(len(cells.keys() & set(slots)) for slots in owners)
    blank = {""} if fullest < 3 else set()
    has_pairs = sum(len(set(row) - blank) > 1 for row in grid) > 1
    return grid if has_pairs and 2 * fullest > len(columns) else []


def _owners(rows: int, columns: int, walls: set[_Slot], roofs: set[_Slot]) -> list[list[_Slot]]:
    """A merged cell is known by its first slot."""
    owners: list[list[_Slot]] = [[] for _ in range(rows)]
    for row, column in product(range(rows), range(columns)):
        owner = row, column
        if column and owner not in walls:
            owner = owners[row][column - 1]
        elif row and owner not in roofs:
            owner = owners[row - 1][column]
        owners[row].append(owner)
    return owners


def _holds_columns(cell: list[Span]) -> bool:
    """Some tables rule only groups of columns, and are better read by their alignment."""
    figures = sum(bool(NUMBER.fullmatch(run.text)) for run in runs(cell))
    return figures > 1.5 * max(len(lines(cell)), 3)


def _repeated(cell: list[Span]) -> list[Span]:
    return cell if sum(len(line.text) for line in cell) <= _MAX_REPEATED_CHARS else []


def _rows(band: list[list[Span]], is_only_body: bool) -> Grid:
    """Between two rules there may be one row of wrapped text, or several rows."""
    tallest = max(band, key=len)
    full = [cell for cell in band if len(cell) == len(tallest)]
    has_figures = any(all(NUMBER.fullmatch(line.text) for line in cell) for cell in full)
    is_regular = is_only_body and len(full) == len(band)
    if len(tallest) < 2 or len(full) < 2 or not (has_figures or is_regular):
        return [["\n".join(line.text for line in cell) for cell in band]]
    rows = [["" for _ in band] for _ in tallest]
    for column, cell in enumerate(band):
        for line in cell:
            distances = [abs(line.box.y - other.box.y) for other in tallest]
            is_centred = len(cell) == 1 and min(distances) > line.box.height / 4
            for row in rows if is_centred else [rows[distances.index(min(distances))]]:
                row[column] = f"{row[column]} {line.text}".lstrip()
    return rows


def _with_one_header(grid: Grid) -> Grid:
    """A header cell that spans columns names a group, and the next row its members."""
    first, second, *rest = grid
    spans = [index for index, (one, other) in enumerate(pairwise(first)) if one and one == other]
    if not rest or not any(second[index] != second[index + 1] for index in spans):
        return grid
    if any(NUMBER.fullmatch(cell) for cell in second[:1]):
        return grid
    header = [" ".join(dict.fromkeys(pair)).strip() for pair in zip(first, second, strict=True)]
    return [header, *rest]
