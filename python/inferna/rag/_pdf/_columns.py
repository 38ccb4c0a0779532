"""Puts columns of prose one after the other.

Nearly every program draws text in the order of reading, which is a better guide than geometry. So
that order stands, unless it zigzags across a gutter or starts on its far side.
"""

from itertools import pairwise
from statistics import median

from ._lines import is_right_to_left
from ._page import Box, Span

# In heights of a line. Narrower columns of few words are taken for a table's.
_MIN_WIDTH = 7
_MAX_COLUMNS = 8


def in_reading_order(runs: list[Span], depth: int = 0) -> list[Span]:
    ordered: list[Span] = []
    done, index = 0, 1
    while index < len(runs) and depth < _MAX_COLUMNS:
        before, box = runs[index - 1].box, runs[index].box
        if before.overlap_x(box) >= 0:
            index += 1
            continue
        start, end, gutter = _beside_gutter(runs, index, done)
        if (untangled := _untangled(runs[start:end], gutter, depth)) != runs[start:end]:
            ordered += runs[done:start] + untangled
            done = end
        index = end + 1
    return ordered + runs[done:]


def _beside_gutter(runs: list[Span], index: int, first: int) -> tuple[int, int, float]:
    """The runs around `index` that leave open the gap just before it, and where that gap is."""
    pair = runs[index - 1].box, runs[index].box
    left, right = min(box.right for box in pair), max(box.left for box in pair)

    def leaves_open(box: Box) -> bool:
        nonlocal left, right
        room_before, room_after = box.left - left, right - box.right
        if max(room_before, room_after) < box.height / 2:
            return False
        if room_before > room_after:
            right = min(right, box.left)
        else:
            left = max(left, box.right)
        return True

    start, end = index - 1, index + 1
    while end < len(runs) and leaves_open(runs[end].box):
        end += 1
    while start > first and leaves_open(runs[start - 1].box):
        start -= 1
    gutter = (left + right) / 2
    # A title may be too short to cross the gutter.
    top = max(
        min((run.box.top for run in runs[start:end] if (run.box.x > gutter) == side), default=0)
        for side in (False, True)
    )
    while start < index and runs[start].box.bottom < top:
        start += 1
    return start, end, gutter


def _untangled(runs: list[Span], gutter: float, depth: int) -> list[Span]:
    backwards = is_right_to_left(runs)
    is_second = [(run.box.x > gutter) != backwards for run in runs]
    sides = [
        [run for run, second in zip(runs, is_second, strict=True) if second == side]
        for side in (False, True)
    ]
    crossings = sum(one != other for one, other in pairwise(is_second))
    if (fewest := min(map(len, sides))) < 2:
        return runs
    first, second = (Box.around(run.box for run in side) for side in sides)
    # Labels beside their text are narrower.
    narrow, wide = sorted(max(run.box.width for run in side) for side in sides)
    is_even, is_prose = narrow > wide / 2, all(map(_is_prose, sides))
    if crossings == 1:
        is_tangled = is_second[0] and (is_even or is_prose)
    else:
        is_tangled = crossings >= max(3, fewest) and is_even and is_prose
    if not is_tangled or not first.is_level_with(second):
        return runs
    return [run for side in sides for run in in_reading_order(side, depth + 1)]


def _is_prose(runs: list[Span]) -> bool:
    """Its lines are long and fill the column, or else they carry sentences on."""
    widths, texts = sorted(run.box.width for run in runs), [run.text for run in runs]
    words = median(len(text.split()) for text in texts)
    is_long = words > 3 or median(widths) >= _MIN_WIDTH * median(run.box.height for run in runs)
    is_full = len(runs) > 2 and widths[len(runs) // 3] >= 0.7 * widths[len(runs) * 9 // 10]
    carried = sum(not one.endswith(".") and other[:1].islower() for one, other in pairwise(texts))
    # A table's cells may start in lower case too, but then they seldom end a sentence.
    is_carried = 2 * carried >= len(runs) - 1 and any(text.endswith(".") for text in texts)
    return (is_long and is_full) or (is_carried and words > 2)
