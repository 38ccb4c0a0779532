"""The SQLite file: its tables, and the connections to it."""

import os
import shutil
import sqlite3
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import ClosedError, FileError, InvalidArgumentError
from ._store import FORMAT_VERSION

_APPLICATION = int.from_bytes(b"inRG")
_WAIT_SECONDS = 60
_TABLES = [
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE files (path TEXT PRIMARY KEY, digest TEXT, folder TEXT, stamp TEXT, fault TEXT)",
    # Ids are never used twice, so a cached vector stays right for as long as its id is there.
    """CREATE TABLE chunks (id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE,
        file TEXT, metadata TEXT NOT NULL, text TEXT NOT NULL)""",
    "CREATE INDEX chunks_by_file ON chunks (file)",
    "CREATE TABLE vectors (id INTEGER PRIMARY KEY, embedding BLOB NOT NULL)",
    """CREATE VIRTUAL TABLE keywords USING
        fts5(terms, content='', tokenize='porter unicode61 remove_diacritics 2')""",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
]


def _release(connections: list[sqlite3.Connection], folder: str | None, owner: int) -> None:
    if os.getpid() == owner:
        for connection in connections:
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
        try:
            with self._errors():
                self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        for _ in self._locks:
            self._connections.append(
                sqlite3.connect(
                    self.path, _WAIT_SECONDS, isolation_level=None, check_same_thread=False
                )
            )
        self._connections[1].execute("PRAGMA synchronous = NORMAL")
        with self.reading() as db:
            is_new = self._is_new(db)
        if is_new:
            self._connections[1].execute("PRAGMA journal_mode = WAL")
            with self.writing() as db:
                for statement in _TABLES if self._is_new(db) else []:
                    db.execute(statement)

    def _is_new(self, db: sqlite3.Connection) -> bool:
        if db.execute("SELECT 1 FROM sqlite_master").fetchone() is None:
            return True
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise FileError(f"{self.path} is another program's database")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise FileError(f"{self.path} has format {version}, which needs a newer inferna")
        return False

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise FileError(f"{self.path}: {error}") from error
        except UnicodeEncodeError:
            raise InvalidArgumentError("text: has a lone surrogate, which is not Unicode") from None

    @contextmanager
    def _transaction(self, writes: bool) -> Iterator[sqlite3.Connection]:
        with self._locks[writes], self._errors():
            if not self._release.alive:
                raise ClosedError("the store is closed")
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
            yield db

    def close(self) -> None:
        with self._locks[1], self._locks[0]:
            self._release()
