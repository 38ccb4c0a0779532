"""Divides documents into chunks, and puts them into a store."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ..errors import InvalidArgumentError
from ._documents import Chunk, Document, Origin, whole
from ._files import BlankError, located
from ._filters import conditions
from ._formats.file import Tools
from ._labels import Labels
from ._loaders import folder_at, load, read_directory
from ._places import place
from ._store import PARTLY_ADDED, Record, Store

_DEFAULT_CHUNK = 200
# For the marks around a text, and for a prefix that joins its first word.
_FRAME = 4
# Raise it with any change to how a text is divided, and the next sync reads every file again.
_CHUNKER_VERSION = 2


class Indexer:
    def __init__(self, store: Store, size: int | None, overlap: int, tools: Tools) -> None:
        embedder = store.embedder
        most = embedder.max_tokens - len(embedder.tokenize(embedder._document_prefix)) - _FRAME
        self._size = min(_DEFAULT_CHUNK, most) if size is None else whole("chunk_size", size, 1)
        self._overlap = whole("chunk_overlap", overlap, 0)
        if self._size > most:
            raise InvalidArgumentError(f"chunk_size: must be at most {most} for {embedder.name}")
        if self._overlap >= self._size:
            raise InvalidArgumentError(f"chunk_overlap: must be less than chunk_size, {self._size}")
        self.store, self.tools = store, tools
        self.settings = f"{self._size}/{self._overlap}/{_CHUNKER_VERSION}"

    def chunks(
        self, documents: Iterable[Document], file: str, labels: Labels | None = None
    ) -> list[Chunk]:
        chunks = []
        for document in documents:
            fields = json.loads(Chunk.of(document.text, document.metadata).metadata)
            pieces = self.store.embedder._model.chunks(
                document.text, bool(document.markdown), self._size, self._overlap
            )
            for text, heading in pieces:
                metadata = ({"heading": heading} if heading else {}) | fields
                own = labels.of(text, fields) if labels else {}
                chunks.append(Chunk.of(text, metadata | own, file))
        return chunks

    def put(
        self,
        chunks: Sequence[Chunk],
        record: Record | None,
        earlier: Sequence[Chunk],
        replaces_all: bool,
    ) -> list[str]:
        """Stores them in place of `earlier`. What is as it was keeps its id and its vector."""
        ids = {(chunk.text, chunk.metadata): chunk.id for chunk in earlier}
        chunks = [each._replace(id=ids.get((each.text, each.metadata), each.id)) for each in chunks]
        texts = dict.fromkeys(chunk.text for chunk in chunks)
        known = self.store._vectors_of([chunk for chunk in earlier if chunk.text in texts])
        new = [text for text in texts if text not in known]
        known.update(zip(new, self.store._embed(new, "document"), strict=True))
        vectors = np.array([known[chunk.text] for chunk in chunks], np.float32)
        stale = None if replaces_all else [chunk.id for chunk in earlier]
        return self.store._write(chunks, vectors, record, stale)

    def add_sources(self, sources: Iterable[Document | str | os.PathLike[str]]) -> list[str]:
        """Takes documents, files and folders. A file that no longer has text loses its chunks."""
        documents: list[Document] = []
        emptied: list[Path] = []
        for source in sources:
            if isinstance(source, Document):
                documents.append(source)
            elif (path := located("path", source)).is_dir():
                documents += read_directory(folder_at(source), "**/*", self.tools, emptied.append)
            else:
                try:
                    documents += load(path, self.tools)
                except BlankError:
                    if self.store._record(str(path)) is None:
                        raise
                    emptied.append(path)
        ids = self.add(documents)
        for record in filter(None, (self.store._record(str(path)) for path in emptied)):
            self.put([], Record(record.path, "", record.folder, fault="has no text"), [], True)
        return ids

    def add(self, documents: list[Document]) -> list[str]:
        """What a loader read from a file replaces what the index had for that part of it."""
        groups: dict[tuple[str, str], list[Document]] = {}
        for document in documents:
            groups.setdefault(document._origin[:2] if document._origin else ("", ""), []).append(
                document
            )
        work = [(self.chunks(group, path), group) for (path, _), group in groups.items()]
        ids = []
        for chunks, group in work:
            if (origin := group[0]._origin) is None:
                ids += self.put(chunks, None, [], False)
            else:
                ids += self._replace(origin, group, chunks)
        return ids

    def _replace(self, origin: Origin, documents: list[Document], chunks: list[Chunk]) -> list[str]:
        before = self.store._record(origin.path) or Record(origin.path, "")
        whole = len({document._origin for document in documents}) == origin.parts
        replaces_all = whole or before.contents != origin.digest
        if replaces_all:
            earlier = self.store._chunks_of(origin.path, [])
        else:
            whole = before.is_whole
            earlier = self._earlier_versions(origin.path, chunks)
        # The caller may have changed their text, so a sync must not take the file for done.
        digest = f"{origin.digest} {self.settings} {'added' if whole else PARTLY_ADDED}"
        record = Record(origin.path, digest, before.folder, loaders=origin.loaders)
        return self.put(chunks, record, earlier, replaces_all)

    def _earlier_versions(self, path: str, chunks: list[Chunk]) -> list[Chunk]:
        """The stored chunks of the same places or, failing those, the same text."""
        fields = [json.loads(chunk.metadata) for chunk in chunks]
        for key in ("page", "row", "slide", "start"):
            if fields and all(isinstance(each.get(key), int | float) for each in fields):
                numbers = [each[key] for each in fields]
                tests = conditions({key: {"gte": min(numbers), "lte": max(numbers)}})
                places = {place(each, key) for each in fields}
                near = self.store._chunks_of(path, tests)
                return [each for each in near if place(json.loads(each.metadata), key) in places]
        texts = {chunk.text for chunk in chunks}
        return [chunk for chunk in self.store._chunks_of(path, []) if chunk.text in texts]
