"""Stores in one SQLite file."""

import json
import os
import sqlite3
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Unpack

import numpy as np

from .._arguments import ModelName
from ..errors import InvalidArgumentError
from ..options import CpuOptions
from ._database import Database, note_removal
from ._documents import Chunk, Hit, Vectors, as_json, id_of_copy
from ._embedder import Embedder
from ._filters import Condition, as_sql
from ._matrix import Matrix, ids_of
from ._store import Record, Store
from ._terms import indexed

_BY_KEYS = "key IN (SELECT atom FROM json_each(?))"
_NOTE_FILE = f"REPLACE INTO files VALUES ({', '.join('?' * len(Record._fields))})"


class VectorStore(Store):
    """Chunks and their vectors in one SQLite file, which threads and processes can share.

    Args:
        db_path: Without one, a temporary file is used, and removed on closing.
        embedder: An `Embedder`, or a model's name. It must be the one that made the file.
        reembed: If another embedder made the file, embeds every chunk again, in one transaction.
        **load: For an embedder that is given by name.
    """

    def __init__(
        self,
        db_path: str | os.PathLike[str] | None = None,
        embedder: Embedder | ModelName | None = None,
        *,
        reembed: bool = False,
        **load: Unpack[CpuOptions],
    ) -> None:
        self._db = Database(db_path)
        self._checked = ""
        self._owns_embedder = False
        try:
            super().__init__(embedder, load)
            self._matrix = Matrix(self.embedder.dimension)
            with self._db.reading() as db:
                stored = self._stored(db)
                needs_vectors = self._needs_vectors(stored, reembed)
            if needs_vectors:
                if stored is not None and not reembed:
                    self._report_outdated(self._db.path)
                self._adopt(reembed)
            with self._db.reading() as db:
                self._check(db)
        except BaseException:
            self.close()
            raise

    @staticmethod
    def _stored(db: sqlite3.Connection) -> str | None:
        row = db.execute("SELECT value FROM settings WHERE name = 'embedder'").fetchone()
        return None if row is None else str(row[0])

    def _needs_vectors(self, stored: str | None, reembed: bool) -> bool:
        return stored is None or bool(
            self._mismatch(stored) if reembed else self._is_outdated(stored)
        )

    def _adopt(self, reembed: bool) -> None:
        with self._db.writing() as db:
            if not self._needs_vectors(self._stored(db), reembed):
                return
            chunks = db.execute("SELECT id, text FROM chunks")
            while rows := chunks.fetchmany(256):
                vectors = self._embed([text for _, text in rows], "document", True)
                blobs = [
                    (key, _blob(vector)) for (key, _), vector in zip(rows, vectors, strict=True)
                ]
                db.executemany("REPLACE INTO vectors VALUES (?, ?)", blobs)
            db.execute("REPLACE INTO settings VALUES ('embedder', ?)", [self._fingerprint])

    def _check(self, db: sqlite3.Connection) -> None:
        """Another process may embed the file again at any time."""
        if (stored := self._stored(db)) and stored != self._checked:
            if fault := self._mismatch(stored):
                raise InvalidArgumentError(
                    f"embedder: {self._db.path} {fault}; use that one, "
                    "or embed its chunks again with reembed=True or --reembed"
                )
            self._checked = stored

    def _write(
        self,
        chunks: Sequence[Chunk],
        vectors: Vectors,
        record: Record | None,
        stale: Collection[str] | None,
    ) -> list[str]:
        with self._db.writing() as db:
            self._check(db)
            if record is not None:
                if stale is None:
                    _remove(db, "file = ?", [record.path])
                elif stale:
                    _remove(db, _BY_KEYS, [json.dumps(list(stale))])
                db.execute(_NOTE_FILE, record)
            pairs = zip(chunks, vectors, strict=True)
            return [_insert(db, *pair, record.path if record else None) for pair in pairs]

    def _vectors_of(self, chunks: Sequence[Chunk]) -> dict[str, Vectors]:
        with self._db.reading() as db:
            self._check(db)
            query = f"SELECT text, embedding FROM chunks JOIN vectors USING (id) WHERE {_BY_KEYS}"
            rows = db.execute(query, [json.dumps([chunk.id for chunk in chunks])])
            return {text: np.frombuffer(blob, "<f4") for text, blob in rows}

    def _move(self, moves: Mapping[str, Record]) -> None:
        with self._db.writing() as db:
            for old, record in moves.items():
                _remove(db, "file = ?", [record.path])
                db.execute(
                    """UPDATE chunks SET file = :new, metadata = CASE
                        WHEN json_extract(metadata, '$.source') = :old
                        THEN json_set(metadata, '$.source', :new) ELSE metadata END
                    WHERE file = :old""",
                    {"old": old, "new": record.path},
                )
                db.execute("DELETE FROM files WHERE path = ?", [old])
                db.execute(_NOTE_FILE, record)

    def _chunks_of(self, path: str, tests: list[Condition]) -> list[Chunk]:
        test, parameters = as_sql(tests)
        with self._db.reading() as db:
            query = f"SELECT key, text, metadata FROM chunks WHERE file = ? AND ({test})"
            rows = db.execute(query, [path, *parameters])
            return [Chunk(key, text, as_json(json.loads(fields))) for key, text, fields in rows]

    def _record(self, path: str) -> Record | None:
        with self._db.reading() as db:
            row = db.execute("SELECT * FROM files WHERE path = ?", [path]).fetchone()
            return None if row is None else Record(*map(str, row))

    def _purge(self) -> None:
        self._db.purge()

    def _records(self, prefix: str) -> dict[str, Record]:
        with self._db.reading() as db:
            rows = db.execute(
                "SELECT * FROM files WHERE substr(path, 1, ?) = ?", [len(prefix), prefix]
            )
            return {str(row[0]): Record(*map(str, row)) for row in rows}

    def _forget(self, path: str) -> None:
        with self._db.writing() as db:
            _remove(db, "file = ?", [path])
            db.execute("DELETE FROM files WHERE path = ?", [path])

    def _delete(self, ids: list[str] | None, tests: list[Condition]) -> int:
        test, parameters = as_sql(tests)
        if ids is not None:
            test = _BY_KEYS
            parameters = [json.dumps(ids)]
        with self._db.writing() as db:
            db.execute(
                f"UPDATE files SET digest = '', stamp = '' "
                f"WHERE path IN (SELECT file FROM chunks WHERE {test})",
                parameters,
            )
            return _remove(db, test, parameters)

    def _nearest(self, vector: Vectors, k: int, tests: list[Condition]) -> list[Hit]:
        return self._best(lambda _, matrix: matrix.cosines(vector), k, tests)

    def _best(
        self, score: Callable[[sqlite3.Connection, Matrix], Vectors], k: int, tests: list[Condition]
    ) -> list[Hit]:
        with self._db.reading() as db:
            self._check(db)
            matrix = self._matrix
            matrix.follow(db)
            scores = score(db, matrix)
            if tests:
                test, parameters = as_sql(tests)
                allowed = ids_of(db.execute(f"SELECT id FROM chunks WHERE {test}", parameters))
                scores[~np.isin(matrix.ids, allowed)] = -np.inf
            top = np.argpartition(scores, -k)[-k:] if k < len(scores) else np.arange(len(scores))
            hits = []
            for place in top[np.isfinite(scores[top])]:
                key, text, metadata = db.execute(
                    "SELECT key, text, metadata FROM chunks WHERE id = ?", [int(matrix.ids[place])]
                ).fetchone()
                hits.append(
                    Hit(
                        id=key,
                        text=text,
                        score=float(scores[place]),
                        metadata={**json.loads(metadata)},
                    )
                )
        return sorted(hits, key=lambda hit: (-hit.score, hit.id))

    def __len__(self) -> int:
        with self._db.reading() as db:
            return int(db.execute("SELECT count(*) FROM chunks").fetchone()[0])

    def close(self) -> None:
        """Closes the file, and any embedder that the store loaded itself."""
        self._db.close()
        self._matrix = Matrix(0)
        super().close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self._db.path)!r})"


def _blob(vector: Vectors) -> bytes:
    return vector.astype("<f4").tobytes()


def _insert(db: sqlite3.Connection, chunk: Chunk, vector: Vectors, file: str | None) -> str:
    key = chunk.id
    while owner := db.execute("SELECT file FROM chunks WHERE key = ?", [key]).fetchone():
        if file is None or owner[0] == file:
            return key
        key = id_of_copy(key, file)
    row = [key, file, chunk.metadata, chunk.text]
    number = db.execute("INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
    db.execute("INSERT INTO vectors VALUES (?, ?)", [number, _blob(vector)])
    db.execute("INSERT INTO keywords (rowid, terms) VALUES (?, ?)", [number, indexed(chunk.text)])
    return key


def _remove(db: sqlite3.Connection, test: str, parameters: Sequence[object]) -> int:
    for key, text in db.execute(f"SELECT id, text FROM chunks WHERE {test}", parameters):
        db.execute(
            "INSERT INTO keywords (keywords, rowid, terms) VALUES ('delete', ?, ?)",
            [key, indexed(text)],
        )
        db.execute("DELETE FROM vectors WHERE id = ?", [key])
    if count := db.execute(f"DELETE FROM chunks WHERE {test}", parameters).rowcount:
        note_removal(db)
    return count
