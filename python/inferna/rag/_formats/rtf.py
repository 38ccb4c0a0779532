"""Rich text as Markdown."""

import re
from collections.abc import Iterator

from .._documents import Document, Part
from . import blocks
from .file import File
from .text import counted

# anydoc passes over headers and comments, and keeps what is deleted or hidden. So the former become
# paragraphs and notes, and the latter the only text in bold or italics, which is then left out.
_CONTROL = re.compile(
    rb"\\\\|(\{\s{0,2}(?:\\\*\s{0,2})?\\(?:(header|footer)[lrf]?|annotation)(?![a-z]) ?)"
    rb"|\\(b|i|v|deleted)(?![a-zA-Z])(\d*) ?"
    rb"|(\\(?:super|up[1-9]\d?)(?:\\(?![biv]\b|deleted)[a-z]+\d{0,9}){0,12}\s{1,3})(?=[-\d])"
)
_INSTEAD = {b"v": rb"\i%b ", b"deleted": rb"\b%b "}


def _rewritten(match: re.Match[bytes]) -> bytes:
    opening, margin, flag, state, raised = match.groups()
    if margin:
        return b"{" + margin.title() + b": "
    if opening:
        return rb"{\footnote Comment: "
    if flag:
        return _INSTEAD[flag] % state if flag in _INSTEAD else b"{}"
    return raised + b"^" if raised else match[0]


def read(file: File) -> Iterator[Part]:
    data = file.data.removeprefix(b"\xef\xbb\xbf").lstrip()
    document = blocks.parse(_CONTROL.sub(_rewritten, data), "rtf")
    writer = blocks.Writer(document, drops_emphasis=True)
    yield Document(writer.markdown(document.blocks), markdown=True)
    yield from writer.omissions()
    yield from counted(data.count(rb"\objdata"), "embedded object")
