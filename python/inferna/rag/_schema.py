"""The tables of an index's file, and the migrations that bring an older one up to them."""

import sqlite3

from ._terms import indexed

APPLICATION = int.from_bytes(b"inRG")
_TABLES = [
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE files (path TEXT PRIMARY KEY, digest TEXT, folder TEXT, stamp TEXT, fault TEXT,
        loaders TEXT DEFAULT '', warnings TEXT DEFAULT '')""",
    # Ids are never used twice, so a cached vector stays right for as long as its id is there.
    """CREATE TABLE chunks (id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE,
        file TEXT, metadata TEXT NOT NULL, text TEXT NOT NULL)""",
    "CREATE INDEX chunks_by_file ON chunks (file)",
    "CREATE TABLE vectors (id INTEGER PRIMARY KEY, embedding BLOB NOT NULL)",
    """CREATE VIRTUAL TABLE keywords USING
        fts5(terms, content='', tokenize='porter unicode61 remove_diacritics 2')""",
]


def _from_1(db: sqlite3.Connection) -> None:
    for column in ("loaders", "warnings"):
        db.execute(f"ALTER TABLE files ADD COLUMN {column} TEXT DEFAULT ''")
    db.execute("INSERT INTO keywords (keywords) VALUES ('delete-all')")
    for key, text in db.execute("SELECT id, text FROM chunks"):
        db.execute("INSERT INTO keywords (rowid, terms) VALUES (?, ?)", [key, indexed(text)])


# They run inside a file's first write. One that is only searched stays as it is, since it may be
# read-only, so every query that only reads must also work on each older format.
_MIGRATIONS = [_from_1]
FORMAT_VERSION = len(_MIGRATIONS) + 1


def upgrade(db: sqlite3.Connection, version: int) -> None:
    """Version 0 is an empty file."""
    if version:
        for migrate in _MIGRATIONS[version - 1 :]:
            migrate(db)
    else:
        for statement in [*_TABLES, f"PRAGMA application_id = {APPLICATION}"]:
            db.execute(statement)
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
