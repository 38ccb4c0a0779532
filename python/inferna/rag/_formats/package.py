"""A ZIP file of XML parts, as Office, OpenDocument and EPUB files are."""

import io
import posixpath
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any
from urllib.parse import unquote

from .._files import MAX_UNPACKED_BYTES, UnreadableError
from .file import File
from .unsupported import is_compound, unsupported

Element = Any
"""lxml's."""

# A parser keeps a kilobyte or so for each. Real files have one for every few bytes, or fewer.
_MAX_ELEMENTS = 2_000_000
_FREE_ELEMENTS = 300_000
_ELEMENTS_PER_BYTE = 5
_KINDS = {
    "word/document.xml": "DOCX",
    "ppt/presentation.xml": "PPTX",
    "xl/workbook.xml": "XLSX",
    "META-INF/container.xml": "EPUB",
}
_XML = re.compile(r".*\.(xml|rels|vml|opf|ncx|x?html?)", re.IGNORECASE | re.DOTALL)


def kind_of(data: bytes) -> str:
    """The name of a package's loader, if it can be told."""
    if data.startswith(b"PK\3\4"):
        if found := re.search(rb"mimetypeapplication/vnd\.oasis\.opendocument\.(\w)", data[:100]):
            return f"OD{found[1].decode().upper()}"
        with suppress(Exception), zipfile.ZipFile(io.BytesIO(data)) as archive:
            return next((_KINDS[name] for name in archive.namelist() if name in _KINDS), "")
    return ""


def local(element: Element) -> str:
    """Names are matched without their namespaces, which differ in the Strict form."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def attribute(element: Element, name: str, default: str = "") -> str:
    found = (value for key, value in element.items() if key.rpartition("}")[2] == name)
    return next(found, default)


def every(root: Element, *names: str) -> list[Element]:
    return [] if root is None else list(root.iter(*(f"{{*}}{name}" for name in names)))


def made(beside: Element, *names: str, text: str = "") -> Element:
    """New elements, one inside the other, in the namespace of `beside`."""
    namespace = beside.tag[: beside.tag.rfind("}") + 1]
    outer = inner = beside.makeelement(namespace + names[0])
    for name in names[1:]:
        inner.append(beside.makeelement(namespace + name))
        inner = inner[0]
    inner.text = text
    inner.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
    return outer


def remove(element: Element) -> None:
    """Unlike lxml's own removal, it keeps the text that follows."""
    if (parent := element.getparent()) is None:
        return
    if element.tail and (before := element.getprevious()) is not None:
        before.tail = (before.tail or "") + element.tail
    elif element.tail:
        parent.text = (parent.text or "") + element.tail
    # Removing a large tree whole takes quadratic time.
    element.clear()
    parent.remove(element)


def resolve(base: str, target: str) -> str:
    path = posixpath.join("/", posixpath.dirname(base), unquote(target.partition("#")[0]))
    return posixpath.normpath(path).lstrip("/")


def zipped(parts: Mapping[str, str | bytes]) -> bytes:
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return saved.getvalue()


class Package:
    """Its parts can be edited, so that a library is shown what it would otherwise pass over."""

    def __init__(self, file: File, max_elements: int = _MAX_ELEMENTS) -> None:
        if is_compound(file.data):
            raise unsupported(file.name, file.data)
        self._etree = import_module("lxml.etree")
        self._archive = zipfile.ZipFile(io.BytesIO(file.data))
        entries = self._archive.infolist()
        if any(entry.flag_bits & 1 for entry in entries):
            raise UnreadableError("needs a password")
        xml = [entry for entry in entries if _XML.fullmatch(entry.filename)]
        if sum(entry.file_size for entry in entries) > MAX_UNPACKED_BYTES:
            raise UnreadableError(f"unpacks past the limit of {MAX_UNPACKED_BYTES >> 20} MiB")
        self._elements: Counter[str] = Counter()
        most = min(max_elements, _FREE_ELEMENTS + _ELEMENTS_PER_BYTE * len(file.data))
        total = 0
        for entry in xml:
            with self._archive.open(entry) as part:
                while piece := part.read(1 << 20):
                    self._elements[entry.filename] += (
                        count := piece.count(b"<") - piece.count(b"</")
                    )
                    if (total := total + count) > most:
                        raise UnreadableError(f"is past the limit of {most:,} XML elements")
        self.names = {entry.filename for entry in entries}
        self._trees: dict[str, Element] = {}
        self._held = 0

    def read(self, name: str) -> bytes:
        if name not in self.names:
            raise UnreadableError(f"is damaged: it lacks its part {name[:200]}")
        return self._archive.read(name)

    def xml(self, name: str) -> Element:
        if name not in self._trees:
            if not _XML.fullmatch(name):
                raise UnreadableError(f"is damaged: its part {name[:200]} is not named as XML")
            if (held := self._held + self._elements[name]) > _MAX_ELEMENTS:
                raise UnreadableError(f"is past the limit of {_MAX_ELEMENTS:,} XML elements")
            self._held = held
            parser = self._etree.XMLParser(resolve_entities=False, remove_comments=True)
            try:
                self._trees[name] = self._etree.fromstring(self.read(name), parser)
            except self._etree.XMLSyntaxError as error:
                raise UnreadableError(f"is damaged: {name}: {error.msg[:200]}") from error
        return self._trees[name]

    def streamed(self, name: str, *names: str) -> Iterator[Element]:
        """The elements with these names, each as it ends. None outlasts the next."""
        tags = [f"{{*}}{each}" for each in names]
        with self._archive.open(name) as part:
            for _, element in self._etree.iterparse(part, tag=tags, resolve_entities=False):
                yield element
                element.clear()
                while element.getprevious() is not None:
                    del element.getparent()[0]

    def relations(self, name: str) -> dict[str, tuple[str, str]]:
        """By its id, the kind and name of each part that this one refers to."""
        folder, base = posixpath.split(name)
        listing = posixpath.join(folder, "_rels", f"{base}.rels")
        return {
            each.get("Id"): (
                each.get("Type", "").rpartition("/")[2],
                resolve(name, each.get("Target", "")),
            )
            for each in (every(self.xml(listing), "Relationship") if listing in self.names else [])
            if each.get("TargetMode") != "External"
        }

    def related(self, name: str, *kinds: str) -> Iterator[str]:
        found = (part for kind, part in self.relations(name).values() if kind in kinds)
        return iter(dict.fromkeys(part for part in found if part in self.names))

    def main(self, usual: str) -> str:
        return next(self.related("", "officeDocument"), usual)

    def saved(self) -> bytes:
        """With the edits, and with nothing in its pictures and other files."""
        parts = dict.fromkeys(self.names, b"")
        for name in self.names:
            if name in self._trees:
                parts[name] = self._etree.tostring(self._trees[name], encoding="utf-8")
            elif _XML.fullmatch(name) or name == "mimetype":
                parts[name] = self.read(name)
        return zipped(parts)
