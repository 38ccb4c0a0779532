"""The output file, which is also the record of how far a run has come.

Beside it, a small file holds the settings that made it.
"""

import csv
import io
import json
import os
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, Self

from .._rows import Row
from ..errors import FileError, InvalidArgumentError
from .job import as_text

_VERSION = 1
_SYNC_SECONDS = 5
# Spreadsheets take a cell that starts with one of these for a formula, even after white space.
_FORMULA = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def _cell(value: object) -> str:
    text = "" if value is None else as_text(value)
    is_risky = text.lstrip().startswith(_FORMULA) or text.startswith(("\t", "\r"))
    return f"'{text}" if isinstance(value, str) and is_risky else text


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


class JsonFormat:
    header = b""

    def start(self, row: Row) -> bytes:
        """How the record of this row starts, whatever is added to it."""
        return self.record(row, {})[:-2]

    def record(self, row: Row, results: Mapping[str, Any]) -> bytes:
        fields = {name.replace("\0", "_"): value for name, value in row.fields.items()}
        return _encode(json.dumps(fields | dict(results), ensure_ascii=False) + "\n")

    def is_whole(self, record: bytes) -> bool:
        return record.endswith(b"\n")


class CsvFormat:
    def __init__(
        self, fields: list[str], results: list[str], separator: str, from_cells: bool
    ) -> None:
        """Fields that were already `from_cells` of a table are written back as they came."""
        self._fields, self._results, self._separator = fields, results, separator
        self._copy = str if from_cells else _cell
        names = [self._copy(name.partition("\0")[0]) for name in fields]
        # Excel reads a file without this mark in the system's old encoding.
        self.header = _encode("\ufeff") + self._line([*names, *map(_cell, results)])

    def _line(self, cells: list[str]) -> bytes:
        line = io.StringIO()
        csv.writer(line, delimiter=self._separator).writerow(cells)
        return _encode(line.getvalue())

    def _given(self, row: Row) -> list[str]:
        return [self._copy(row.fields.get(name, "")) for name in self._fields]

    def start(self, row: Row) -> bytes:
        return self._line([*self._given(row), "x"])[:-3]

    def record(self, row: Row, results: Mapping[str, Any]) -> bytes:
        return self._line(
            [*self._given(row), *(_cell(results.get(name)) for name in self._results)]
        )

    def is_whole(self, record: bytes) -> bool:
        return record.endswith(b"\r\n") and record.count(b'"') % 2 == 0


class Output:
    def __init__(
        self, path: Path, form: JsonFormat | CsvFormat, settings: dict[str, Any], overwrite: bool
    ) -> None:
        self._path, self._form = path, form
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file: BinaryIO = path.open("a+b")
        self._synced = time.monotonic()
        try:
            _lock(self._file, path)
            self._claim({"version": _VERSION, **settings}, overwrite)
        except BaseException:
            self._file.close()
            raise

    def _refusal(self, why: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"{self._path}: {why}; name another file, or add --overwrite")

    def _claim(self, settings: dict[str, Any], overwrite: bool) -> None:
        record = self._path.with_name(f"{self._path.name}.settings.json")
        if overwrite or (self._path.stat().st_size <= len(self._form.header) and self._is_bare()):
            self._file.truncate(0)
            with record.open("w", encoding="utf-8") as file:
                json.dump(settings, file, indent=1)
                file.flush()
                os.fsync(file.fileno())
            self._write(self._form.header)
            return
        try:
            before = dict(json.loads(record.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            raise self._refusal(f"exists, and without {record.name} it cannot be resumed") from None
        now = json.loads(json.dumps(settings))
        if changed := [name for name in now | before if now.get(name) != before.get(name)]:
            name = changed[0].replace("response_format", "schema")
            raise self._refusal(f"was started with another {name}")

    def _is_bare(self) -> bool:
        self._file.seek(0)
        return self._form.header.startswith(self._file.read())

    def _records(self) -> Iterator[bytes]:
        record = b""
        for line in self._file:
            record += line
            if self._form.is_whole(record):
                yield record
                record = b""

    def resume(self, rows: Iterator[Row]) -> int:
        """Takes the rows that are done from `rows`, and drops half a record from the file."""
        self._file.seek(0)
        end, count = len(self._form.header), 0
        if self._file.read(end) != self._form.header:
            raise self._refusal("has other columns than this input gives")
        for count, record in enumerate(self._records(), 1):
            row = next(rows, None)
            if row is None or not record.startswith(self._form.start(row)):
                raise self._refusal(f"its row {count} is not the input's, so one has been changed")
            end += len(record)
        self._file.truncate(end)
        return count

    def add(self, row: Row, results: Mapping[str, Any]) -> None:
        self._write(self._form.record(row, results))

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._file.flush()
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


def _lock(file: BinaryIO, path: Path) -> None:
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FileError(f"{path}: another run is writing it") from None
