"""What goes into a store, and what a search finds."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._frames import rows_of
from ..errors import InvalidArgumentError

Vectors = NDArray[np.float32]
Metadata = Mapping[str, Any]
_T = TypeVar("_T")
_MAX_METADATA_CHARS = 1 << 16
DIGEST_CHARS = 32


class Origin(NamedTuple):
    """The file that a loader read, and a hash of its contents then."""

    path: str
    digest: str
    part: int
    """Which of the file's documents this is."""
    parts: int
    loaders: str


@dataclass
class Document:
    """A text with its metadata: a file, or one page, row or record of it."""

    text: str
    metadata: dict[str, Any] = field(default_factory=dict)
    markdown: bool = False
    """Whether its chunks follow Markdown's headings."""
    _origin: Origin | None = field(default=None, repr=False, compare=False, kw_only=True)


class Omission(NamedTuple):
    """Something that a reader of the file would see, and that its documents lack."""

    message: str


Part = Document | Omission
"""What a loader yields."""


@dataclass(frozen=True, kw_only=True)
class Hit:
    """A chunk that a search found."""

    id: str
    text: str
    score: float
    """Higher is better: a cosine, a mix of that with keywords, or a reranker's logit."""
    metadata: dict[str, Any]
    """It always has `source`. A file's chunk may have `heading`, and a place such as `page`."""


class Chunk(NamedTuple):
    id: str
    """Of its text, its metadata and its file's name, but not that file's folder."""
    text: str
    metadata: str
    """As JSON."""

    @classmethod
    def of(cls, text: object, metadata: object, file: str = "") -> "Chunk":
        if not isinstance(text, str) or not isinstance(metadata, Mapping):
            raise InvalidArgumentError("texts: each must be a str, and each one's metadata a dict")
        try:
            fields = {"source": f"text-{digest(text.encode())[:8]}", **metadata}
            plain = as_json(fields)
            name = PurePath(file).name
            portable = as_json(fields | {"source": name}) if fields["source"] == file else plain
            key = digest(f"{name}\0{portable}\0{text}".encode())
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidArgumentError(
                f"texts: must be Unicode, with metadata that JSON can hold: {error}"
            ) from None
        if len(plain) > _MAX_METADATA_CHARS:
            raise InvalidArgumentError("metadata: is past the limit of 64 KiB")
        return cls(key, text, plain)


def as_json(metadata: Metadata) -> str:
    return json.dumps({**metadata}, ensure_ascii=False, allow_nan=False, sort_keys=True)


def id_of_copy(taken: str, file: str) -> str:
    """For a chunk whose id is taken by its copy in another folder."""
    return digest(f"{taken}\0{file}".encode())


def as_unicode(text: str) -> str:
    """A file's name, a PDF or JSON may give half of a surrogate pair, which cannot be stored."""
    return text.encode(errors="replace").decode()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGEST_CHARS]


def listed(name: str, items: Iterable[_T]) -> list[_T]:
    """One str would be taken for a list of its letters, and a table for its columns' names."""
    return list(rows_of(name, items))


def with_metadata(
    texts: Iterable[str], metadata: Metadata | Iterable[Metadata] | None
) -> list[tuple[str, Metadata]]:
    """`metadata` is one dict for all of the texts, or one for each."""
    texts = listed("texts", texts)
    if metadata is None or isinstance(metadata, Mapping):
        return [(text, metadata or {}) for text in texts]
    if len(each := listed("metadata", metadata)) != len(texts):
        raise InvalidArgumentError(f"metadata: has {len(each)} entries for {len(texts)} texts")
    return list(zip(texts, each, strict=True))


def whole(name: str, value: object, least: int) -> int:
    if (
        not isinstance(value, int | np.integer)
        or isinstance(value, bool)
        or not least <= value < 1 << 31
    ):
        raise InvalidArgumentError(f"{name}: must be a whole number from {least}, not {value!r}")
    return int(value)
