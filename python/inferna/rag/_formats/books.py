"""An EPUB book as a document for each chapter."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from ... import _native
from .._documents import Document, Omission, Part
from .._files import UnreadableError
from .file import File
from .package import Element, Package, attribute, every, resolve
from .text import counted

_MAX_TITLE = 200
_ELEMENT_WITH_ID = re.compile(r"""<(?:h\d|div|section|article|p)\b[^<>]*?\sid=["']([^"'<>]+)""")


def _words(element: Element) -> str:
    return " ".join("".join(element.itertext()).split())[:_MAX_TITLE]


def _titles(package: Package, name: str) -> Iterator[tuple[str, str]]:
    """The links and titles of a table of contents, in its new form or its old."""
    try:
        root = package.xml(name)
    except UnreadableError:
        return
    for listing in every(root, "nav"):
        for link in every(listing, "a") if "toc" in attribute(listing, "type") else []:
            yield link.get("href", ""), _words(link)
    for point in every(root, "navPoint"):
        for label, content in zip(every(point, "text"), every(point, "content")[:1], strict=False):
            yield content.get("src", ""), _words(label)


def _sections(page: str, titles: dict[str, str]) -> Iterator[tuple[str, str]]:
    """A part may hold several chapters, each from the element that the contents point to."""
    start, title = max(page.find("<body"), 0), next(iter(titles.values()), "")
    for found in _ELEMENT_WITH_ID.finditer(page, start) if len(titles) > 1 else ():
        if found[1] in titles:
            yield title, page[start : found.start()]
            start, title = found.start(), titles[found[1]]
    yield title, page[start:]


def read(file: File) -> Iterator[Part]:
    package = Package(file)
    main = every(package.xml("META-INF/container.xml"), "rootfile")[0].get("full-path")
    book = package.xml(main)
    items = {item.get("id"): item for item in every(book, "item")}
    paths = {key: resolve(main, item.get("href", "")) for key, item in items.items()}
    spine = dict.fromkeys(
        paths.get(key := each.get("idref"), key) for each in every(book, "itemref")
    )
    if "META-INF/encryption.xml" in package.names:
        locked = every(package.xml("META-INF/encryption.xml"), "CipherReference")
        if any(resolve("", each.get("URI", "")) in spine for each in locked):
            raise UnreadableError("is protected by DRM")
    titles: dict[str, dict[str, str]] = defaultdict(dict)
    for key, item in items.items():
        if "nav" in item.get("properties", "").split() or paths[key].endswith(".ncx"):
            for link, title in _titles(package, paths[key]):
                titles[resolve(paths[key], link)].setdefault(link.partition("#")[2], title)
    yield Document("\n".join(map(_words, every(book.find("{*}metadata"), "title", "creator"))))
    chapter, pictures = "", 0
    for name in spine:
        if name not in package.names or not re.search(r"\.(x?html?|xml|svg)$", name, re.I):
            yield Omission(f"its part {name} is missing, or is not text")
            continue
        page = _native.decode_text(package.read(name))
        pictures += len(re.findall(r"<(?:img|image)\b", page))
        for title, section in _sections(page, titles[name]):
            text = _native.html_to_markdown(section)
            heading = re.match(r"#+ (.+)", text)
            # A long chapter may be saved in several parts, of which the contents name the first.
            chapter = title or (heading and heading[1][:_MAX_TITLE]) or chapter
            yield Document(text, {"chapter": chapter or PurePosixPath(name).stem}, markdown=True)
    yield from counted(pictures, "picture")
