"""Plain text, Markdown and HTML."""

import re
from collections.abc import Iterator

from ... import _native
from .._documents import Document, Omission, Part
from .file import File

_INLINE_FILE = re.compile(r"data:[\w/+.-]{1,80};base64,[A-Za-z0-9+/=]{64,}")


def counted(count: int, thing: str) -> Iterator[Omission]:
    """Says that so many of a thing are left out, if any are."""
    if count:
        yield Omission(f"1 {thing} is not read" if count == 1 else f"{count} {thing}s are not read")


def hidden_text(count: int) -> Iterator[Omission]:
    if count:
        yield Omission("its hidden text is left out")


def without_inline_files(text: str, markdown: bool) -> Iterator[Part]:
    text, count = _INLINE_FILE.subn("", text)
    yield Document(text, markdown=markdown)
    yield from counted(count, "embedded file")


def plain(file: File) -> Iterator[Part]:
    return without_inline_files(file.text(), markdown=False)


def markdown(file: File) -> Iterator[Part]:
    return without_inline_files(file.text(), markdown=True)


def html(file: File) -> Iterator[Part]:
    yield Document(_native.html_to_markdown(file.text()), markdown=True)
