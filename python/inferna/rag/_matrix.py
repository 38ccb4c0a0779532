"""A store's vectors in memory, kept in step with its file."""

import sqlite3

import numpy as np
from numpy.typing import NDArray

from ._documents import Vectors

Ids = NDArray[np.int64]
_ROWS_AT_ONCE = 4096


def ids_of(rows: sqlite3.Cursor) -> Ids:
    return np.fromiter((row[0] for row in rows), np.int64)


class Matrix:
    def __init__(self, dimension: int) -> None:
        self.ids: Ids = np.empty(0, np.int64)
        """In order."""
        # It has spare rows, so that adding a chunk does not copy them all.
        self._rows: Vectors = np.empty((0, dimension), np.float32)
        self._version: object = None

    def follow(self, db: sqlite3.Connection) -> None:
        """`db` is inside a transaction that has read, and is never the connection that writes."""
        version = db, db.execute("PRAGMA data_version").fetchone()[0]
        if version == self._version:
            return
        # If this is interrupted, the next call starts from nothing.
        known = self.ids
        self.ids = self.ids[:0]
        self._version = None
        last = int(known[-1]) if len(known) else 0
        total = db.execute("SELECT count(*) FROM chunks").fetchone()[0]
        new = ids_of(db.execute("SELECT id FROM chunks WHERE id > ? ORDER BY id", [last]))
        if total - len(new) < len(known):
            kept = np.flatnonzero(np.isin(known, ids_of(db.execute("SELECT id FROM chunks"))))
            self._rows = self._rows[kept]
            known = known[kept]
        if total > len(self._rows):
            larger = np.empty((total + total // 4, self._rows.shape[1]), np.float32)
            larger[: len(known)] = self._rows[: len(known)]
            self._rows = larger
        blobs = db.execute("SELECT embedding FROM vectors WHERE id > ? ORDER BY id", [last])
        for start in range(len(known), total, _ROWS_AT_ONCE):
            rows = [row[0] for row in blobs.fetchmany(_ROWS_AT_ONCE)]
            self._rows[start : start + len(rows)] = np.frombuffer(b"".join(rows), "<f4").reshape(
                len(rows), -1
            )
        self.ids = np.concatenate([known, new])
        self._version = version

    def cosines(self, vector: Vectors) -> Vectors:
        # Not BLAS: its threads spin afterwards, and slow the next model by more than they save.
        return np.asarray(np.einsum("ij,j->i", self._rows[: len(self.ids)], vector))

    def places(self, ids: Ids) -> NDArray[np.intp]:
        return np.searchsorted(self.ids, ids)
