"""Keeps a store in step with a folder."""

import logging
import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from .. import _native
from ..errors import FileError, InvalidArgumentError, MissingExtraError
from . import _formats, _moves
from ._documents import Document, as_unicode
from ._files import NotRequestedError, UnreadableError, file_digest, located, stamp, without_indexes
from ._indexer import Indexer
from ._labels import Labels
from ._loaders import folder_at, opened, parse
from ._moves import inside, is_gone
from ._store import Record

OnProgress = Callable[[int, int, str], object]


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
    moved: dict[str, str] = field(default_factory=dict)
    """With the path that each had. They are also in one of the other lists."""
    warnings: dict[str, list[str]] = field(default_factory=dict)
    """What the index lacks of each file that it holds only in part."""

    def __str__(self) -> str:
        always = ("added", "updated", "removed", "unchanged", "skipped")
        counts = {what: len(files) for what, files in vars(self).items() if files or what in always}
        return ", ".join(
            f"{n} {'with ' * (what == 'warnings')}{what}" for what, n in counts.items()
        )


class Sync:
    def __init__(self, indexer: Indexer, folder: object) -> None:
        self._indexer, self._store = indexer, indexer.store
        self._folder = folder_at(folder)
        self._report = SyncReport()
        self._signatures = {
            loader: _formats.signature(loader, indexer.tools) for loader in _formats.LOADERS
        }

    def run(
        self, glob: str, on_progress: OnProgress | None, allow_empty: bool, moved_from: object
    ) -> SyncReport:
        folder, report = self._folder, self._report
        files, faults, ignored = _native.walk(folder, glob)
        files = without_indexes(files)
        report.skipped.update((str(file), why) for file, why in faults)
        report.ignored.extend(map(str, ignored))
        records = self._store._records(inside(folder))
        if files and self._follow_moves(files, records, moved_from):
            records = self._store._records(inside(folder))
        # What a folder that cannot be read has held may well still be there.
        unseen = tuple(inside(file) for file, _ in faults if not file.is_symlink())
        present = set(map(str, files))
        gone = [
            record
            for name, record in records.items()
            if name not in present and not name.startswith(unseen)
            if record.folder == str(folder) or is_gone(name)
        ]
        report.removed.extend(
            report.moved.get(each.path, each.path) for each in gone if not each.fault
        )
        if report.removed and not files and not allow_empty:
            raise FileError(
                f"{folder} has no file that matches {glob}, and the index has "
                f"{len(report.removed)} from it. If it is mounted and that is right, remove them "
                "with allow_empty=True or --allow-empty"
            )
        for record in gone:
            report.moved.pop(record.path, None)
            self._store._forget(record.path)
        for done, file in enumerate(files):
            if on_progress is not None:
                on_progress(done, len(files), str(file))
            self._sync_file(file, records.get(str(file)))
        self._store._purge()
        return report

    def _follow_moves(self, files: list[Path], own: dict[str, Record], stated: object) -> bool:
        """Gives their new paths to the files that have moved here."""
        here = inside(self._folder)
        if stated is not None:
            old = located("moved_from", stated)
            if inside(old).startswith(here) or here.startswith(inside(old)):
                raise InvalidArgumentError("moved_from: must lie apart from the folder")
            records = self._store._records(inside(old))
            if not records and not own:
                raise InvalidArgumentError(f"moved_from: the index has no file from {old}")
            paths = _moves.moved(records, old, self._folder)
        elif new_files := [file for file in files if str(file) not in own]:
            everything = self._store._records("")
            records = {path: record for path, record in everything.items() if is_gone(path)}
            paths = _moves.guess(
                records.values(),
                new_files,
                _contents,
                lambda path: path.startswith(here) and path not in own,
            )
            self._mention([record for path, record in records.items() if path not in paths])
        else:
            return False
        folder = str(self._folder)
        moves = {
            old: records[old]._replace(path=new, folder=records[old].folder and folder)
            for old, new in paths.items()
        }
        if moves:
            self._store._move(moves)
        self._report.moved.update((new, old) for old, new in paths.items())
        return bool(moves)

    def _mention(self, lost: list[Record]) -> None:
        for folder, count in Counter(record.folder for record in lost).items():
            if folder and not folder.startswith(inside(self._folder)) and is_gone(folder):
                logging.getLogger("inferna").warning(
                    "the index also has %d files of %s, which is not there. If that folder is now "
                    "%s, say so with moved_from or --moved-from",
                    *(count, folder, self._folder),
                )

    def _sync_file(self, file: Path, before: Record | None) -> None:
        report = self._report
        try:
            after, documents = self._examine(file, before)
        except (OSError, MemoryError, MissingExtraError, NotRequestedError) as error:
            kept = "; its earlier text is kept" if before and not before.fault else ""
            report.skipped[str(file)] = f"{str(error) or 'is too large for the free memory'}{kept}"
            return
        is_changed = False
        if documents is not None:
            is_changed = self._replace(before, after, documents)
        elif after is not before:
            self._indexer.put([], after, [], replaces_all=False)
        if after.warnings:
            report.warnings[after.path] = after.warnings.split("\n")
        if after.fault:
            report.skipped[after.path] = after.fault
        elif before is None or before.fault:
            report.added.append(after.path)
        else:
            (report.updated if is_changed else report.unchanged).append(after.path)

    def _replace(self, before: Record | None, after: Record, documents: list[Document]) -> bool:
        """Returns whether the file or its chunks have changed."""
        earlier = self._store._chunks_of(after.path, []) if before else []
        before = before or Record(after.path, "")
        is_same = before.contents == after.contents
        # Another version of a loader may number the rows otherwise.
        has_rows = any("row" in document.metadata for document in documents)
        same_places = is_same and (before.loaders == after.loaders or not has_rows)
        labels = Labels(earlier, documents, before.is_whole, same_places)
        chunks = self._indexer.chunks(documents, after.path, labels)
        self._indexer.put(chunks, after, earlier, replaces_all=True)
        return not is_same or {each[1:] for each in chunks} != {each[1:] for each in earlier}

    def _is_current(self, record: Record) -> bool:
        """Whether today's loaders would make the same of it."""
        used = set(record.loaders.split(","))
        named = self._signatures[_formats.by_name(record.path)]
        return named in used and used.issubset(self._signatures.values())

    def _examine(self, path: Path, before: Record | None) -> tuple[Record, list[Document] | None]:
        """The file's record as it should be, with its documents if it had to be read."""
        try:
            status = path.stat()
        except OSError as error:
            raise FileError(error.strerror) from error
        settings = self._indexer.settings
        record = Record(str(path), "unread", str(self._folder), f"{stamp(status)} {settings}")
        before = before if before and self._is_current(before) else None
        if before is not None and before.stamp == record.stamp:
            return before, None
        _outwait(status)
        loaders = {self._signatures[_formats.by_name(path.name)]}
        documents: list[Document] = []
        try:
            file, contents = opened(path, self._indexer.tools, since=status)
            record = record._replace(digest=f"{contents} {settings}")
            if before is not None and before.digest == record.digest:
                return before._replace(folder=record.folder, stamp=record.stamp), None
            loaders = file.loaders
            documents, warnings = parse(path, file, contents)
            record = record._replace(warnings="\n".join(warnings))
        except UnreadableError as error:
            record = record._replace(fault=as_unicode(str(error)))
        return record._replace(loaders=",".join(sorted(loaders))), documents


def _contents(file: Path) -> str:
    with suppress(FileError, UnreadableError):
        return file_digest(file)
    return ""


def _outwait(status: os.stat_result) -> None:
    """A file's clock moves in ticks, and a second edit within one would keep its stamp."""
    changed = max(status.st_mtime_ns, status.st_ctime_ns)
    tick = 2.0 if changed % 10**9 == 0 else 0.02
    if 0 <= (age := time.time() - changed / 1e9) < tick:
        time.sleep(tick - age)
