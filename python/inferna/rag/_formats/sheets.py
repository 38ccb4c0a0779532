"""A workbook as a record for each row, with the values as its cells show them."""

import re
import uuid
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .._documents import Document, Omission, Part
from . import blocks, grid, leftovers, tables, writer
from .file import File
from .package import Element, Package, attribute, every, made, remove
from .text import counted

# Such a name says nothing of a sheet.
_DEFAULT_NAME = re.compile(
    r"(sheet|tabelle|feuil|feuille|hoja|foglio|blad|planilha|лист) ?\d*", re.I
)


@dataclass
class _Sheet:
    name: str
    hidden_rows: list[range] = field(default_factory=list)
    hidden_columns: list[range] = field(default_factory=list)
    notes: list[tuple[int | None, str]] = field(default_factory=list)
    """Comments with their rows, and text that lies over the cells."""


def _among(ranges: list[range], count: int) -> Container[int]:
    found: set[int] = set()
    end = 0
    for each in sorted(ranges, key=lambda each: each.start):
        found.update(range(max(each.start, end), min(each.stop, count + 1)))
        end = max(end, each.stop)
    return found


def _cells(table: Any, mark: str) -> Iterator[tuple[int, dict[int, str]]]:
    """A merged cell's text stands in each place that it covers."""
    merged: dict[tuple[int, int], str] = {}
    for row, slots in enumerate(table.grid):
        cells = {}
        for column, slot in enumerate(slots):
            if (cell := slot.cell) is None:
                text = merged.get((slot.origin_row, slot.origin_col), "")
            elif (
                text := blocks.plain(cell.blocks).replace(mark, "")
            ) and cell.row_span * cell.col_span > 1:
                merged[row, column] = text[: tables.MAX_NAME]
            if text:
                cells[column + 1] = text
        yield row + 1, cells


def _parts(document: Any, sheets: list[_Sheet], mark: str) -> Iterator[Part]:
    found = [block.table for block in document.blocks if block.kind == "table"]
    for sheet, table in zip(sheets, found, strict=True):
        rows = {number: cells for number, cells in _cells(table, mark) if cells}
        hidden_rows = _among(sheet.hidden_rows, max(rows, default=0))
        hidden_columns = _among(sheet.hidden_columns, max(map(max, rows.values()), default=0))
        kept = {number: cells for number, cells in rows.items() if number not in hidden_rows}
        columns = {at for cells in kept.values() for at in cells}
        # What is hidden parts no tables, so the rest closes up.
        numbers = [n for n in range(1, max(rows, default=0) + 1) if n not in hidden_rows]
        shown = [at for at in range(1, max(columns, default=0) + 1) if at not in hidden_columns]
        places = {at: place for place, at in enumerate(shown)}
        visible = (
            (place, {places[at]: cell for at, cell in kept.get(number, {}).items() if at in places})
            for place, number in enumerate(numbers)
        )
        records = grid.records({place: cells for place, cells in visible if cells})
        title = "" if _DEFAULT_NAME.fullmatch(sheet.name) else f"sheet: {sheet.name[:100]}\n"
        for row, text in [*((numbers[at], text) for at, text in records if text), *sheet.notes]:
            place = {"sheet": sheet.name[:100]} | ({"row": row} if row else {})
            yield Document(title + text, place)
        for count, what in [(len(rows) - len(kept), "row"), (len(columns - {*places}), "column")]:
            for omission in counted(count, f"hidden {what}"):
                yield Omission(f"sheet {sheet.name}: {omission.message}")


def _hidden(names: list[str]) -> Iterator[Omission]:
    if names:
        yield Omission(f"its hidden sheets are not read: {', '.join(names)}")


def _is_hidden(element: Element) -> bool:
    """The flag is taken off, since the library would number the rest without it."""
    return element.attrib.pop("hidden", "") in ("1", "true")


def excel(file: File) -> Iterator[Part]:
    package, mark = Package(file), uuid.uuid4().hex
    main = package.main("xl/workbook.xml")
    relations = package.relations(main)
    people = {
        each.get("id"): each.get("displayName", "")
        for name in package.related(main, "person")
        for each in package.xml(name)
    }
    sheets, hidden = [], []
    seen: set[str] = set()
    pictures = unsolved = 0
    for entry in every(package.xml(main).find("{*}sheets"), "sheet"):
        if entry.get("state", "visible") != "visible":
            hidden.append(entry.get("name", ""))
            continue
        sheet, (kind, part) = _Sheet(entry.get("name", "")), relations[attribute(entry, "id")]
        if part in seen:
            raise ValueError("it lists a sheet twice")
        seen.add(part)
        for name in {*package.related(part, "drawing")} - seen:
            seen.add(name)
            lines = [*leftovers.lines(package.xml(name)), *leftovers.drawn(package, name)]
            sheet.notes += [(None, "\n".join(lines))] if lines else []
            pictures += len(every(package.xml(name), "pic"))
        if kind != "worksheet":
            remove(entry)
            yield from (Document(text, {"sheet": sheet.name}) for _, text in sheet.notes)
            continue
        root = package.xml(part)
        sheet.notes += _comments(package, part, people)
        sheet.notes += _margins(root)
        unsolved += sum(
            formula.getparent().findtext("{*}v") in (None, "")
            and formula.getparent().get("t") != "str"
            for formula in root.iterfind("{*}sheetData/{*}row/{*}c/{*}f")
        )
        number = 0
        for row in every(root.find("{*}sheetData"), "row"):
            row.set("r", str(number := int(row.get("r", number + 1))))
            sheet.hidden_rows += [range(number, number + 1)] if _is_hidden(row) else []
        for each in filter(_is_hidden, every(root.find("{*}cols"), "col")):
            sheet.hidden_columns.append(range(int(each.get("min")), int(each.get("max")) + 1))
        # The library starts at the first cell that is filled. A real A1 comes later, and wins.
        root.find("{*}sheetData").insert(0, corner := made(root, "row", "c", "is", "t", text=mark))
        corner[0].attrib.update({"r": "A1", "t": "inlineStr"})
        sheets.append(sheet)
    if sheets:
        yield from _parts(blocks.parse(package.saved(), "xlsx"), sheets, mark)
    yield from _hidden(hidden)
    yield from counted(pictures, "picture")
    if unsolved:
        yield Omission(f"{unsolved} of its formulas have no stored result; open and save it")


def _margins(root: Element) -> Iterator[tuple[None, str]]:
    for each in root.iterfind("{*}headerFooter/*"):
        # An ampersand starts a code, for a font, a place or the page's number.
        words = re.sub(
            r'&(&|"[^"]*"|K\w{6}|\d+|.)',
            lambda code: "&" if code[1] == "&" else " ",
            each.text or "",
        ).split()
        yield from [(None, " ".join(words))] if words else []


def _comments(package: Package, part: str, people: dict[str, str]) -> Iterable[tuple[int, str]]:
    found: list[tuple[str, str, str]] = []
    for name in package.related(part, "threadedComment"):
        for each in every(package.xml(name), "threadedComment"):
            found.append(
                (
                    each.get("ref"),
                    people.get(each.get("personId"), ""),
                    each.findtext("{*}text", ""),
                )
            )
    # A thread is also saved in the older form, after a notice.
    threads = {cell for cell, *_ in found}
    for name in package.related(part, "comments"):
        for each in every(package.xml(name), "comment"):
            if each.get("ref") not in threads:
                found.append((each.get("ref"), "", " ".join(leftovers.lines(each))))
    return [
        (
            int(re.sub(r"\D", "", cell.partition(":")[0])),
            f"{cell}: {leftovers.comment(author, [text])}",
        )
        for cell, author, text in found
    ]


def _repeats(element: Element, what: str) -> int:
    return int(attribute(element, f"number-{what}-repeated", "1"))


def _collapsed(lines: list[Element], what: str) -> Iterator[tuple[Element, range, bool]]:
    """Each row or column, with the numbers that it stands for and whether they are hidden."""
    start = 1
    for line in lines:
        numbers = range(start, start := start + _repeats(line, what))
        yield line, numbers, attribute(line, "visibility", "visible") != "visible"


def calc(file: File) -> Iterator[Part]:
    (package, body), mark = writer.opened(file), uuid.uuid4().hex
    unshown = {
        attribute(each.getparent(), "name")
        for each in every(package.xml("content.xml"), "table-properties")
        if attribute(each, "display") == "false"
    }
    sheets, hidden = [], []
    yield from writer.objects(body)
    yield from counted(
        sum(not every(each.getparent(), "object", "object-ole") for each in every(body, "image")),
        "picture",
    )
    for table in body.findall("{*}spreadsheet/{*}table"):
        if attribute(table, "style-name") in unshown:
            hidden.append(attribute(table, "name"))
            remove(table)
            continue
        sheets.append(sheet := _Sheet(attribute(table, "name")))
        columns = _collapsed(every(table, "table-column"), "columns")
        sheet.hidden_columns = [numbers for _, numbers, is_hidden in columns if is_hidden]
        for row, numbers, is_hidden in _collapsed(every(table, "table-row"), "rows"):
            sheet.hidden_rows += [numbers] if is_hidden else []
            sheet.notes += [
                (numbers.start, writer.take_comment(each)) for each in every(row, "annotation")
            ]
        lines = list(writer.charts(package, table))
        for shape in every(table, "frame", "custom-shape", "rect", "ellipse"):
            lines += leftovers.lines(shape)
            remove(shape)
        sheet.notes += [(None, "\n".join(lines))] if any(lines) else []
        # An empty sheet would give no table.
        cells = every(table, "table-cell")
        if not any(leftovers.lines(cell) or attribute(cell, "value-type") for cell in cells):
            remove(table)
            yield from (Document(text, {"sheet": sheet.name}) for _, text in sheets.pop().notes)
    if sheets:
        yield from _parts(blocks.parse(package.saved(), "ods"), sheets, mark)
    yield from _hidden(hidden)
