"""An Excel workbook, with the values as its cells show them.

anydoc holds a sheet whole, at a kilobyte a cell, and gives neither row numbers nor comments. So
the cells are streamed here, and it is handed a batch at a time to apply their formats.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from html import escape

from .._documents import Omission, Part
from . import blocks, leftovers, sheets
from .file import File
from .package import Element, Package, attribute, every, local, zipped
from .sheets import Sheet
from .text import counted

_MAX_ELEMENTS = 12_000_000
_BATCH = 20_000
_MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_LISTING = (
    '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
    f'<Relationship Id="a" Type="{_RELATIONS}/{{}}" Target="{{}}"/></Relationships>'
)


@lru_cache
def _column(letters: str) -> int:
    return sum((ord(each) - ord("@")) * 26**at for at, each in enumerate(letters.upper()[::-1][:3]))


def _place(reference: str) -> tuple[int, int]:
    letters = reference.rstrip("0123456789")
    return int(reference[len(letters) :]), _column(letters.replace("$", ""))


def _string(item: Element) -> str:
    runs = (each.text or "" for each in item.iter("{*}t") if local(each.getparent()) != "rPh")
    text = re.sub(r"_x([0-9A-Fa-f]{4})_", lambda code: chr(int(code[1], 16)), "".join(runs))
    return " ".join(text.split())


def _is_set(element: Element, flag: str, default: str = "0") -> bool:
    return element.get(flag, default) in ("1", "true")


class _Workbook:
    def __init__(self, package: Package, main: str) -> None:
        self._package = package
        self.unsolved = self.controls = 0
        self._strings = [
            _string(item)
            for name in package.related(main, "sharedStrings")
            for item in package.streamed(name, "si")
        ]
        is_1904 = any(_is_set(each, "date1904") for each in every(package.xml(main), "workbookPr"))
        self._frame: dict[str, str | bytes] = {
            "_rels/.rels": _LISTING.format("officeDocument", "xl/workbook.xml"),
            "xl/_rels/workbook.xml.rels": _LISTING.format("worksheet", "a.xml"),
            "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_RELATIONS}"><workbookPr '
            f'date1904="{is_1904:d}"/><sheets><sheet name="a" r:id="a"/></sheets></workbook>',
        }
        self._bold: set[str] = set()
        for name in package.related(main, "styles"):
            self._frame["xl/styles.xml"] = package.read(name)
            fonts = enumerate(package.xml(name).iterfind("{*}fonts/{*}font"))
            bold = {
                str(at) for at, font in fonts for b in every(font, "b") if _is_set(b, "val", "1")
            }
            styles = enumerate(package.xml(name).iterfind("{*}cellXfs/{*}xf"))
            self._bold = {str(at) for at, style in styles if style.get("fontId") in bold}

    def read(self, sheet: Sheet, part: str) -> None:
        waiting: list[tuple[int, int, str]] = []
        plain_rows = set()
        row, column = 1, 0
        for each in self._package.streamed(
            part, "c", "row", "col", "mergeCell", "headerFooter", "control"
        ):
            if (kind := local(each)) == "row":
                row = int(each.get("r", row))
                sheet.hidden_rows += [range(row, row + 1)] * _is_set(each, "hidden")
                row, column = row + 1, 0
                continue
            if kind != "c":
                self._note(sheet, each)
                continue
            if reference := each.get("r"):
                row, column = _place(reference)
            else:
                row, column = int(each.getparent().get("r", row)), column + 1
            kind, value, style = each.get("t", "n"), each.findtext("{*}v"), each.get("s", "0")
            if kind in ("s", "inlineStr"):
                if text := self._strings[int(value)] if kind == "s" and value else _string(each):
                    sheet.cells.setdefault(row, {})[column] = text
                value = text
            elif value:
                cell = f'<c t="{escape(kind)}" s="{escape(style)}"><v>{escape(value)}</v></c>'
                waiting.append((row, column, cell))
            else:
                self.unsolved += kind != "str" and each.find("{*}f") is not None
            if value and style not in self._bold:
                plain_rows.add(row)
            if len(waiting) == _BATCH:
                self._format(sheet, waiting)
        self._format(sheet, waiting)
        sheet.bold_rows = sheet.cells.keys() - plain_rows

    def _note(self, sheet: Sheet, element: Element) -> None:
        match local(element):
            case "col" if _is_set(element, "hidden"):
                first, last = int(element.get("min")), int(element.get("max"))
                sheet.hidden_columns.append(range(first, last + 1))
            case "mergeCell" if corners := re.fullmatch(
                r"(\D+\d+):(\D+\d+)", element.get("ref", "")
            ):
                (top, left), (bottom, right) = map(_place, corners.groups())
                sheet.merges.append((range(top, bottom + 1), range(left, right + 1)))
            case "headerFooter":
                # An ampersand starts a code, for a font, a place or the page's number.
                text = " ".join(element.itertext()).replace("&&", "\0")
                words = re.sub(r'&("[^"&]*"|K\w{6}|\d+|.)', " ", text).replace("\0", "&").split()
                sheet.notes += [(None, " ".join(words))] if words else []
            case "control":
                self.controls += 1

    def _format(self, sheet: Sheet, waiting: list[tuple[int, int, str]]) -> None:
        if waiting:
            # With something in the first row, no blank one is left out before the rest.
            rows = "</row><row>".join(["<c><v>1</v></c>", *(cell for *_, cell in waiting)])
            page = f"<worksheet {_MAIN}><sheetData><row>{rows}</row></sheetData></worksheet>"
            [block] = blocks.parse(zipped(self._frame | {"xl/a.xml": page}), "xlsx").blocks
            for (row, column, _), [slot] in zip(waiting, block.table.grid[1:], strict=False):
                if text := blocks.plain(slot.cell.blocks):
                    sheet.cells.setdefault(row, {})[column] = text
            waiting.clear()


def read(file: File) -> Iterator[Part]:
    package = Package(file, _MAX_ELEMENTS)
    main = package.main("xl/workbook.xml")
    book, relations = _Workbook(package, main), package.relations(main)
    people = {
        each.get("id"): each.get("displayName", "")
        for name in package.related(main, "person")
        for each in package.xml(name)
    }
    hidden, pictures = [], 0
    seen: set[str] = set()
    for entry in every(package.xml(main).find("{*}sheets"), "sheet"):
        sheet = Sheet(entry.get("name", ""))
        _, part = relations.get(attribute(entry, "id"), ("", ""))
        if entry.get("state", "visible") != "visible":
            hidden.append(sheet.name)
            continue
        if part not in package.names or part in seen:
            yield Omission(f"sheet {sheet.name} is missing from the file")
            continue
        drawings = sorted({*package.related(part, "drawing")} - seen)
        seen.update([part, *drawings])
        book.read(sheet, part)
        sheet.notes += _comments(package, part, people)
        for name in drawings:
            lines = [*leftovers.lines(package.xml(name)), *leftovers.drawn(package, name)]
            sheet.notes += [(None, "\n".join(lines))] if lines else []
            pictures += len(every(package.xml(name), "pic"))
        yield from sheets.parts(sheet)
    yield from sheets.hidden_sheets(hidden)
    yield from counted(pictures, "picture")
    yield from counted(book.controls, "form control")
    if book.unsolved:
        yield Omission(f"{book.unsolved} of its formulas have no stored result; open and save it")


def _comments(package: Package, part: str, people: dict[str, str]) -> Iterator[tuple[int, str]]:
    found: list[tuple[str, str, str]] = []
    for name in package.related(part, "threadedComment"):
        for each in every(package.xml(name), "threadedComment"):
            author = people.get(each.get("personId"), "")
            found.append((each.get("ref"), author, each.findtext("{*}text", "")))
    # A thread is also saved in the older form, after a notice.
    threads = {cell for cell, *_ in found}
    for name in package.related(part, "comments"):
        older = (
            each for each in every(package.xml(name), "comment") if each.get("ref") not in threads
        )
        found += [(each.get("ref"), "", _string(each)) for each in older]
    for cell, author, text in found:
        yield _place(cell.partition(":")[0])[0], f"{cell}: {leftovers.comment(author, [text])}"
