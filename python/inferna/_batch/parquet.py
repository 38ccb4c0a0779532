"""Parquet files. One cannot be added to, so a run keeps its results in a journal of JSON lines."""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from .. import _json
from .._extras import require
from .._files import replacing
from .._rows import Row
from ..errors import InvalidArgumentError
from .formats import JsonFormat

_BATCH_ROWS = 1024
_HASH = "hash of row"


def _arrow() -> tuple[Any, Any]:
    return require("pyarrow", "parquet", "Parquet"), require(
        "pyarrow.parquet", "parquet", "Parquet"
    )


class ParquetRows:
    """`name` is for messages."""

    separator = None

    def __init__(self, path: Path, name: str) -> None:
        self._path, self._name = path, name

    def batches(self) -> Iterator[Any]:
        arrow, parquet = _arrow()
        try:
            with parquet.ParquetFile(self._path) as file:
                names = file.schema_arrow.names
                if twice := [name for name in names if names.count(name) > 1]:
                    raise InvalidArgumentError(
                        f"{self._name}: has two columns named {twice[0]}; rename one"
                    )
                yield from file.iter_batches(_BATCH_ROWS)
        except (arrow.ArrowException, OSError) as error:
            raise InvalidArgumentError(f"{self._name}: is not whole Parquet: {error}") from None

    def __iter__(self) -> Iterator[Row]:
        arrow, _ = _arrow()
        for batch in self.batches():
            # Python's own times have no nanoseconds.
            columns = [
                column.cast(arrow.string()) if "[ns" in str(column.type)[:13] else column
                for column in batch.columns
            ]
            for cells in zip(*(column.to_pylist() for column in columns), strict=True):
                known = (None if isinstance(c, float) and math.isnan(c) else c for c in cells)
                yield Row(dict(zip(batch.schema.names, known, strict=True)))


class JournalFormat(JsonFormat):
    """Has a hash in place of a row's own fields, which may be pictures."""

    def record(self, row: Row, results: Mapping[str, Any]) -> bytes:
        digest = hashlib.sha256(super().record(row, {})).hexdigest()[:32]
        return super().record(Row({_HASH: digest}), results)


def journal_of(output: Path, overwrite: bool) -> Path:
    _arrow()
    journal = output.with_name(f"{output.name}.journal")
    if output.exists() and not (overwrite or journal.exists()):
        raise InvalidArgumentError(
            f"{output}: exists, and without {journal.name} it cannot be resumed; "
            "name another file, or add --overwrite"
        )
    return journal


def _column(values: list[Any]) -> Any:
    """Values that share no type of Parquet's are written as JSON."""
    arrow, _ = _arrow()
    try:
        column = arrow.array(values)
        if column.type != arrow.null() and "struct<>" not in str(column.type):
            return column
    except (arrow.ArrowException, OverflowError, UnicodeError):
        pass
    texts = (v if v is None else _json.as_text(v).encode(errors="backslashreplace") for v in values)
    return arrow.array(texts, arrow.string())


def _table(records: list[dict[str, Any]], names: list[str]) -> Any:
    """It has these columns, and any others that a record has."""
    keys = dict.fromkeys([*names, *(key for record in records for key in record)])
    columns = {key: _column([record.get(key) for record in records]) for key in keys}
    return _arrow()[0].table({key.replace("\0", "_"): cells for key, cells in columns.items()})


def _beside(source: ParquetRows, results: Any) -> Iterator[Any]:
    done = 0
    for batch in source.batches():
        table = _arrow()[0].table(batch).slice(0, len(results) - done)
        for name in results.column_names:
            table = table.append_column(name, results[name].slice(done, len(table)))
        yield table
        if (done := done + len(table)) == len(results):
            return


def write(
    output: Path, source: Iterable[Row], journal: Path, fields: list[str], results: list[str]
) -> None:
    """Writes the rows that the journal has. Columns from Parquet keep their types."""
    with journal.open("rb") as lines:
        found = [json.loads(line) for line in JsonFormat().records(lines)]
    for record in found:
        del record[_HASH]
    if isinstance(source, ParquetRows):
        tables = _beside(source, _table(found, results))
    else:
        given = (json.loads(_json.dumps(row.fields)) for row in source)
        records = [own | added for own, added in zip(given, found, strict=False)]
        tables = iter([_table(records, [*fields, *results])])
    first = next(tables)
    with replacing(output) as draft, _arrow()[1].ParquetWriter(draft, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
