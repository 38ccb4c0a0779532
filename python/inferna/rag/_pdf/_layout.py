"""Turns a page's words, rules and fields into paragraphs and tables."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise
from statistics import median

from ._aligned_tables import with_tables
from ._columns import in_reading_order
from ._lines import lines, runs, top_down
from ._page import Block, Box, Field, Span
from ._ruled_tables import ruled_tables

_MARKS = "[ ]", "[x]"
# In points.
_LABEL_REACH = 150
# With fewer, the page is a form, whose labels are drawn in the order that they were added.
_WORDS_PER_FIELD = 10
# Each field is compared with every word.
_MAX_COMPARISONS = 2_000_000


def blocks(words: list[Span], rules: list[Box], fields: list[Field]) -> list[Block]:
    """Text in the page's main direction comes first."""
    by_angle = defaultdict(list)
    for word in words:
        by_angle[word.angle].append(word._replace(box=word.box.turned(word.angle)))
    fields = [field for field in fields if field.checked is not None or field.value.strip()]
    found: list[Block] = []
    for angle, group in sorted(by_angle.items(), key=lambda item: -len(item[1])):
        if angle % 90:
            found.append(" ".join(word.text for word in group))
            continue
        placed = [field._replace(box=field.box.turned(angle)) for field in fields]
        found += _upright(group, [rule.turned(angle) for rule in rules], placed)
        fields = []
    return found + _named(fields)


def _upright(words: list[Span], rules: list[Box], fields: list[Field]) -> Iterator[Block]:
    if len(words) < _WORDS_PER_FIELD * len(fields):
        words = top_down(words)
    values = [Span(_shown(field), field.box) for field in fields]
    tables, taken = [], list[Box]()
    for box, table in ruled_tables(rules, words + values):
        is_checklist = table[-1][0][0] in _MARKS
        if not is_checklist and not any(box.holds(other) for other in taken):
            tables.append(table)
            taken.append(box)
    loose = [field for field in fields if not any(box.holds(field.box) for box in taken)]
    # Each table goes where its first word was drawn.
    places = [next((i for i, box in enumerate(taken) if box.holds(w.box)), -1) for w in words]
    free = [index for index, place in enumerate(places) if place < 0]
    unlabelled = _label(words, free, loose)
    waiting = dict(enumerate(tables))
    for place, group in groupby(zip(places, words, strict=True), lambda pair: pair[0]):
        if place < 0:
            yield from flowing(runs((word for _, word in group)))
        elif place in waiting:
            yield from waiting.pop(place)
    for table in waiting.values():
        yield from table
    yield from _named(unlabelled)


def flowing(spans: list[Span]) -> Iterator[Block]:
    """Paragraphs and tables, from lines that are cut at each wide gap."""
    parts = with_tables(in_reading_order(spans))
    for is_text, group in groupby(parts, lambda part: isinstance(part, Span)):
        if is_text:
            yield from _paragraphs(lines(part for part in group if isinstance(part, Span)))
        else:
            yield from (part for part in group if isinstance(part, list))


def _paragraphs(rows: list[Span]) -> Iterator[str]:
    gaps = [below.box.top - above.box.bottom for above, below in pairwise(rows)]
    usual = median(gaps) if gaps else 0
    texts = [rows[0].text]
    for gap, row in zip(gaps, rows[1:], strict=True):
        height = row.box.height
        if gap > min(max(usual, 0), height) + height / 2 and not texts[-1].endswith("-"):
            yield "\n".join(texts)
            texts = []
        texts.append(row.text)
    yield "\n".join(texts)


def _shown(field: Field) -> str:
    return field.value if field.checked is None else _MARKS[field.checked]


def _named(fields: list[Field]) -> list[Block]:
    named = [f"{name}: {value}" for name, value, _, checked in fields if checked is not False]
    return ["\n".join(named)] if named else []


def _label(words: list[Span], free: list[int], fields: list[Field]) -> list[Field]:
    """Writes each field's value into the word that ends its label. Returns those that have none."""
    if len(free) * len(fields) > _MAX_COMPARISONS:
        return fields
    unlabelled = []
    for field in sorted(fields, key=lambda field: field.box.left):
        box = field.box
        before, after, above = [], [], []
        for index in free:
            word = words[index].box
            if word.is_level_with(box) and word.x < box.x:
                before.append((box.left - word.right + max(word.top - box.top, 0) / 4, index))
            elif word.is_level_with(box):
                after.append((word.left - box.right, index))
            elif word.overlap_x(box) > 0 and 0 < box.top - word.y < 2 * word.height:
                above.append((-word.bottom - word.right / 1000, index))
        left, right, over = (min(side, default=None) for side in (before, after, above))
        is_mark = field.checked is not None
        if is_mark and right and right[0] < min(left[0] if left else _LABEL_REACH, 3 * box.width):
            label = words[right[1]]
            words[right[1]] = label._replace(text=f"{_shown(field)} {label.text}")
        elif chosen := left if left and (left[0] < _LABEL_REACH or not over) else over:
            label = words[chosen[1]]
            words[chosen[1]] = label._replace(text=f"{label.text} {_shown(field)}")
        else:
            unlabelled.append(field)
    return unlabelled
