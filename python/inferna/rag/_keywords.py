"""Keyword search on FTS5. A query is only ever words, never FTS5's syntax."""

import math
import re
import sqlite3

import numpy as np

from ._documents import Vectors
from ._matrix import Matrix
from ._terms import UNSPACED, folded, spaced

_WORD = re.compile(rf'([{UNSPACED}]+)|[^\s"\0,;:()?!{UNSPACED}]+')
_MAX_TERMS = 64
# The words of questions are rare in documents, and would pass for telling ones.
FILLER = re.compile(
    r"(a|about|an|and|are|as|at|be|by|can|could|did|do|does|for|from|has|have|how|i|if|in|is|it|its"
    r"|many|me|much|my|of|on|or|our|should|tell|that|the|there|this|to|was|we|were|what|when|where"
    r"|which|who|why|will|with|would|you|your)(['\u2019]s|\.)?"
)
# BM25 takes microseconds for each chunk that has a word, ten times as long as only listing them.
_COMMON = 1000
# What a chunk gets for a word without BM25, where the best chunk would get 1.
_TYPICAL = 0.7
# A word that no chunk has counts for this much of a rare one. Without it, the only word that a
# question shares with documents in another language would pass for a full match.
_ABSENT = 0.6


def _phrases(query: str) -> list[str]:
    """Each word, such as AB-12, or each two characters where there are no spaces."""
    terms = []
    for match in _WORD.finditer(folded(query[: 100 * _MAX_TERMS]).lower()):
        run = match[1] or ""
        terms += [run[at : at + 2] for at in range(len(run) - 1)] or [match[0]]
    terms = [term for term in dict.fromkeys(terms) if re.search(r"\w", term)]
    telling = [term for term in terms if not FILLER.fullmatch(term)] or terms
    return [f'"{spaced(term)}"' for term in telling[:_MAX_TERMS]]


def scores(db: sqlite3.Connection, query: str, matrix: Matrix, thorough: bool) -> Vectors:
    """For each chunk, from 0 to 1: the share of the query's words that it has, by their rarity.

    Unless `thorough`, a common word counts the same in each chunk that has it.
    """
    total = len(matrix.ids)
    found = np.zeros(total, np.float32)
    possible = 0.0

    def rarity(count: int) -> float:
        return math.log(1 + (max(total - count, 0) + 0.5) / (count + 0.5))

    for phrase in _phrases(query):
        matches = "FROM keywords WHERE keywords MATCH ?"
        [listed] = db.execute(f"SELECT group_concat(rowid) {matches}", [phrase]).fetchone()
        if listed is None:
            possible += _ABSENT * rarity(1)
            continue
        ids = np.fromstring(listed, np.int64, sep=",")
        weight = rarity(len(ids))
        if thorough or len(ids) <= _COMMON:
            rows = np.array(
                db.execute(f"SELECT rowid, bm25(keywords) {matches}", [phrase]).fetchall()
            )
            # FTS5's own weight for a word is zero in a small store, so only its ranking is kept.
            found[matrix.places(rows[:, 0].astype(np.int64))] += (
                weight * rows[:, 1] / rows[:, 1].min()
            )
        else:
            found[matrix.places(ids)] += weight * _TYPICAL
        possible += weight
    return found / np.float32(max(possible, rarity(1)))
