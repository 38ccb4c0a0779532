"""Writes anydoc's model of a document as Markdown, by way of HTML, whose tables it shares."""

import re
from collections.abc import Iterable, Iterator
from html import escape
from importlib import import_module
from typing import Any

from ... import _native
from .._documents import Omission
from .._files import UnreadableError
from .text import counted

_BLOCKS_AT_ONCE = 1000
_ROMAN = dict(m=1000, cm=900, d=500, cd=400, c=100, xc=90, l=50, xl=40, x=10, ix=9, v=5, iv=4, i=1)


def parse(data: bytes, kind: str) -> Any:
    anydoc = import_module("anydoc")
    try:
        return anydoc.to_document(data, kind)
    except anydoc.EncryptedError:
        raise UnreadableError("needs a password") from None
    except anydoc.ResourceLimitError as error:
        raise UnreadableError(f"is past the limit of its reader: {error}") from error
    except BaseException as error:
        # A panic in its Rust is no `Exception`, and would end a whole sync.
        raise ValueError(error) if type(error).__name__ == "PanicException" else error from None


def _marker(kind: str, number: int) -> str:
    text = ""
    if kind.endswith("alpha") and 0 < number <= 26:
        text = chr(ord("a") + number - 1)
    elif kind.endswith("roman") and 0 < number < 4000:
        for letters, worth in _ROMAN.items():
            count, number = divmod(number, worth)
            text += letters * count
    return f"{(text.upper() if kind.startswith('upper') else text) or number}."


def raise_numbers(runs: Iterable[Any], texts: str = ".") -> None:
    """Marks the numbers in superscript runs, or else ten to the sixth would be 106."""
    previous = None
    for run in runs:
        follows = previous is not None and run.getprevious() is previous and not previous.tail
        text, previous = run.find(texts), run
        if text is not None and not follows and re.match(r"[-\u2212\d]", text.text or ""):
            text.text = f"^{text.text}"


def plain(blocks: Iterable[Any]) -> str:
    """The text of a spreadsheet's cell."""

    def inlines(content: Iterable[Any]) -> Iterator[str]:
        for inline in content:
            if inline.kind == "link":
                yield from inlines(inline.content)
            elif inline.kind == "checkbox":
                yield "☒" if inline.checked else "☐"
            else:
                yield " " if inline.kind == "line_break" else inline.text or ""

    return " ".join("".join(inlines(block.content or ())) for block in blocks).strip()


class Writer:
    """`drops_emphasis` leaves out what is bold or italic, and `quotes` labels each quotation."""

    def __init__(self, document: Any, drops_emphasis: bool = False, quotes: str = "") -> None:
        self._notes = {note.id: note for note in document.notes}
        self._numbers: dict[str, int] = {}
        self._due: list[str] = []
        self._drops_emphasis, self._quotes = drops_emphasis, quotes
        self._pictures = 0

    def markdown(self, blocks: Iterable[Any]) -> str:
        """Each note follows the paragraph or table that refers to it, so they share a chunk."""
        pages = (_native.html_to_markdown("".join(page)) for page in self._pages(blocks))
        return "\n\n".join(filter(None, pages))

    def _pages(self, blocks: Iterable[Any]) -> Iterator[list[str]]:
        page = []
        for block in blocks:
            page.append(self._block(block))
            for key in self._due:
                page.append(self._led(f"[{self._numbers[key]}]", self._notes[key].blocks))
            self._due.clear()
            if len(page) >= _BLOCKS_AT_ONCE:
                yield page
                page = []
        yield page

    def omissions(self) -> Iterator[Omission]:
        return counted(self._pictures, "picture")

    def _blocks(self, blocks: Iterable[Any]) -> str:
        return "".join(map(self._block, blocks))

    def _led(self, label: str, blocks: Iterable[Any]) -> str:
        return f"<p>{escape(label)} {self._blocks(blocks).removeprefix('<p>')}"

    def _block(self, block: Any) -> str:
        match block.kind:
            case "heading":
                level = min(max(block.level, 1), 6)
                return f"<h{level}>{self._inlines(block.content)}</h{level}>"
            case "paragraph":
                return f"<p>{self._inlines(block.content)}"
            case "list":
                return self._list(block.list)
            case "table":
                return self._table(block.table)
            case "block_quote":
                return f"<blockquote>{self._led(self._quotes, block.blocks)}</blockquote>"
            case "code_block":
                return f"<pre><code>{escape(block.text)}</code></pre>"
            case "math":
                return f"<p>$${escape(block.text)}$$"
        return ""

    def _list(self, items: Any) -> str:
        if items.marker == "bullet":
            # An item that is a paragraph would have blank lines around it.
            inside = (self._blocks(item.blocks).removeprefix("<p>") for item in items.items)
            return f"<ul>{''.join(f'<li>{each}</li>' for each in inside)}</ul>"
        # Clauses refer to each other by these labels, and Markdown's own are only 1, 2 and 3.
        return "".join(
            self._led(item.marker_label or _marker(items.marker, number), item.blocks)
            for number, item in enumerate(items.items, items.start)
        )

    def _table(self, table: Any) -> str:
        rows, header_rows = [], table.header_rows
        for at, slots in enumerate(table.grid):
            tag = "th" if at < header_rows else "td"
            cells = (
                f"<{tag} colspan={cell.col_span} rowspan={cell.row_span}>"
                + self._blocks(cell.blocks)
                for slot in slots
                if (cell := slot.cell) is not None
            )
            rows.append(f"<tr>{''.join(cells)}")
        role = " role=presentation" if table.kind == "layout" else ""
        return f"<table{role}>{''.join(rows)}</table>"

    def _inlines(self, content: Iterable[Any]) -> str:
        return "".join(map(self._inline, content)).replace("</s><s>", "")

    def _inline(self, inline: Any) -> str:
        match inline.kind:
            case "text":
                style = inline.style
                text = (
                    ""
                    if self._drops_emphasis and (style.bold or style.italic)
                    else escape(inline.text)
                )
                return f"<s>{text}</s>" if style.strike else text
            case "link":
                return self._inlines(inline.content)
            case "line_break":
                return "<br>"
            case "math":
                return f"${escape(inline.text)}$"
            case "checkbox":
                return "☒ " if inline.checked else "☐ "
            case "image":
                self._pictures += 1
                return f" {escape(inline.alt or '')} "
            case "note_ref" if (key := inline.note_id) in self._notes:
                if key not in self._numbers:
                    self._numbers[key] = len(self._numbers) + 1
                    self._due.append(key)
                return f"[{self._numbers[key]}]"
        return ""
