"""Puts documents into a store, and keeps the store in step with a folder."""

import json
import os
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from .. import _native
from ..errors import FileError, InvalidArgumentError, MissingExtraError
from ._documents import Chunk, Document, Origin, digest, whole
from ._files import BlankError, UnreadableError, located, read, stamp, without_indexes
from ._filters import conditions
from ._labels import PLACES, Labels
from ._loaders import folder_at, load_document, parse, read_directory
from ._pdf import PDFLoader
from ._store import Record, Store

OnProgress = Callable[[int, int, str], object]
_DEFAULT_CHUNK = 200
# For the marks around a text, and for a prefix that joins its first word.
_FRAME = 4
# Ends the digest of a file of which only some pages or rows were added.
_PARTLY_ADDED = "partly"
_NO_LABELS = Labels([], whole=False, unchanged=False)


@dataclass(frozen=True)
class SyncReport:
    """What a sync did, by each file's absolute path."""

    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """With the reason for each. A file that cannot be read for now keeps its chunks."""
    ignored: list[str] = field(default_factory=list)
    """The files, and whole folders, that git's rules left out."""

    def __str__(self) -> str:
        counts = {what: len(files) for what, files in vars(self).items()}
        return ", ".join(f"{n} {what}" for what, n in counts.items() if n or what != "ignored")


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

    def _chunks(
        self, documents: Iterable[Document], file: str, labels: Labels = _NO_LABELS
    ) -> list[Chunk]:
        chunks = []
        for document in documents:
            fields = json.loads(Chunk.of(document.text, document.metadata).metadata)
            pieces = self._store.embedder._model.chunks(
                document.text, bool(document.markdown), self._size, self._overlap
            )
            for text, heading in pieces:
                metadata = ({"heading": heading} if heading else {}) | fields
                chunks.append(Chunk.of(text, metadata | labels.of(text, fields), file))
        return chunks

    def _put(
        self, chunks: list[Chunk], record: Record | None, stale: Collection[str] | None
    ) -> None:
        vectors = self._store._embed([chunk.text for chunk in chunks], "document")
        self._store._write(chunks, vectors, record, stale)

    def add_sources(self, sources: Iterable[Document | str | os.PathLike[str]]) -> list[str]:
        """Takes documents, files and folders. A file that no longer has text loses its chunks."""
        documents: list[Document] = []
        emptied: list[Path] = []
        for source in sources:
            if isinstance(source, Document):
                documents.append(source)
            elif (path := located("path", source)).is_dir():
                documents += read_directory(
                    folder_at(source), "**/*", self.pdf_loader, emptied.append
                )
            else:
                try:
                    documents += load_document(path, pdf_loader=self.pdf_loader)
                except BlankError:
                    if self._store._record(str(path)) is None:
                        raise
                    emptied.append(path)
        ids = self.add(documents)
        for record in filter(None, (self._store._record(str(path)) for path in emptied)):
            self._put([], Record(record.path, "", record.folder, fault="has no text"), None)
        return ids

    def add(self, documents: list[Document]) -> list[str]:
        """What a loader read from a file replaces what the index had for that part of it."""
        groups: dict[tuple[str, str], list[Document]] = {}
        for document in documents:
            groups.setdefault(document._origin[:2] if document._origin else ("", ""), []).append(
                document
            )
        work = [(self._chunks(group, path), group) for (path, _), group in groups.items()]
        for chunks, group in work:
            if (origin := group[0]._origin) is None:
                self._put(chunks, None, ())
            else:
                self._replace(origin, group, chunks)
        return [chunk.id for chunks, _ in work for chunk in chunks]

    def _replace(self, origin: Origin, documents: list[Document], chunks: list[Chunk]) -> None:
        before = self._store._record(origin.path) or Record(origin.path, "")
        whole = len({document._origin for document in documents}) == origin.parts
        stale: list[str] | None = None
        if not whole and before.digest.startswith(origin.digest):
            whole = not before.digest.endswith(_PARTLY_ADDED)
            stale = self._earlier_versions(origin.path, chunks)
        # The caller may have changed their text, so a sync must not take the file for done.
        digest = f"{origin.digest} {self._settings} {'added' if whole else _PARTLY_ADDED}"
        self._put(chunks, Record(origin.path, digest, before.folder), stale)

    def _earlier_versions(self, path: str, chunks: list[Chunk]) -> list[str]:
        """The stored chunks of the same pages or rows or, failing those, the same text."""
        fields = [json.loads(chunk.metadata) for chunk in chunks]
        for key in PLACES:
            if all(isinstance(each.get(key), int) for each in fields):
                numbers = {each[key] for each in fields}
                tests = conditions({key: {"gte": min(numbers), "lte": max(numbers)}})
                near = self._store._chunks_of(path, tests)
                return [chunk.id for chunk in near if json.loads(chunk.metadata)[key] in numbers]
        texts = {chunk.text for chunk in chunks}
        return [chunk.id for chunk in self._store._chunks_of(path, []) if chunk.text in texts]

    def sync(
        self, path: object, glob: str, on_progress: OnProgress | None, allow_empty: bool
    ) -> SyncReport:
        folder = folder_at(path)
        files, faults, ignored = _native.walk(folder, glob)
        files = without_indexes(files)
        records = self._store._records(_inside(folder))
        report = SyncReport(
            skipped={str(file): why for file, why in faults}, ignored=list(map(str, ignored))
        )
        # What a folder that cannot be read has held may well still be there.
        unseen = tuple(_inside(file) for file, _ in faults if not file.is_symlink())
        present = set(map(str, files))
        gone = [
            record
            for name, record in records.items()
            if name not in present and not name.startswith(unseen)
            if record.folder == str(folder) or _is_gone(name)
        ]
        report.removed.extend(record.path for record in gone if not record.fault)
        if report.removed and not files and not allow_empty:
            raise FileError(
                f"{folder} has no file that matches {glob}, and the index has "
                f"{len(report.removed)} from it. If it is mounted and that is right, remove them "
                "with allow_empty=True or --allow-empty"
            )
        for record in gone:
            self._store._forget(record.path)
        for done, file in enumerate(files):
            if on_progress is not None:
                on_progress(done, len(files), str(file))
            self._sync_file(file, str(folder), records.get(str(file)), report)
        self._store._purge()
        return report

    def _sync_file(
        self, file: Path, folder: str, before: Record | None, report: SyncReport
    ) -> None:
        try:
            after, documents = self._examine(file, folder, before)
        except (OSError, MemoryError, MissingExtraError) as error:
            kept = "; its earlier text is kept" if before and not before.fault else ""
            report.skipped[str(file)] = f"{str(error) or 'is too large for the free memory'}{kept}"
            return
        if documents is not None:
            self._put(self._chunks(documents, after.path, self._labels(before, after)), after, None)
        elif after is not before:
            self._put([], after, ())
        if after.fault:
            report.skipped[after.path] = after.fault
        elif before is None or before.fault:
            report.added.append(after.path)
        else:
            (report.unchanged if documents is None else report.updated).append(after.path)

    def _labels(self, before: Record | None, after: Record) -> Labels:
        if before is None:
            return _NO_LABELS
        unchanged = before.digest.partition(" ")[0] == after.digest.partition(" ")[0]
        whole = not before.digest.endswith(_PARTLY_ADDED)
        return Labels(self._store._chunks_of(after.path, []), whole, unchanged)

    def _examine(
        self, file: Path, folder: str, before: Record | None
    ) -> tuple[Record, list[Document] | None]:
        """The file's record as it should be, with its documents if its contents have changed."""
        try:
            status = file.stat()
        except OSError as error:
            raise FileError(error.strerror) from error
        record = Record(str(file), "unread", folder, f"{stamp(status)} {self._settings}")
        if before is not None and before.stamp == record.stamp:
            return before, None
        _outwait(status)
        try:
            data = read(file, since=status)
            record = record._replace(digest=f"{digest(data)} {self._settings}")
            if before is not None and before.digest == record.digest:
                return record._replace(fault=before.fault), None
            return record, parse(file, data, self.pdf_loader)
        except UnreadableError as error:
            return record._replace(fault=str(error)), []


def _is_gone(name: str) -> bool:
    """Any other fault may pass."""
    try:
        os.lstat(name)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _inside(folder: Path) -> str:
    return str(folder).rstrip(os.sep) + os.sep


def _outwait(status: os.stat_result) -> None:
    """A file's clock moves in ticks, and a second edit within one would keep its stamp."""
    changed = max(status.st_mtime_ns, status.st_ctime_ns)
    tick = 2.0 if changed % 10**9 == 0 else 0.02
    if 0 <= (age := time.time() - changed / 1e9) < tick:
        time.sleep(tick - age)
