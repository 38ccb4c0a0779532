"""The output file, which is also the record of how far a run has come.

Beside it, a small file holds the settings that made it.
"""

import json
import os
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from .._closing import Closing
from .._files import replacing
from .._rows import Row
from ..errors import FileError, InvalidArgumentError
from .formats import Format, rounded

_VERSION = 3
_SYNC_SECONDS = 5


def _record(path: Path) -> Path:
    return path.with_name(f"{path.name}.settings.json")


class Output(Closing):
    def __init__(
        self,
        path: Path,
        form: Format,
        settings: dict[str, Any],
        overwrite: bool,
        later_results: Collection[str],
    ) -> None:
        """A file that was begun in version 1 goes on without columns for `later_results`."""
        self._path, self._form = path, form
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file: BinaryIO = path.open("a+b")
        self._synced = time.monotonic()
        self._again: dict[int, bytes] = {}
        self.failed: dict[int, Row] = {}
        """The rows that failed in earlier runs, by their place."""
        try:
            _lock(self._file, path)
            self._version = self._claim(settings, overwrite)
        except BaseException:
            self._file.close()
            raise
        if self._version == 1:
            self._form = form.without(later_results)

    @staticmethod
    def classifies(path: Path, overwrite: bool) -> bool:
        """One that was begun before version 3 goes on sampling from its `choices`."""
        with suppress(OSError, ValueError, TypeError, KeyError):
            if not overwrite and path.stat().st_size:
                return bool(json.loads(_record(path).read_bytes())["version"] >= 3)
        return True

    def _refusal(self, why: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"{self._path}: {why}; name another file, or add --overwrite")

    def _claim(self, settings: dict[str, Any], overwrite: bool) -> int:
        """Returns the version that the file is in."""
        record = _record(self._path)
        if overwrite or (self._path.stat().st_size <= len(self._form.header) and self._is_bare()):
            with replacing(record) as draft:
                text = json.dumps({"version": _VERSION, **settings}, indent=1)
                draft.write_text(text, encoding="utf-8")
                # First, or a kill could leave the old rows under the new settings.
                self._file.truncate(0)
            self._write(self._form.header)
            return _VERSION
        try:
            before = dict(json.loads(record.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            raise self._refusal(f"exists, and without {record.name} it cannot be resumed") from None
        if (version := before.pop("version", None)) not in range(1, _VERSION + 1):
            raise self._refusal("was started with another version of inferna")
        now = json.loads(json.dumps(settings))
        if changed := [name for name in now | before if now.get(name) != before.get(name)]:
            name = changed[0].replace("response_format", "schema")
            raise self._refusal(f"was started with another {name}")
        return int(version)

    def _is_bare(self) -> bool:
        self._file.seek(0)
        return self._form.header.startswith(self._file.read())

    def _is_of(self, row: Row, record: bytes) -> bool:
        return record.startswith(self._form.start(row)) or (
            self._version == 1 and record.startswith(self._form.start(rounded(row)))
        )

    def resume(self, rows: Iterator[Row]) -> int:
        """Takes the rows that are done from `rows`, and drops half a record from the file."""
        self._file.seek(0)
        end = len(self._form.header)
        count = 0
        if self._file.read(end) != self._form.header:
            raise self._refusal("has other columns than this input gives")
        for count, record in enumerate(self._form.records(self._file), 1):
            row = next(rows, None)
            if row is None or not self._is_of(row, record):
                raise self._refusal(f"its row {count} is not the input's, so one has been changed")
            end += len(record)
            if self._form.has_failed(record):
                self.failed[count - 1] = row
        self._file.truncate(end)
        return count

    def add(self, row: Row, results: Mapping[str, Any]) -> None:
        self._write(self._form.record(row, results))

    def replace(self, place: int, row: Row, results: Mapping[str, Any]) -> None:
        """Takes effect when the run ends, which is when the file is written anew."""
        self._again[place] = self._form.record(row, results)

    def _rewrite(self) -> None:
        with replacing(self._path) as draft, draft.open("wb") as file:
            self._file.seek(0)
            file.write(self._file.read(len(self._form.header)))
            for place, record in enumerate(self._form.records(self._file)):
                file.write(self._again.get(place, record))
            if sys.platform == "win32":
                # It replaces no file that is open.
                self._file.close()

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._file.flush()
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def close(self) -> None:
        with self._file:
            os.fsync(self._file.fileno())
            if self._again:
                self._rewrite()


def _lock(file: BinaryIO, path: Path) -> None:
    if sys.platform == "win32":
        import msvcrt

        try:
            # A lock there keeps readers out too, so it is on a byte far past the end.
            file.seek(1 << 40)
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        except PermissionError:
            raise FileError(f"{path}: another run is writing it") from None
    else:
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FileError(f"{path}: another run is writing it") from None
        if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
            raise FileError(f"{path}: another run has just replaced it")
