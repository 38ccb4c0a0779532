"""A store in a Qdrant collection."""

import json
import os
import re
import uuid
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, Unpack

import numpy as np

from .._arguments import ModelName
from .._extras import require
from ..errors import InvalidArgumentError
from ..options import CpuOptions
from ._documents import Chunk, Hit, Vectors, as_json, digest, id_of_copy
from ._embedder import Embedder
from ._filters import Condition
from ._store import Record, Store

_SETTINGS = str(uuid.UUID(int=0))
_AT_ONCE = 256
FORMAT_VERSION = 1


class QdrantVectorStore(Store):
    """Chunks and their vectors in a Qdrant collection, for more than fit in memory.

    Args:
        client: A `qdrant_client.QdrantClient`, which stays yours to close.
        embedder: An `Embedder`, or a model's name. It must be the one that made the collection.
        collection: It is made if it is not there.
        **load: For an embedder that is given by name.
    """

    def __init__(
        self,
        client: Any,
        embedder: Embedder | ModelName | None = None,
        collection: str = "inferna",
        **load: Unpack[CpuOptions],
    ) -> None:
        qdrant = require("qdrant_client", "qdrant", "QdrantVectorStore")
        if not isinstance(client, qdrant.QdrantClient):
            raise InvalidArgumentError("client: must be a qdrant_client.QdrantClient")
        super().__init__(embedder, load)
        self._client = client
        self._name = collection
        self._models = qdrant.models
        if not client.collection_exists(collection):
            shape = self._models.VectorParams(size=self.embedder.dimension, distance="Dot")
            client.create_collection(collection, vectors_config={"text": shape})
            self._note_embedder(self._fingerprint)
        settings = self._payload(_SETTINGS)
        if settings.get("kind") != "settings" or settings["version"] > FORMAT_VERSION:
            raise InvalidArgumentError(
                f"collection: {collection} was made by another program, or a newer inferna"
            )
        self._indexed = set(client.get_collection(collection).payload_schema)
        for key in ("kind", "file"):
            self._index(key, "keyword")
        if self._is_outdated(settings["embedder"]):
            self._report_outdated(collection)
            self._embed_again(settings["embedder"])
        elif fault := self._mismatch(settings["embedder"]):
            raise InvalidArgumentError(
                f"embedder: {collection} {fault}; use that one, or index into a new collection"
            )

    def _index(self, key: str, kind: str) -> None:
        """A server in strict mode, as Qdrant Cloud is, filters only on indexed fields."""
        if key in self._indexed:
            return
        # A client that may only read can still search a server that is not strict.
        with suppress(Exception), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Payload indexes have no effect")
            self._client.create_payload_index(self._name, key, field_schema=kind)
            self._indexed.add(key)

    def _note_embedder(self, fingerprint: str) -> None:
        self._note(_SETTINGS, kind="settings", version=FORMAT_VERSION, embedder=fingerprint)

    def _embed_again(self, stored: str) -> None:
        """Until it ends, the fingerprint fits no embedder, so a mixture is never searched."""
        client, models, size = self._client, self._models, self.embedder.dimension
        self._note_embedder(json.dumps(json.loads(stored) | {"probes": []}))
        shape = client.get_collection(self._name).config.params.vectors.get("text")
        if shape is None or shape.size != size:
            if shape is not None:
                client.delete_vector_name(self._name, "text")
            dense = models.DenseVectorConfig(size=size, distance="Dot")
            client.create_vector_name(self._name, "text", models.DenseVectorNameConfig(dense=dense))
        chunks = self._scroll(self._filter(), ["text"])
        while points := list(islice(chunks, _AT_ONCE)):
            vectors = self._embed([point.payload["text"] for point in points], "document", True)
            changes = [
                models.PointVectors(id=point.id, vector={"text": vector.tolist()})
                for point, vector in zip(points, vectors, strict=True)
            ]
            client.update_vectors(self._name, changes)
        self._note_embedder(self._fingerprint)

    def _note(self, key: str, **payload: object) -> None:
        """Writes a point with no vector, which no search finds."""
        self._client.upsert(
            self._name, [self._models.PointStruct(id=key, vector={}, payload=payload)]
        )

    def _payload(self, key: str) -> dict[str, Any]:
        return next((dict(point.payload) for point in self._client.retrieve(self._name, [key])), {})

    def _filter(
        self, tests: Sequence[Condition] = (), ids: list[str] | None = None, **exactly: str
    ) -> Any:
        models = self._models

        def equal(key: str, value: object) -> Any:
            if isinstance(value, str | bool):
                return models.FieldCondition(key=key, match=models.MatchValue(value=value))
            return models.FieldCondition(key=key, range=models.Range(gte=value, lte=value))

        must = [equal(key, value) for key, value in ({"kind": "chunk"} | exactly).items()]
        for name, values, bounds in tests:
            key = f'metadata."{name}"'
            if values or bounds:
                kinds: dict[type, str] = {str: "keyword", bool: "bool"}
                self._index(key, kinds.get(type(values[0]), "float") if values else "float")
            if bounds:
                must.append(models.FieldCondition(key=key, range=models.Range(**bounds)))
            else:
                must.append(
                    models.Filter(
                        should=[equal(key, value) for value in values] or [equal("kind", "")]
                    )
                )
        if ids is not None:
            known = [_point(key) for key in ids if re.fullmatch("[0-9a-f]{32}", key)]
            must.append(models.HasIdCondition(has_id=known or [_SETTINGS]))
        return models.Filter(must=must)

    def _scroll(self, condition: Any, fields: Sequence[str]) -> Iterator[Any]:
        offset = None
        while True:
            points, offset = self._client.scroll(
                self._name, condition, limit=_AT_ONCE, offset=offset, with_payload=list(fields)
            )
            yield from points
            if offset is None:
                return

    def _write(
        self,
        chunks: Sequence[Chunk],
        vectors: Vectors,
        record: Record | None,
        stale: Collection[str] | None,
    ) -> list[str]:
        """Qdrant has no transactions. So a file is first marked for the next sync to redo, and its
        old chunks, whose metadata that sync would need, go only once the new ones are there."""
        if record is not None and stale is None:
            stale = [chunk.id for chunk in self._chunks_of(record.path, [])]
        if record is not None and (stale or chunks):
            chunks = self._apart_from_copies(chunks, record.path)
            self._note_file(record._replace(digest="", stamp=""))
        fields = {"kind": "chunk", "file": record.path if record else ""}
        for start in range(0, len(chunks), _AT_ONCE):
            points = [
                self._models.PointStruct(
                    id=_point(chunk.id),
                    vector={"text": vector.tolist()},
                    payload=fields | {"text": chunk.text, "metadata": json.loads(chunk.metadata)},
                )
                for chunk, vector in zip(
                    chunks[start : start + _AT_ONCE], vectors[start:], strict=False
                )
            ]
            self._client.upsert(self._name, points)
        if gone := {*(stale or ())} - {chunk.id for chunk in chunks}:
            self._client.delete(self._name, list(map(_point, gone)))
        if record is not None:
            self._note_file(record)
        return [chunk.id for chunk in chunks]

    def _retrieve(self, chunks: Sequence[Chunk], field: str, vectors: bool) -> Iterator[Any]:
        for start in range(0, len(chunks), _AT_ONCE):
            points = [_point(chunk.id) for chunk in chunks[start : start + _AT_ONCE]]
            yield from self._client.retrieve(self._name, points, [field], vectors)

    def _apart_from_copies(self, chunks: Sequence[Chunk], file: str) -> Sequence[Chunk]:
        while True:
            points = self._retrieve(chunks, "file", vectors=False)
            if not (taken := {_id(each) for each in points if each.payload["file"] != file}):
                return chunks
            chunks = [
                chunk._replace(id=id_of_copy(chunk.id, file)) if chunk.id in taken else chunk
                for chunk in chunks
            ]

    def _vectors_of(self, chunks: Sequence[Chunk]) -> dict[str, Vectors]:
        points = self._retrieve(chunks, "text", vectors=True)
        return {each.payload["text"]: np.array(each.vector["text"], np.float32) for each in points}

    def _move(self, moves: Mapping[str, Record]) -> None:
        """Both records stand while a file's chunks pass from one to the other, and the new one is
        marked for a sync to redo. So an interruption leaves no chunk without a record."""
        for old, record in moves.items():
            self._client.delete(self._name, self._filter(file=record.path))
            self._note_file(record._replace(digest="", stamp=""))
            source = self._filter([Condition("source", [old], {})], file=old)
            self._client.set_payload(self._name, {"source": record.path}, source, key="metadata")
            self._client.set_payload(self._name, {"file": record.path}, self._filter(file=old))
            self._client.delete(self._name, [_file_point(old)])
            self._note_file(record)

    def _note_file(self, record: Record) -> None:
        self._note(_file_point(record.path), kind="file", **record._asdict())

    def _chunks_of(self, path: str, tests: list[Condition]) -> list[Chunk]:
        return [
            Chunk(
                _id(point),
                point.payload["text"],
                as_json(point.payload["metadata"]),
            )
            for point in self._scroll(self._filter(tests, file=path), ["text", "metadata"])
        ]

    def _record(self, path: str) -> Record | None:
        fields = self._payload(_file_point(path))
        return Record(*(fields.get(name, "") for name in Record._fields)) if fields else None

    def _records(self, prefix: str) -> dict[str, Record]:
        points = self._scroll(self._filter(kind="file"), Record._fields)
        payloads = (point.payload for point in points)
        return {
            fields["path"]: Record(**fields)
            for fields in payloads
            if fields["path"].startswith(prefix)
        }

    def _forget(self, path: str) -> None:
        self._note_file(Record(path, "", self._payload(_file_point(path)).get("folder", "")))
        self._client.delete(self._name, self._filter(file=path))
        self._client.delete(self._name, [_file_point(path)])

    def _nearest(self, vector: Vectors, k: int, tests: list[Condition]) -> list[Hit]:
        found = self._client.query_points(
            self._name, vector.tolist(), using="text", query_filter=self._filter(tests), limit=k
        )
        return [
            Hit(
                id=_id(point),
                text=point.payload["text"],
                score=point.score,
                metadata=point.payload["metadata"],
            )
            for point in found.points
        ]

    def _delete(self, ids: list[str] | None, tests: list[Condition]) -> int:
        condition = self._filter(tests, ids)
        files = [point.payload["file"] for point in self._scroll(condition, ["file"])]
        for path in set(files) - {""}:
            self._client.set_payload(self._name, {"digest": "", "stamp": ""}, [_file_point(path)])
        self._client.delete(self._name, condition)
        return len(files)

    def __len__(self) -> int:
        return int(self._client.count(self._name, self._filter()).count)

    def __repr__(self) -> str:
        return f"QdrantVectorStore(collection={self._name!r})"


def _point(key: str) -> str:
    return str(uuid.UUID(key))


def _id(point: Any) -> str:
    return uuid.UUID(str(point.id)).hex


def _file_point(path: str) -> str:
    return _point(digest(os.fsencode(path)))
