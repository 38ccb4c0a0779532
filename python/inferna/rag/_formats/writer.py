"""An OpenDocument text as Markdown, and what its other kinds of file share with it."""

import re
from collections.abc import Iterator

from .._documents import Document, Omission, Part
from .._files import UnreadableError
from . import blocks, leftovers
from .file import File
from .package import Element, Package, attribute, every, local, made, remove, resolve
from .text import counted


def read(file: File) -> Iterator[Part]:
    package, body = opened(file)
    for change in every(body, "tracked-changes"):
        remove(change)
    for note in reversed(every(body, "annotation")):
        paragraph = next(note.iterancestors("{*}p", "{*}h"), None)
        if paragraph is not None:
            paragraph.addnext(made(paragraph, "p", text=take_comment(note)))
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


def opened(file: File) -> tuple[Package, Element]:
    package, manifest = Package(file), "META-INF/manifest.xml"
    if manifest in package.names and every(package.xml(manifest), "encryption-data"):
        raise UnreadableError("needs a password")
    content = package.xml("content.xml")
    raised = {
        attribute(each.getparent(), "name")
        for each in every(content, "text-properties")
        if re.match("super|[1-9]", attribute(each, "text-position"))
    }
    spans = every(content, "span")
    blocks.raise_numbers(each for each in spans if attribute(each, "style-name") in raised)
    return package, content.find("{*}body")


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
