"""A Word document as Markdown, with its tracked changes accepted."""

from collections.abc import Iterator

from .._documents import Document, Omission, Part
from . import blocks, leftovers, word_markup
from .file import File
from .package import Element, Package, attribute, every, made
from .text import counted, hidden_text


def read(file: File) -> Iterator[Part]:
    data, margins, shown, inserts, omissions = _prepared(Package(file))
    document = blocks.parse(data, "docx")
    writer = blocks.Writer(document)
    texts = [margins, leftovers.completed(writer.markdown(document.blocks), shown)]
    for name, data in inserts.items():
        for part in file.inner(name, data):
            if isinstance(part, Omission):
                omissions.append(part)
            else:
                texts.append(part.text)
    yield Document("\n\n".join(filter(None, texts)), markdown=True)
    yield from writer.omissions()
    yield from omissions


def _prepared(package: Package) -> tuple[bytes, str, list[str], dict[str, bytes], list[Omission]]:
    """The edited file, its headers and footers, its lines, the files inserted in it and its losses.

    None of them holds on to the XML, which takes as much memory as the library will.
    """
    main = package.main("word/document.xml")
    comments = {
        attribute(each, "id"): leftovers.comment(attribute(each, "author"), leftovers.lines(each))
        for name in package.related(main, "comments")
        for each in every(package.xml(name), "comment")
    }
    stories = [*map(package.xml, [main, *package.related(main, "footnotes", "endnotes")])]
    margins = [
        (kind.title(), package.xml(name))
        for kind in ("header", "footer")
        for name in package.related(main, kind)
    ]
    styles = next(map(package.xml, package.related(main, "styles")), None)
    hidden = symbols = 0
    for root in stories + [root for _, root in margins]:
        word_markup.accept_changes(root)
        word_markup.apply_styles(root, styles)
        word_markup.unwrap_rows(root)
        hidden += word_markup.remove_hidden(root)
        symbols += word_markup.spell_out(root)
    for root in stories:
        _place_comments(root, comments)
    shown = [line for root in stories for line in leftovers.lines(root)]
    shown += [*comments.values(), *leftovers.drawn(package, main)]
    inserts = {name: package.read(name) for name in package.related(main, "aFChunk")}
    objects = counted(len(every(stories[0], "OLEObject", "objectEmbed")), "embedded object")
    omissions = [*objects, *counted(symbols, "symbol"), *hidden_text(hidden)]
    return package.saved(), leftovers.margins(margins), shown, inserts, omissions


def _place_comments(root: Element, comments: dict[str, str]) -> None:
    """Each goes after the paragraph that it is about."""
    for mark in reversed(every(root, "commentReference")):
        paragraph = next(mark.iterancestors("{*}p"), None)
        if paragraph is not None and (text := comments.pop(attribute(mark, "id"), "")):
            paragraph.addnext(made(mark, "p", "r", "t", text=text))
