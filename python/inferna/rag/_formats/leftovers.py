"""Finds the paragraphs of a package that its library has passed over."""

import re
from collections.abc import Iterable, Iterator
from html import escape
from itertools import count

from ... import _native
from .package import Element, Package, every, local

_WORD = re.compile(r"[^\W_]+")
_GAPS = {"tab", "ptab", "br", "cr", "s", "line-break", "drawing", "pict", "object", "frame", "sym"}
_GAPS |= {"footnoteReference", "endnoteReference"}
# Other forms of the same text, equations, and what is never shown.
_UNSHOWN = {"Fallback", "oMath", "math", "tracked-changes", "note-citation", "title", "desc"}
_UNSHOWN |= {"binary-data", "page-number", "page-count", "pPr", "rPr"}


def lines(root: Element) -> list[str]:
    """The text of each paragraph, in Office's XML or OpenDocument's."""
    pieces: list[str] = []
    is_open_document = "opendocument" in root.tag

    def walk(element: Element, in_paragraph: bool) -> None:
        name = local(element)
        # A chart's title is shown, and a picture's is not.
        is_unshown = name in _UNSHOWN and (name != "title" or is_open_document)
        if is_unshown or element.get("type") == "slidenum":
            pieces.append("" if name.endswith("Pr") else " ")
            return
        is_paragraph = name in ("p", "h")
        in_paragraph |= is_paragraph
        is_text = in_paragraph and is_open_document
        pieces.append("\0" if is_paragraph else " " if name in _GAPS else "")
        if is_text or name == "t":
            pieces.append(element.text or "")
        for child in element:
            walk(child, in_paragraph)
            if is_text:
                pieces.append(child.tail or "")
        pieces.append("\0" if is_paragraph else "")

    walk(root, False)
    return [line for piece in "".join(pieces).split("\0") if (line := " ".join(piece.split()))]


def drawn(package: Package, part: str) -> Iterator[str]:
    """The lines of a part's charts and diagrams."""
    for name in package.related(part, "chart", "chartEx", "diagramData"):
        yield from lines(package.xml(name))
        # The library makes a table only of series that have categories.
        for series in package.xml(name).iterfind(".//{*}ser[{*}yVal]"):
            label, xs, ys = (
                [value.text or "" for value in every(series.find(f"{{*}}{part}"), "v")]
                for part in ("tx", "xVal", "yVal")
            )
            points = (f"({x}, {y})" for x, y in zip(xs or count(1), ys, strict=False))
            yield " ".join([*label, *points])


def paragraphs(texts: Iterable[str]) -> str:
    return _native.html_to_markdown("".join(f"<p>{escape(text)}" for text in texts))


def completed(markdown: str, shown: Iterable[str]) -> str:
    """Adds each of the lines that has a word which is not yet there."""
    known = set(_WORD.findall(re.sub("\xad|~~", "", markdown)))
    lost = (line for line in shown if not known.issuperset(_WORD.findall(line.replace("\xad", ""))))
    return "\n\n".join(filter(None, [markdown, paragraphs(dict.fromkeys(lost))]))


def margins(labelled: Iterable[tuple[str, Element]]) -> str:
    """Each line of the headers and footers once, without bare page numbers."""
    found = (
        f"{label}: {line}"
        for label, root in labelled
        for line in lines(root)
        if not re.fullmatch(r"\d{1,3}", line)
    )
    return paragraphs(dict.fromkeys(found))


def comment(author: str, text: Iterable[str]) -> str:
    return f"Comment{f' by {author}' if author else ''}: {' '.join(text)}"
