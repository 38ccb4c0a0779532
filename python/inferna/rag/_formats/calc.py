"""An OpenDocument spreadsheet."""

from collections.abc import Iterator
from typing import Any

from .._documents import Part
from . import blocks, leftovers, sheets, writer
from .file import File
from .package import Element, Package, attribute, every, remove
from .sheets import Sheet
from .text import counted

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def _numbered(table: Element, what: str) -> Iterator[tuple[Element, range, bool]]:
    """Each row or column, with the numbers that it stands for and whether they are hidden."""
    start = 1
    for line in every(table, f"table-{what}"):
        numbers = range(start, start := start + writer.repeats(line))
        yield line, numbers, attribute(line, "visibility", "visible") != "visible"


def _take_merges(row: Element, number: int) -> Iterator[tuple[range, range]]:
    """With empty rows taken out, the library would spread them too far."""
    column = 1
    for cell in row:
        down, across = (
            int(cell.attrib.pop(f"{_TABLE}number-{what}-spanned", 1))
            for what in ("rows", "columns")
        )
        if down * across > 1:
            yield range(number, number + down), range(column, column + across)
        if cell.tag == f"{_TABLE}covered-table-cell":
            cell.tag, cell[:] = f"{_TABLE}table-cell", []
        column += writer.repeats(cell)


def _outline(package: Package, table: Element, bold: set[str]) -> tuple[Sheet, list[int]]:
    """All but its cells, and the numbers of its rows that have any. The rest are taken out."""
    sheet, filled = Sheet(attribute(table, "name")), list[int]()
    lines = list(writer.charts(package, table))
    for shape in every(table, "frame", "custom-shape", "rect", "ellipse"):
        lines += leftovers.lines(shape)
        remove(shape)
    sheet.hidden_columns = [at for _, at, is_hidden in _numbered(table, "column") if is_hidden]
    for row, numbers, is_hidden in _numbered(table, "row"):
        sheet.hidden_rows += [numbers] * is_hidden
        sheet.notes += [
            (numbers.start, writer.take_comment(each)) for each in every(row, "annotation")
        ]
        if cells := [
            cell for cell in row if attribute(cell, "value-type") or leftovers.lines(cell)
        ]:
            filled += numbers
            if all(attribute(cell, "style-name") in bold for cell in cells):
                sheet.bold_rows.update(numbers)
        else:
            remove(row)
        sheet.merges += _take_merges(row, numbers.start)
    sheet.notes += [(None, "\n".join(lines))] if any(lines) else []
    return sheet, filled


def _fill(sheet: Sheet, numbers: list[int], table: Any) -> None:
    for number, slots in zip(numbers, table.grid, strict=True):
        texts = (blocks.plain(slot.cell.blocks) if slot.cell else "" for slot in slots)
        if cells := {at: text for at, text in enumerate(texts, 1) if text}:
            sheet.cells[number] = cells


def read(file: File) -> Iterator[Part]:
    package, body = writer.opened(file)
    unshown = writer.styles_with(package, "display", "false")
    bold = writer.styles_with(package, "font-weight", "bold")
    yield from writer.objects(body)
    frames = [each.getparent() for each in every(body, "image")]
    yield from counted(sum(not every(each, "object", "object-ole") for each in frames), "picture")
    hidden, outlines = [], []
    for table in body.findall("{*}spreadsheet/{*}table"):
        if is_hidden := attribute(table, "style-name") in unshown:
            hidden.append(attribute(table, "name"))
        else:
            outlines.append(_outline(package, table, bold))
        if is_hidden or not outlines[-1][1]:
            remove(table)
    document = blocks.parse(package.saved(), "ods")
    tables = (block.table for block in document.blocks if block.kind == "table")
    for sheet, numbers in outlines:
        if numbers:
            _fill(sheet, numbers, next(tables))
        yield from sheets.parts(sheet)
    yield from sheets.hidden_sheets(hidden)
