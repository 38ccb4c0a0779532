"""Joins glyphs into words, and words into lines."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import pairwise, product

from ._page import Box, Span

_ALEFS = frozenset("\u0622\u0623\u0625\u0627")
_LAM = "\u0644"
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
# After fewer letters it is the power of a unit or a variable.
_BEFORE_FOOTNOTE = re.compile(r"(\d[.,]?|\w{3})$")
FIRST_CJK = "\u2e80"
_ANGLE_STEP = 15
# In heights of a line. Justified text seldom has wider spaces.
_WIDEST_SPACE = 0.8
_ACCENTS = dict(
    zip(
        "`\xb4\u02c6\u02dc\xaf\u02d8\u02d9\xa8\u02da\u02dd\u02c7\xb8\u02db",
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
# In glyphs. PDFium may put an accent well after its letter.
_ACCENT_REACH = 40


def words(glyphs: list[Span], page: Box) -> Iterator[Span]:
    """Those that are on the page. One that is drawn again to look bold counts once."""
    seen: set[tuple[str, int, int]] = set()
    for word in _unspaced(_accented(glyphs), page):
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
        box = Box.around(glyph.box for glyph in word)
        x, y = round(box.left), round(box.top)
        if seen.isdisjoint(product([text], (x - 1, x, x + 1), (y - 1, y, y + 1))):
            yield Span(text, box, angle)
        seen.add((text, x, y))


def _accented(glyphs: list[Span]) -> Iterator[Span]:
    """TeX draws an accent as a glyph of its own, over its letter."""
    glyphs, used = list(glyphs), set()
    for index, accent in enumerate(glyphs):
        if mark := _ACCENTS.get(accent.text):
            for near in range(len(glyphs))[max(index - _ACCENT_REACH, 0) : index + _ACCENT_REACH]:
                if (letter := glyphs[near]).box.holds(accent.box) and letter.text.isalpha():
                    both = unicodedata.normalize("NFC", letter.text.replace("\u0131", "i") + mark)
                    if len(both) == 1:
                        glyphs[near] = letter._replace(text=both)
                        used.add(index)
                        break
    inked = [i for i, glyph in enumerate(glyphs) if i not in used and not glyph.text.isspace()]
    for start, end in pairwise(inked if used else ()):
        one, other = glyphs[start].box, glyphs[end].box
        touch = min(one.overlap_x(other), one.overlap_y(other)) > -max(one.width, one.height) / 10
        # The step back to the accent was taken for a space.
        if touch and not used.isdisjoint(range(start, end)):
            used.update(range(start + 1, end))
    return (glyph for index, glyph in enumerate(glyphs) if index not in used)


def _unspaced(glyphs: Iterable[Span], page: Box) -> Iterator[list[Span]]:
    word: list[Span] = []
    for glyph in glyphs:
        is_seen = not glyph.text.isspace() and page.holds(glyph.box)
        if word and not (is_seen and _continues(word, glyph)):
            yield word
            word = []
        if is_seen:
            word.append(glyph)
    if word:
        yield word


def _continues(word: list[Span], glyph: Span) -> bool:
    if glyph.angle % 90:
        return True
    one, other = word[-1].box, glyph.box
    if glyph.angle:
        one, other = one.turned(glyph.angle), other.turned(glyph.angle)
    # A footnote's number would become part of a word, or one more digit of a figure.
    if glyph.text.isdigit() and other.height < 0.8 * one.height and other.y < one.y:
        return not _BEFORE_FOOTNOTE.search("".join(each.text for each in word[-3:]))
    # MuPDF misplaces the space where the direction changes.
    pair = word[-1].text + glyph.text
    if not pair.isascii() and pair.isalpha() and len(_RIGHT_TO_LEFT.findall(pair)) == 1:
        return False
    # PDFium takes a column of single characters for a word that is written downwards.
    if other.top > one.bottom - one.height / 4 and one.left < other.x < one.right:
        return glyph.text >= FIRST_CJK
    return max(other.left - one.right, one.left - other.right) <= max(one.height, other.height)


def runs(spans: Iterable[Span], widest_space: float = _WIDEST_SPACE) -> list[Span]:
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
