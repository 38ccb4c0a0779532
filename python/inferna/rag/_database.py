"""The connections to an index's SQLite file."""

from __future__ import annotations

import os
import shutil
import sqlite3
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import ClosedError, FileError, InfernaError, InvalidArgumentError
from ._schema import APPLICATION, FORMAT_VERSION, upgrade

_WAIT_SECONDS = 60
# Set while the keyword index may still have the words of removed chunks.
_UNPURGED = "unpurged"
_open_files: weakref.WeakSet[Database] = weakref.WeakSet()


def open_index_files() -> set[tuple[int, int]]:
    """The device and inode of each file of every open index.

    Nothing else in this process may open one: closing it would drop SQLite's locks.
    """
    found = set()
    for database in list(_open_files):
        for ending in ("", "-wal", "-shm", "-journal"):
            with suppress(OSError):
                status = Path(f"{database.path.resolve()}{ending}").stat()
                found.add((status.st_dev, status.st_ino))
    return found


def note_removal(db: sqlite3.Connection) -> None:
    db.execute("REPLACE INTO settings VALUES (?, '')", [_UNPURGED])


def _purge(db: sqlite3.Connection) -> None:
    """Rewrites the keyword index without its deleted words, and empties the log of old pages."""
    if db.execute("SELECT 1 FROM settings WHERE name = ?", [_UNPURGED]).fetchall():
        with db:
            db.execute("BEGIN IMMEDIATE")
            db.execute("INSERT INTO keywords (keywords) VALUES ('optimize')")
            db.execute("DELETE FROM settings WHERE name = ?", [_UNPURGED])
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def _release(connections: list[sqlite3.Connection], folder: str | None, owner: int) -> None:
    if os.getpid() == owner:
        for connection in connections:
            # The note stays if this fails, for the next writer.
            with suppress(sqlite3.Error):
                if folder is None and connection.total_changes:
                    _purge(connection)
            connection.close()
        if folder is not None:
            shutil.rmtree(folder, ignore_errors=True)


class Database:
    """One connection reads and one writes, so a search never waits for a write."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        if not isinstance(path, str | os.PathLike | None) or path == "":
            raise InvalidArgumentError("db_path: must be the path of a file")
        folder = tempfile.mkdtemp(prefix="inferna-") if path in (None, ":memory:") else None
        self.path = Path(folder, "index.db") if folder else Path(path or "").expanduser().absolute()
        self._connections: list[sqlite3.Connection] = []
        self._locks = [threading.RLock(), threading.RLock()]
        self._release = weakref.finalize(self, _release, self._connections, folder, os.getpid())
        self._frozen_at: object = None
        _open_files.add(self)
        try:
            with self._errors():
                self._open()
        except BaseException:
            self.close()
            raise

    def _frozen(self) -> object:
        """The state of a file that we cannot write beside, if nobody else has it open."""
        real = self.path.resolve()
        if os.access(real.parent, os.W_OK) or Path(f"{real}-wal").exists() or not real.is_file():
            return None
        return (status := real.stat()).st_ino, status.st_size, status.st_mtime_ns

    def _connect(self, frozen: object) -> sqlite3.Connection:
        # Even a reader creates the log's files, unless it is told that the file will not change.
        uri = self.path.as_uri() + ("?immutable=1" if frozen else "")
        return sqlite3.connect(
            uri, _WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )

    def _open(self) -> None:
        self._frozen_at = self._frozen()
        for _ in self._locks:
            self._connections.append(self._connect(self._frozen_at))
        self._connections[1].execute("PRAGMA synchronous = NORMAL")
        self._connections[1].execute("PRAGMA secure_delete = ON")
        with self.reading() as db:
            is_new = not self._version(db)
        if is_new:
            self._start_log()
            with self.writing():
                pass

    def _start_log(self) -> None:
        """For this one change SQLite does not wait while another process makes it too."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while True:
            try:
                self._connections[1].execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _version(self, db: sqlite3.Connection) -> int:
        """It is 0 for an empty file."""
        if db.execute("SELECT 1 FROM sqlite_master").fetchone() is None:
            return 0
        if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION:
            raise FileError(f"{self.path} is another program's database")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise FileError(f"{self.path} has format {version}, which needs a newer inferna")
        return int(version)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise FileError(f"{self.path}: {error}") from error
        except UnicodeEncodeError:
            raise InvalidArgumentError("text: has a lone surrogate, which is not Unicode") from None
        except InfernaError:
            raise
        except OSError as error:
            raise FileError(f"{self.path}: {error.strerror}") from error
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            # SQLite checks its own structure, but not what the rows hold.
            raise FileError(f"{self.path} is damaged; delete it and index again") from error

    @contextmanager
    def _transaction(self, writes: bool) -> Iterator[sqlite3.Connection]:
        with self._locks[writes], self._errors():
            if not self._release.alive:
                raise ClosedError("the store is closed")
            if self._frozen_at and not writes and (now := self._frozen()) != self._frozen_at:
                # Its owner has written to it since.
                self._connections[0].close()
                self._connections[0] = self._connect(now)
                self._frozen_at = now
            db = self._connections[writes]
            try:
                db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield db
                db.commit()
            finally:
                db.rollback()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Sees the file as it was at one moment."""
        with self._transaction(False) as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Takes effect wholly or not at all."""
        with self._transaction(True) as db:
            if (version := self._version(db)) < FORMAT_VERSION:
                upgrade(db, version)
            yield db

    def purge(self) -> None:
        """Makes removed text leave the file's bytes, as closing does."""
        with self._locks[1], self._errors():
            if self._connections[1].total_changes:
                _purge(self._connections[1])

    def close(self) -> None:
        with self._locks[1], self._locks[0]:
            self._release()
            _open_files.discard(self)
