"""A presentation as a document for each slide, with its notes and comments."""

import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from .._documents import Document, Part
from . import blocks, leftovers, writer
from .file import File
from .package import Element, Package, attribute, every, made
from .text import counted

_DRAWING = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"


def _slides(document: Any, mark: str, shown: Sequence[list[str]]) -> Iterator[Part]:
    """anydoc runs the slides together, so a marked paragraph has been put before each."""
    groups: list[list[Any]] = [[]]
    for block in document.blocks:
        if block.kind == "paragraph" and blocks.plain([block]) == mark:
            groups.append([])
        else:
            groups[-1].append(block)
    markdown = blocks.Writer(document, quotes="Notes:")
    for number, (group, lines) in enumerate(zip(groups[1:], shown, strict=True), 1):
        text = leftovers.completed(markdown.markdown(group), lines)
        yield Document(text, {"slide": number}, markdown=True)
    yield from markdown.omissions()


def powerpoint(file: File) -> Iterator[Part]:
    package, mark = Package(file), uuid.uuid4().hex
    main = package.main("ppt/presentation.xml")
    relations = package.relations(main)
    listing = package.xml(main).find("{*}sldIdLst")
    # A slide's own id has the same name as that of its relation, but no namespace.
    keys = (
        value
        for each in every(listing, "sldId")
        for key, value in each.items()
        if key.endswith("}id")
    )
    names = list(dict.fromkeys(relations[key][1] for key in keys))
    if len(names) < len(every(listing, "sldId")):
        raise ValueError("it lists a slide twice")
    authors = {
        each.get("id"): each.get("name", "")
        for name in package.related(main, "commentAuthors", "authors")
        for each in package.xml(name)
    }
    shown, objects = [], 0
    backdrops: set[str] = set()
    for name in names:
        slide = package.xml(name)
        raised = (each for each in every(slide, "rPr") if each.get("baseline", "0")[0] not in "-0")
        blocks.raise_numbers((each.getparent() for each in raised), "{*}t")
        lines = [*leftovers.lines(slide), *leftovers.drawn(package, name)]
        for part in package.related(name, "comments"):
            for each in every(package.xml(part), "cm", "reply"):
                own = each.find("{*}txBody")
                text = [each.findtext("{*}text", "")] if own is None else leftovers.lines(own)
                lines.append(leftovers.comment(authors.get(each.get("authorId"), ""), text))
        shown.append([*lines, *_backdrop(package, name, backdrops)])
        objects += len({each.get("name") for each in every(slide, "oleObj")})
        shapes = slide.find("{*}cSld/{*}spTree")
        shapes.insert(0, made(shapes, "sp", "txBody"))
        shapes[0][0].append(_unbulleted(shapes, mark))
    if names:
        yield from _slides(blocks.parse(package.saved(), "pptx"), mark, shown)
    yield from counted(objects, "embedded object")


def _unbulleted(beside: Element, text: str) -> Element:
    model = beside.makeelement(f"{_DRAWING}p")
    paragraph = made(model, "p", "r", "t", text=text)
    paragraph.insert(0, made(model, "pPr", "buNone"))
    return paragraph


def _backdrop(package: Package, part: str, seen: set[str]) -> Iterator[str]:
    """The fixed text of a slide's layout and master, on the first slide that shows it."""
    for name in package.related(part, "slideLayout", "slideMaster"):
        if name not in seen:
            seen.add(name)
            for shape in every(package.xml(name), "sp"):
                yield from [] if every(shape, "ph") else leftovers.lines(shape)
            yield from (
                _backdrop(package, name, seen) if every(package.xml(name), "sldLayout") else []
            )


def impress(file: File) -> Iterator[Part]:
    (package, body), mark = writer.opened(file), uuid.uuid4().hex
    pages = body.findall("{*}presentation/{*}page")
    footers = {
        attribute(each, "name"): each.text or ""
        for each in every(body, "footer-decl", "header-decl")
    }
    shown = []
    for page in pages:
        comments = list(map(writer.take_comment, every(page, "annotation")))
        own = (
            footers.get(attribute(page, f"use-{kind}-name"), "") for kind in ("header", "footer")
        )
        shown.append([*leftovers.lines(page), *writer.charts(package, page), *comments, *own])
        # A slide's title is moved to its front, so the mark is a slide of its own.
        page.addprevious(divider := made(page, "page", "frame", "text-box"))
        divider[0][0].append(made(page.makeelement(f"{_TEXT}p"), "p", text=mark))
    yield from _slides(blocks.parse(package.saved(), "odp"), mark, shown)
    yield from writer.objects(body)
