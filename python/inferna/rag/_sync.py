"""Puts documents into a store, and keeps the store in step with a folder."""

import json
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from .. import _native
from ..errors import FileError, InvalidArgumentError, MissingExtraError
from ._documents import Chunk, Document, Origin, digest, whole
from ._files import UnreadableError, read
from ._loaders import folder_at, parse
from ._pdf import PDFLoader
from ._store import Record, Store

OnProgress = Callable[[int, int, str], object]
_DEFAULT_CHUNK = 200
# For the marks around a text, and for a prefix that joins its first word.
_FRAME = 4
_SQLITE_FILES = ("", "-wal", "-shm", "-journal")


@dataclass(frozen=True)
class SyncReport:
    """What a sync did, by each file's absolute path."""

    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """With the reason for each."""

    def __str__(self) -> str:
        return ", ".join(f"{len(files)} {what}" for what, files in vars(self).items())


class Indexer:
    def __init__(
        self, store: Store, size: int | None, overlap: int, pdf_loader: PDFLoader | None
    ) -> None:
        embedder = store.embedder
        most = embedder.max_tokens - len(embedder.tokenize(embedder._document_prefix)) - _FRAME
        self._size = min(_DEFAULT_CHUNK, most) if size is None else whole("chunk_size", size, 1)
        self._overlap = whole("chunk_overlap", overlap, 0)
        if self._size > most:
            raise InvalidArgumentError(f"chunk_size: must be at most {most} for {embedder.name}")
        if self._overlap >= self._size:
            raise InvalidArgumentError(f"chunk_overlap: must be less than chunk_size, {self._size}")
        self._store, self.pdf_loader = store, pdf_loader
        self._settings = f"{self._size}/{self._overlap}/{pdf_loader.backend if pdf_loader else ''}"

    def _chunks(self, documents: Iterable[Document], file: str) -> list[Chunk]:
        chunks = []
        for document in documents:
            fields = json.loads(Chunk.of(document.text, document.metadata).metadata)
            pieces = self._store.embedder._model.chunks(
                document.text, bool(document.markdown), self._size, self._overlap
            )
            chunks += [
                Chunk.of(text, ({"heading": heading} if heading else {}) | fields, file)
                for text, heading in pieces
            ]
        return chunks

    def _put(self, chunks: list[Chunk], record: Record | None) -> None:
        self._store._write(
            chunks, self._store._embed([chunk.text for chunk in chunks], "document"), record
        )

    def add(self, documents: list[Document]) -> list[str]:
        """What a loader read from a file replaces what an older version of that file left."""
        groups: dict[Origin | None, list[Document]] = {}
        for document in documents:
            groups.setdefault(document._origin, []).append(document)
        work = [
            (self._chunks(group, origin.path if origin else ""), origin)
            for origin, group in groups.items()
        ]
        for chunks, origin in work:
            # These may be only some of its pages, so a sync must not take the file for done.
            self._put(
                chunks, origin and Record(origin.path, f"{origin.digest} {self._settings} added")
            )
        return [chunk.id for chunks, _ in work for chunk in chunks]

    def sync(
        self, path: object, glob: str, on_progress: OnProgress | None, own_file: Path | None
    ) -> SyncReport:
        folder, report = folder_at(path), SyncReport()
        ours = {f"{own_file.resolve()}{end}" for end in _SQLITE_FILES} if own_file else set()
        entries = [entry for entry in _native.walk(folder, glob) if str(entry[0]) not in ours]
        report.skipped.update({str(file): fault for file, fault in entries if fault})
        if fault := report.skipped.get(str(folder)):
            raise FileError(f"cannot read {folder}: {fault}")
        files = [file for file, fault in entries if not fault]
        records, present = self._store._records(_inside(folder)), set(map(str, files))
        # What a folder that cannot be read has held may well still be there.
        unseen = tuple(_inside(file) for file, fault in entries if fault and not file.is_symlink())
        for name, record in records.items():
            is_ours = record.folder == str(folder) or not os.path.lexists(name)
            if is_ours and name not in present and not name.startswith(unseen):
                self._store._forget(name)
                report.removed.extend([name] if not record.fault else [])
        for done, file in enumerate(files):
            if on_progress is not None:
                on_progress(done, len(files), str(file))
            before = records.get(str(file))
            try:
                after, chunks = self._examine(file, str(folder), before)
            except (FileError, MissingExtraError) as error:
                # It may be readable next time, but what it said before may no longer be true.
                if before is not None:
                    self._store._forget(before.path)
                report.skipped[str(file)] = str(error)
                continue
            if after is not before:
                self._put(chunks, after)
            if after.fault:
                report.skipped[after.path] = after.fault
            elif before is None or before.fault:
                report.added.append(after.path)
            else:
                (report.unchanged if after.digest == before.digest else report.updated).append(
                    after.path
                )
        return report

    def _examine(
        self, file: Path, folder: str, before: Record | None
    ) -> tuple[Record, list[Chunk]]:
        """The file's record as it should be, with its chunks if its contents have changed."""
        try:
            status = file.stat()
        except OSError as error:
            raise FileError(error.strerror) from error
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {self._settings}"
        if before is not None and before.stamp == stamp:
            return before, []
        _outwait(status)
        record, chunks = Record(str(file), "", folder, stamp), []
        try:
            data = read(file)
            record = record._replace(digest=f"{digest(data)} {self._settings}")
            if before is not None and before.digest == record.digest:
                record = record._replace(fault=before.fault)
            else:
                chunks = self._chunks(parse(file, data, self.pdf_loader), record.path)
        except UnreadableError as error:
            record = record._replace(digest=record.digest or "unread", fault=str(error))
        return record, chunks


def _inside(folder: Path) -> str:
    return str(folder).rstrip(os.sep) + os.sep


def _outwait(status: os.stat_result) -> None:
    """A file's clock moves in ticks, and a second edit within one would keep its stamp."""
    changed = max(status.st_mtime_ns, status.st_ctime_ns)
    tick = 2.0 if changed % 10**9 == 0 else 0.02
    if 0 <= (age := time.time() - changed / 1e9) < tick:
        time.sleep(tick - age)
