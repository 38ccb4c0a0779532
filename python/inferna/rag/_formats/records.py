"""CSV and JSON, as a record for each row."""

import json
from collections.abc import Iterator
from itertools import chain, islice

from ..._rows import Table
from .._documents import Document, Omission, Part
from .._files import UnreadableError, within_limit
from . import tables
from .file import File

_MAX_DEPTH = 64


def table(file: File) -> Iterator[Part]:
    if not (text := file.text()).strip():
        return
    found = Table(text, "table", ())
    if title := " ".join(found.title.split()):
        yield Omission(f"the text above its header is left out: {title[:200]!r}")
    rows = (
        {at: cell for at, cell in enumerate(map(str.strip, cells)) if cell}
        for cells in chain([found.columns], (cells for cells, _ in found.cells()))
    )
    sample = list(islice(rows, tables.SAMPLE_ROWS))
    names, count, is_doubtful = tables.header(sample)
    if is_doubtful:
        yield Omission(
            "its header is read as two rows; if the second is data, give each column its own name"
            if count > 1
            else "row 1 is read as data; if it is a second row of the header, join the two"
        )
    used: set[int] = set()
    for number, cells in enumerate(chain(sample[count:], rows), 1):
        used.update(cells)
        yield Document(tables.record(names, cells), {"row": number})
    yield Document(tables.unsaid(names, used), {"row": 0})


def values(file: File) -> Iterator[Part]:
    if (text := file.text()).strip():
        yield from _records(text, by_line=False)


def _text(value: object) -> str:
    return "\n".join(within_limit(_lines(value, "", 0), lambda line: len(line) + 50))


def _records(text: str, by_line: bool) -> Iterator[Document]:
    """One JSON value or one on each line, whatever the file's name says."""
    values = []
    lines = enumerate(text.split("\n"), 1) if by_line else [(1, text)]
    for number, line in lines:
        try:
            # Numbers stay as they were written.
            values += (
                [
                    json.loads(
                        line.removeprefix("\ufeff"), parse_int=str, parse_float=str, strict=False
                    )
                ]
                if line.strip()
                else []
            )
        except json.JSONDecodeError as error:
            if error.msg == "Extra data" and not by_line:
                return (yield from _records(text, by_line=True))
            raise UnreadableError(
                f"line {number + error.lineno - 1} is not JSON: {error.msg}"
            ) from None
        except RecursionError:
            raise UnreadableError(f"is nested more than {_MAX_DEPTH} deep") from None
    if not by_line and not isinstance(values[0], list):
        yield Document(_text(values[0]))
        return
    for number, record in enumerate(values if by_line else values[0], 1):
        yield Document(_text(record), {"row": number})


def _lines(value: object, name: str, depth: int) -> Iterator[str]:
    """Each value after the keys that lead to it."""
    if depth > _MAX_DEPTH:
        raise UnreadableError(f"is nested more than {_MAX_DEPTH} deep")
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _lines(item, f"{name[-200:]}.{key}" if name else key, depth + 1)
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item, name[-400:], depth + 1)
    elif value is not None and value != "":
        yield f"{name}: {value}" if name else str(value)
