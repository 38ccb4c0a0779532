"""An OpenDocument text as Markdown, and what its other kinds of file share with it."""

import re
from collections.abc import Iterator

from .._documents import Document, Omission, Part
from .._files import UnreadableError
from . import blocks, leftovers
from .file import File
from .package import Element, Package, attribute, every, local, made, remove, resolve
from .text import counted, hidden_text

_FREE_CELLS = 200_000
_CELLS_PER_ELEMENT = 20


def read(file: File) -> Iterator[Part]:
    package, body = opened(file)
    for change in every(body, "tracked-changes"):
        remove(change)
    for note in reversed(every(body, "annotation")):
        paragraph = next(note.iterancestors("{*}p", "{*}h"), None)
        if paragraph is not None:
            paragraph.addnext(made(paragraph, "p", text=take_comment(note)))
    unshown = styles_with(package, "display", "none")
    hidden = [
        each
        for each in every(body, "span", "p", "section")
        if attribute(each, "style-name") in unshown or attribute(each, "display") == "none"
    ]
    for each in hidden:
        remove(each)
    for listing in body.findall("{*}text/{*}list"):
        # LibreOffice may save a numbered heading inside lists, whose numbers are not its own.
        if (headings := every(listing, "h")) and not every(listing, "p"):
            for heading in headings:
                listing.addprevious(heading)
            remove(listing)
    styles = package.xml("styles.xml") if "styles.xml" in package.names else None
    margins = [
        (local(each)[:6].title(), each)
        for page in every(styles, "master-page")
        for each in page
        if local(each).startswith(("header", "footer")) and attribute(each, "display") != "false"
    ]
    document = blocks.parse(package.saved(), "odt")
    writer = blocks.Writer(document)
    shown = [*leftovers.lines(body), *charts(package, body)]
    texts = [
        leftovers.margins(margins),
        leftovers.completed(writer.markdown(document.blocks), shown),
    ]
    yield Document("\n\n".join(filter(None, texts)), markdown=True)
    yield from writer.omissions()
    yield from objects(body)
    yield from hidden_text(len(hidden))


def opened(file: File) -> tuple[Package, Element]:
    package, manifest = Package(file), "META-INF/manifest.xml"
    if manifest in package.names and every(package.xml(manifest), "encryption-data"):
        raise UnreadableError("needs a password")
    body = package.xml("content.xml").find("{*}body")
    _refuse_repeats(body)
    raised = styles_with(package, "text-position", "super|[1-9]")
    spans = every(body, "span")
    blocks.raise_numbers(each for each in spans if attribute(each, "style-name") in raised)
    for number in every(body, "page-number"):
        remove(number)
    return package, body


def styles_with(package: Package, setting: str, pattern: str) -> set[str]:
    properties = every(package.xml("content.xml"), "text-properties", "table-properties")
    found = (each for each in properties if re.match(pattern, attribute(each, setting)))
    return {attribute(each.getparent(), "name") for each in found}


def repeats(element: Element) -> int:
    """How many rows, columns or cells it stands for."""
    return next((int(count) for key, count in element.items() if key.endswith("s-repeated")), 1)


def _refuse_repeats(body: Element) -> None:
    room = _FREE_CELLS
    for row in every(body, "table-row"):
        width = filled = 0
        for cell in row:
            width += repeats(cell)
            filled = width if len(cell) or attribute(cell, "value-type") else filled
        room += _CELLS_PER_ELEMENT * len(row) - repeats(row) * filled
    if room < 0:
        raise UnreadableError(f"repeats its cells past the limit of {_CELLS_PER_ELEMENT} times")


def take_comment(note: Element) -> str:
    text = leftovers.comment(note.findtext("{*}creator", ""), leftovers.lines(note))
    remove(note)
    return text


def charts(package: Package, root: Element) -> Iterator[str]:
    """The lines of the documents that are embedded in it, a row of a table to a line."""
    folders = (attribute(each, "href").rstrip("/") for each in every(root, "object"))
    for name in dict.fromkeys(resolve("", f"{folder}/content.xml") for folder in folders if folder):
        if name in package.names:
            for each in every(package.xml(name), "p", "h", "table-row"):
                if next(each.iterancestors("{*}table-row"), None) is None:
                    yield " | ".join(leftovers.lines(each))


def objects(root: Element) -> Iterator[Omission]:
    return counted(len(every(root, "object-ole")), "embedded object")
