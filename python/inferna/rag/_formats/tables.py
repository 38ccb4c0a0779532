"""Rows of cells, as a Markdown table or as records that name their columns."""

import html
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from ... import _native

Cells = Mapping[int, str]
"""A row's cells that are not blank, by their columns."""

# A name is repeated beside each of its values, so only this much of it is.
MAX_NAME = 200
SAMPLE_ROWS = 20
_MAX_HEADER_ROWS = 3
_NUMBER = re.compile(r"[-+(\u2212]?\s?[$€£¥]?\s?-?\d[\d.,' ]*([eE][-+]?\d+)?\s?[%$€£¥]?\)?")
_YEAR = re.compile(r"(19|20)\d\d")
_NO_VALUE = re.compile(r"n/?a|nan|null|none|unknown|tbd|[^\w$€£¥%°]*|#.*", re.IGNORECASE)


def markdown(rows: Iterable[Iterable[str]]) -> str:
    """The first row is the header."""
    cells = ("<tr>" + "".join(f"<td>{html.escape(cell)}" for cell in row) for row in rows)
    return _native.html_to_markdown(f"<table>{''.join(cells)}</table>")


def record(names: Cells, cells: Cells) -> str:
    lines = (
        f"{names[at][:MAX_NAME].rstrip(':')}: {cell}" if at in names else cell
        for at, cell in cells.items()
    )
    return "\n".join(lines)


def is_number(cell: str) -> bool:
    return len(cell) < 40 and bool(_NUMBER.fullmatch(cell))


def is_name(cell: str) -> bool:
    return not is_number(cell) or bool(_YEAR.fullmatch(cell))


def numeric_columns(rows: Sequence[Cells]) -> set[int]:
    """Those that hold numbers, and otherwise only marks such as N/A."""
    cells = [each for row in rows for each in row.items() if not _NO_VALUE.fullmatch(each[1])]
    return {at for at, _ in cells} - {at for at, cell in cells if not is_number(cell)}


def labels_numbers(row: Cells, below: Sequence[Cells]) -> int:
    """How many columns of numbers it has words above, if it has no number itself."""
    if not all(map(is_name, row.values())):
        return 0
    words = {at for at, cell in row.items() if not (is_number(cell) or _NO_VALUE.fullmatch(cell))}
    return len(words & numeric_columns(below))


def header(rows: Sequence[Cells]) -> tuple[dict[int, str], int, bool]:
    """The columns' names, how many rows give them, and whether that count is in doubt."""
    names, count, is_doubtful = dict(rows[0]), 1, False
    while count < min(len(rows) - 1, _MAX_HEADER_ROWS):
        if not all(map(is_name, (row := rows[count]).values())):
            break
        # A merged cell is saved in its first column alone, or else in each.
        filled = dict(names)
        for at in row:
            if at not in filled and at - 1 in filled and at - 1 in row:
                filled[at] = filled[at - 1]
        shared = (pair for pair in pairwise(row) if filled.get(pair[0], "") == filled.get(pair[1]))
        grouped = {at for pair in shared if row[pair[0]] != row[pair[1]] for at in pair}
        alone = [row.get(at, name) == name for at, name in names.items() if at not in grouped]
        labelled = labels_numbers(row, rows[count + 1 :])
        repeats = len({row[at] for at in grouped}) < len(grouped)
        has_gap = bool(alone) and alone[0]
        # A column that has values, and no name in the first row, needs one from the second.
        unnamed = grouped - names.keys()
        names_rest = labelled > 0 and bool(unnamed & rows[count + 1].keys())
        if grouped and (names_rest or (all(alone) and (labelled or repeats or has_gap))):
            is_doubtful = not (labelled or repeats or all(is_number(row[at]) for at in grouped))
        elif not ((labelled > 1 and (has_gap or repeats)) or (has_gap and labelled == len(row))):
            return (
                names,
                count,
                is_doubtful or bool(grouped and all(alone)) or labelled + has_gap > 1,
            )
        joined = ((at, [filled.get(at), row.get(at)]) for at in sorted({*filled, *row}))
        names = {at: " / ".join(dict.fromkeys(filter(None, both))) for at, both in joined}
        count += 1
    return names, count, is_doubtful


def unsaid(names: Cells, used: set[int]) -> str:
    """The names that no record gives whole."""
    return "\n".join(name for at, name in names.items() if at not in used or len(name) > MAX_NAME)
