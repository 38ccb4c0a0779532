"""Goes through a PDF's pages, and accounts for each of them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing

from .._documents import Document, Omission, Part, digest
from .._files import UnreadableError
from . import _ocr
from ._content import Content, Unread
from ._hyphens import mended, vocabulary
from ._page import NUMBER, Block, Grid
from ._process import PageError, RemotePDF

# A page may be drawn any number of times, so the file's size does not bound its text.
_FREE_CHARS = 1 << 22
_CHARS_PER_BYTE = 100
_MAX_NAMES = 10
_MARGIN_CHARS = 80
_SPENT = "not read, as the file takes too much time or memory for its size"
_LEADER = re.compile(r"(?: ?\.){6,}")
_MARKUP = re.compile(r"^ *(?=#|```|~~~|\||[-=]+ *$)", re.MULTILINE)


def parts(backend: str, data: bytes, ocr: bool, advice: str) -> Iterator[Part]:
    """`advice` says how to get OCR."""
    pages: dict[int, list[Block]] = {}
    lacks: dict[str, list[range]] = defaultdict(list)
    seen: dict[str, _ocr.Reading] = {}
    room = _FREE_CHARS + _CHARS_PER_BYTE * len(data)
    with closing(RemotePDF(backend, data)) as pdf:
        try:
            count, attachments, has_xfa = pdf.open()
        except PageError as error:
            raise UnreadableError(f"cannot be read as a PDF: {error}") from error
        if not count:
            raise UnreadableError("cannot be read as a PDF: it has no pages")
        for number in range(1, count + 1):
            if pdf.is_spent or room < 0:
                lacks[_SPENT].append(range(number, count + 1))
                break
            try:
                page: Content = pdf.ask("page", number - 1)
                pages[number], lack = page.blocks, None
                attachments += page.attachments
                for fault in sorted(page.faults):
                    lacks[fault].append(range(number, number + 1))
                if page.unread and ocr:
                    lack = _recognize(pdf, number - 1, page, seen)
                elif page.unread:
                    lack = f"{page.unread.value}, and not read without OCR, {advice}"
            except PageError as error:
                lack = f"cannot be read: {error}"
            if (room := room - sum(map(len, _texts(pages.get(number, []))))) < 0:
                del pages[number]
                lack = "not read, as it has too much text for the file's size"
            if lack:
                lacks[lack].append(range(number, number + 1))
    known = vocabulary(text for blocks in pages.values() for text in _texts(blocks))
    for number, blocks in pages.items():
        _carry_header(pages.get(number - 1, []), blocks)
        yield _document(blocks, {"page": number}, known)
    for lack, numbers in lacks.items():
        yield Omission(f"{page_ranges(numbers)}: {lack}")
    if attachments:
        names = [name[:100] or "one with no name" for name in attachments[:_MAX_NAMES]]
        more = ", and more" if len(attachments) > _MAX_NAMES else ""
        yield Omission(f"attached files are not read: {', '.join(names)}{more}")
    if has_xfa:
        yield Omission("its XFA form is not read; print it to a new PDF to keep the values")


def _recognize(
    pdf: RemotePDF, index: int, page: Content, seen: dict[str, _ocr.Reading]
) -> str | None:
    """Adds to the page's blocks, and says what it still lacks."""
    pixels = pdf.ask("render", index, _ocr.SIDE, page.unread is Unread.GARBAGE)
    # Slides share their background.
    if (key := digest(pixels.tobytes())) not in seen:
        seen[key] = _ocr.read_pixels(pixels)
    found, is_whole = seen[key]
    page.blocks.extend(found)
    if not is_whole:
        return "some text is illegible to OCR, or in a script that it does not know"
    if not found and pixels.min() < 128 and page.unread in (Unread.SCAN, Unread.GARBAGE):
        return f"{page.unread.value}, and OCR found no text"
    return None


def _carry_header(before: list[Block], blocks: list[Block]) -> None:
    """A table that runs on from the page before would have a row of figures for its header."""

    def figures(row: list[str]) -> list[bool]:
        return [bool(NUMBER.fullmatch(cell)) for cell in row]

    last, first = _outer_table(before[::-1]), _outer_table(blocks)
    if last and first:
        shape = figures(first[0])
        if any(shape) and shape != figures(last[0]) and shape in map(figures, last[1:]):
            first.insert(0, last[0])


def _outer_table(blocks: list[Block]) -> Grid | None:
    """The first table, if no more than a running head or foot comes before it."""
    chars = 0
    for block in blocks:
        if not isinstance(block, str):
            return block if chars <= _MARGIN_CHARS else None
        chars += len(block)
    return None


def _texts(blocks: list[Block]) -> Iterator[str]:
    for block in blocks:
        yield from [block] if isinstance(block, str) else (cell for row in block for cell in row)


def _document(blocks: list[Block], metadata: dict[str, int], known: set[str]) -> Document:
    """It is Markdown only if it has a table."""
    # `_formats` imports this package.
    from .._formats.tables import markdown

    has_table = any(not isinstance(block, str) for block in blocks)

    def plain(text: str) -> str:
        return mended(_LEADER.sub(" ...", re.sub(r"\r\n?", "\n", text)), known).strip()

    def written(block: Block) -> str:
        if isinstance(block, str):
            return _MARKUP.sub(r"\\", plain(block)) if has_table else plain(block)
        return markdown([[" ".join(plain(cell).split()) for cell in row] for row in block])

    return Document("\n\n".join(map(written, blocks)), dict(metadata), has_table)


def page_ranges(ranges: list[range]) -> str:
    """As in "pages 2, 5-7"."""
    joined: list[range] = []
    for one in ranges:
        touches = joined and joined[-1].stop == one.start
        joined.append(range(joined.pop().start, one.stop) if touches else one)
    names = [f"{one[0]}-{one[-1]}" if len(one) > 1 else str(one[0]) for one in joined]
    return f"page{'s' * (sum(map(len, joined)) > 1)} {', '.join(names)}"
