"""Decides what a page says, and whether it shows more than its text."""

import re
from enum import Enum
from typing import NamedTuple

from ._layout import blocks
from ._lines import words
from ._page import Block, Box, Page, Span

_UNDECODED = re.compile("[\x00-\x08\x0e-\x1f\ufffd\ufffe\uffff]")
# One alone is a bullet or a mathematical sign.
_GARBAGE = re.compile("[\x00-\x08\x0e-\x1f\ufffd-\uffff\ue000-\uf8ff]{3,}")
_DAMAGED_WORD = re.compile(r"\w\ufffd|\ufffd\w")
# No Arabic word has a letter three times running. Such runs are the stroke that stretches a line,
# in a font whose map gives it as a letter, and that map is then wrong for other glyphs too.
_STUTTER = re.compile(r"([\u0621-\u063a\u0641-\u064a])\1{2,}")
# Shares of the page.
_LARGE_PICTURE = 0.05
_SCAN = 0.6
# A page-sized picture with this much typed over it is a background.
_BACKGROUND_CHARS = 600
# A page number or a stamp has less.
_FEW_CHARS = 100
_LETTERING_CURVES = 50


class Unread(Enum):
    SCAN = "scanned"
    PICTURE = "a large picture"
    GARBAGE = "text in a font that cannot be decoded"


class Content(NamedTuple):
    blocks: list[Block]
    unread: Unread | None
    """What only OCR can read."""
    attachments: list[str]
    faults: set[str]


def content(page: Page) -> Content:
    found = list(words(page.glyphs, page.box))
    text = page.text or " ".join(word.text for word in found)
    chars = len("".join(text.split()))
    garbage = sum(map(len, _GARBAGE.findall(text)))
    undecoded = len(_UNDECODED.findall(text))
    unread = _unread_drawing(page, found, chars)
    if garbage > min(20, chars / 4) or undecoded > max(min(2, chars / 2), chars / 10):
        unread = Unread.GARBAGE
        found = [word for word in found if _is_legible(word.text)]
        page.text = re.sub(r"\S+", lambda word: word[0] * _is_legible(word[0]), page.text)
    elif undecoded and _DAMAGED_WORD.search(_UNDECODED.sub("\ufffd", text)):
        page.faults.add("some characters cannot be decoded")
    if len(_STUTTER.findall(text)) > max(3, len(text.split()) / 20):
        page.faults.add("its font seems to give the wrong letters, so the text may be garbled")
    found = [word._replace(text=_UNDECODED.sub("\ufffd", word.text)) for word in found]
    parts = [_UNDECODED.sub("\ufffd", page.text), *blocks(found, page.rules, page.fields)]
    kept = [part for part in [*parts, *page.notes] if not isinstance(part, str) or part.strip()]
    return Content(kept, unread, page.attachments, page.faults)


def _is_legible(word: str) -> bool:
    return not (_UNDECODED.search(word) or _GARBAGE.search(word))


def _share(picture: Box, page: Box) -> float:
    seen = max(picture.overlap_x(page), 0) * max(picture.overlap_y(page), 0)
    return seen / max(page.width * page.height, 1)


def _unread_drawing(page: Page, found: list[Span], chars: int) -> Unread | None:
    if page.has_ocr_layer and chars:
        return None
    # A scan may be stored in strips, or as one picture for each line.
    share = sum(_share(picture, page.box) for picture in page.pictures)
    if (share and not chars) or (page.curves >= _LETTERING_CURVES and chars < _FEW_CHARS):
        return Unread.SCAN
    bare = 0.0
    for number, picture in enumerate(sorted(page.pictures, key=lambda box: -_share(box, page.box))):
        size = _share(picture, page.box)
        if size < _LARGE_PICTURE or number > 20:
            over = 0
        elif page.text:
            over = chars if size > _SCAN else 0
        else:
            over = sum(len(word.text) for word in found if picture.holds(word.box))
        bare += size * (over < _BACKGROUND_CHARS * size)
    if bare < _LARGE_PICTURE:
        return None
    return Unread.SCAN if bare > _SCAN and chars < _FEW_CHARS else Unread.PICTURE
