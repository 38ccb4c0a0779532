"""Joins glyphs into words, and words into lines."""

import re
from collections.abc import Iterable, Iterator

from ._page import Box, Span

_ALEFS = frozenset("\u0622\u0623\u0625\u0627")
_LAM = "\u0644"
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_ANGLE_STEP = 15


def words(glyphs: Iterable[Span], page: Box) -> Iterator[Span]:
    """Those that are on the page."""
    for word in _unspaced(glyphs, page):
        chars = [glyph.text for glyph in word]
        for index in range(1, len(word)):
            # Turning a line into logical order also reverses the two letters of this ligature.
            if chars[index] == _LAM and chars[index - 1] in _ALEFS:
                alef, lam = word[index - 1].box, word[index].box
                if alef == lam or not alef.width:
                    chars[index - 1 : index + 1] = _LAM, chars[index - 1]
        # PDFium gives a character outside the basic plane as two surrogates.
        text = "".join(chars).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        angle = round(word[0].angle / _ANGLE_STEP) * _ANGLE_STEP % 360
        yield Span(text, Box.around(glyph.box for glyph in word), angle)


def _unspaced(glyphs: Iterable[Span], page: Box) -> Iterator[list[Span]]:
    word: list[Span] = []
    for glyph in glyphs:
        is_seen = not glyph.text.isspace() and page.holds(glyph.box)
        if word and not (is_seen and _continues(word[-1], glyph)):
            yield word
            word = []
        if is_seen:
            word.append(glyph)
    if word:
        yield word


def _continues(last: Span, glyph: Span) -> bool:
    one, other = last.box, glyph.box
    if glyph.angle:
        return True
    # A footnote's number would become one more digit of a figure.
    if last.text.isdigit() and glyph.text.isdigit() and other.height < 0.8 * one.height:
        return False
    return max(other.left - one.right, one.left - other.right) <= max(one.height, other.height)


def runs(spans: Iterable[Span], widest_space: float) -> list[Span]:
    """Lines, in the same order, which are cut wherever a gap is wider than so many heights."""
    found: list[tuple[list[str], Box]] = []
    for text, box, _ in spans:
        if found:
            texts, last = found[-1]
            reach = widest_space * max(min(box.height, last.height), 1)
            if last.is_level_with(box) and last.overlap_x(box) > -reach:
                texts.append(text)
                found[-1] = texts, Box.around([last, box])
                continue
        found.append(([text], box))
    return [Span(" ".join(texts), box) for texts, box in found]


def lines(spans: Iterable[Span]) -> list[Span]:
    return runs(spans, float("inf"))


def top_down(spans: list[Span]) -> list[Span]:
    """For when the order of drawing says nothing."""
    levels: list[list[Span]] = []
    for span in sorted(spans, key=lambda span: span.box.y):
        if not levels or not levels[-1][0].box.is_level_with(span.box):
            levels.append([])
        levels[-1].append(span)
    way = -1 if is_right_to_left(spans) else 1
    return [span for level in levels for span in sorted(level, key=lambda span: way * span.box.x)]


def is_right_to_left(spans: Iterable[Span]) -> bool:
    text = "".join(span.text for span in spans)
    return 2 * len(_RIGHT_TO_LEFT.findall(text)) > sum(map(str.isalpha, text))
