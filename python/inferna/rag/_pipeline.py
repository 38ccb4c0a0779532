"""Answers from documents."""

import asyncio
import os
import threading
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any, Literal, TypedDict, Unpack, overload

from .._arguments import ModelName, check_names, expect
from .._closing import Closing
from ..errors import ClosedError, InvalidArgumentError
from ..llm import LLM
from ..models import DEFAULT_MODEL
from ..options import CpuOptions, GenerationOptions
from ..whisper import Transcriber
from . import _citations
from ._answers import AsyncRAGStream, RAGResponse, RAGStream, Request
from ._documents import Document, Hit, Metadata, listed, whole, with_metadata
from ._embedder import DEFAULT_MODEL as DEFAULT_EMBEDDER
from ._embedder import Embedder
from ._formats.file import Tools
from ._hybrid import HybridStore, weights_for
from ._indexer import Indexer
from ._pdf import PDFLoader
from ._prompt import SYSTEM, Message, fit
from ._reranker import DEFAULT_RERANKER, Reranker
from ._store import Store
from ._sync import OnProgress, Sync, SyncReport

_CANDIDATES_PER_HIT = 4


class _Search(TypedDict, total=False):
    k: int
    """How many chunks to find. Default 5."""
    where: Metadata | None
    """Conditions on their metadata."""
    vector_weight: float | None
    """How much meaning counts. Default 0.7."""
    fts_weight: float | None
    """How much keywords count. Default 0.3."""


class _Query(_Search, GenerationOptions, total=False):
    history: Iterable[Message] | None
    """The questions and answers so far, as messages."""
    system: str | None
    """What the model is told to do, in place of the default."""
    cite: bool
    """Whether the answer cites its sources by number, as `[2]`."""


class RAG(Closing):
    """Indexes documents, and answers questions from them. Threads and tasks can share it.

    Args:
        embedding_model: An `Embedder`, or a model's name.
        generation_model: An `LLM`, or a model's name, which is loaded at the first question.
        db_path: The index's SQLite file. Without one, it lasts until this is closed.
        reranker: A `Reranker`, a model's name, or True for the default one.
        store: A store to use, in place of `embedding_model` and `db_path`.
        chunk_size: The most tokens in a chunk. Default 200.
        chunk_overlap: The tokens that neighbouring chunks may share.
        pdf_loader: How to read PDFs.
        transcriber: For recordings: a `Transcriber`, a model's name, or True for the default one.
        reembed: If another embedder made the file, embeds every chunk again.
        **load: For each model that it loads itself.
    """

    def __init__(
        self,
        embedding_model: Embedder | ModelName | None = None,
        generation_model: LLM | ModelName = DEFAULT_MODEL,
        db_path: str | os.PathLike[str] | None = None,
        *,
        reranker: Reranker | ModelName | bool | None = None,
        store: Store | None = None,
        chunk_size: int | None = None,
        chunk_overlap: int = 0,
        pdf_loader: PDFLoader | None = None,
        transcriber: Transcriber | ModelName | bool | None = None,
        reembed: bool = False,
        **load: Unpack[CpuOptions],
    ) -> None:
        check_names(load, CpuOptions)
        self._load = load
        if store is not None and (embedding_model is not None or db_path is not None or reembed):
            raise InvalidArgumentError("store: has its own embedder and file, so give it alone")
        if not isinstance(store, Store | None) or not isinstance(pdf_loader, PDFLoader | None):
            raise InvalidArgumentError(
                "store: must be one of inferna.rag's, and pdf_loader a PDFLoader"
            )
        with ExitStack() as owned:
            if store is None and not isinstance(embedding_model, Embedder):
                name = DEFAULT_EMBEDDER if embedding_model is None else embedding_model
                embedding_model = owned.enter_context(Embedder(name, **load))
            self.store: Store = (
                owned.enter_context(HybridStore(db_path, embedding_model, reembed=reembed))
                if store is None
                else store
            )
            listener = transcriber if isinstance(transcriber, Transcriber) else None
            if transcriber and not isinstance(transcriber, Transcriber):
                model = [] if transcriber is True else [transcriber]
                listener = owned.enter_context(Transcriber(*model, **load))
            tools = Tools(pdf_loader, listener)
            self._indexer = Indexer(self.store, chunk_size, chunk_overlap, tools)
            self.reranker = reranker if isinstance(reranker, Reranker) else None
            if reranker and not isinstance(reranker, Reranker):
                self.reranker = owned.enter_context(
                    Reranker(DEFAULT_RERANKER if reranker is True else reranker, **load)
                )
            self._owned = owned.pop_all()
        self._generator: LLM | ModelName | None = generation_model
        self._lock = threading.Lock()

    @property
    def llm(self) -> LLM:
        """The model that answers."""
        with self._lock:
            if self._generator is None:
                raise ClosedError("this RAG is closed")
            if not isinstance(self._generator, LLM):
                self._generator = self._owned.enter_context(LLM(self._generator, **self._load))
            return self._generator

    def add_texts(
        self, texts: Iterable[str], metadata: Metadata | Iterable[Metadata] | None = None
    ) -> list[str]:
        """Divides texts into chunks and stores them. Returns the chunks' ids."""
        pairs = with_metadata(texts, metadata)
        return self._indexer.add(
            [Document(text, dict(expect("metadata", fields, dict))) for text, fields in pairs]
        )

    def add_documents(
        self,
        documents: Iterable[Document | str | os.PathLike[str]] | Document | str | os.PathLike[str],
    ) -> list[str]:
        """Stores documents, files or folders. A file replaces its old chunks and their metadata."""
        if isinstance(documents, Document | str | os.PathLike):
            documents = [documents]
        return self._indexer.add_sources(listed("documents", documents))

    def sync(
        self,
        folder: str | os.PathLike[str],
        glob: str = "**/*",
        *,
        on_progress: OnProgress | None = None,
        allow_empty: bool = False,
        moved_from: str | os.PathLike[str] | None = None,
    ) -> SyncReport:
        """Adds, replaces and removes until the index holds what the folder does now.

        Each file is one transaction, so an interrupted sync loses nothing. `on_progress` is told
        the files done, their total and the next one's path. A folder that has lost all its files,
        as one that is not mounted has, is an error unless `allow_empty` is set. One that has moved
        is known by its files, or else by `moved_from`, its former path.
        """
        if on_progress is not None and not callable(on_progress):
            raise InvalidArgumentError("on_progress: must be a function")
        return Sync(self._indexer, folder).run(glob, on_progress, allow_empty, moved_from)

    def retrieve(
        self,
        query: str,
        k: int = 5,
        *,
        where: Metadata | None = None,
        vector_weight: float | None = None,
        fts_weight: float | None = None,
    ) -> list[Hit]:
        """The best chunks: by meaning and keywords, and then by any reranker.

        The weights are those of `HybridStore.search`, and any other store refuses them.
        """
        weights = weights_for(self.store, vector_weight, fts_weight)
        if self.reranker is None:
            return self.store.search(query, k, where=where, **weights)
        candidates = _CANDIDATES_PER_HIT * whole("k", k, 1)
        hits = self.store.search(query, candidates, where=where, **weights)
        ranked = self.reranker.rerank(query, [hit.text for hit in hits], k, truncate=True)
        return [replace(hits[entry.position], score=entry.score) for entry in ranked]

    @overload
    def query(
        self, question: str, *, stream: Literal[False] = False, **options: Unpack[_Query]
    ) -> RAGResponse: ...

    @overload
    def query(
        self, question: str, *, stream: Literal[True], **options: Unpack[_Query]
    ) -> RAGStream: ...

    def query(
        self, question: str, *, stream: bool = False, **options: Unpack[_Query]
    ) -> RAGResponse | RAGStream:
        """Answers from as many of the best chunks as fit. It also takes the options of `LLM`."""
        request = self._prepare(question, options)
        if stream:
            pieces = self.llm.chat(request.messages, stream=True, **request.options)
            return RAGStream(pieces, request)
        return request.answer(self.llm.chat(request.messages, **request.options))

    async def aretrieve(
        self,
        query: str,
        k: int = 5,
        *,
        where: Metadata | None = None,
        vector_weight: float | None = None,
        fts_weight: float | None = None,
    ) -> list[Hit]:
        """As `retrieve`, without blocking the event loop."""
        return await asyncio.to_thread(
            self.retrieve, query, k, where=where, vector_weight=vector_weight, fts_weight=fts_weight
        )

    async def aquery(self, question: str, **options: Unpack[_Query]) -> RAGResponse:
        """As `query`, without blocking the event loop. Cancelling the task stops the work."""
        return await (await self.astream(question, **options)).response()

    async def astream(self, question: str, **options: Unpack[_Query]) -> AsyncRAGStream:
        """Finds the sources, and starts an answer to be read with `async for`."""
        request = await asyncio.to_thread(self._prepare, question, options)
        return AsyncRAGStream(self.llm.astream(request.messages, **request.options), request)

    def _prepare(self, question: str, options: Mapping[str, Any]) -> Request:
        rest = dict(options)
        search = {name: rest.pop(name) for name in _Search.__optional_keys__ & rest.keys()}
        k, system = search.setdefault("k", 5), rest.pop("system", None)
        if cite := expect("cite", rest.pop("cite", False), bool):
            _citations.refuse_conflicts(rest, self.llm._options)
        history = [
            expect("history", turn, dict)
            for turn in listed("history", rest.pop("history", None) or [])
        ]
        if not expect("question", question, str).strip():
            raise InvalidArgumentError("question: is empty")
        hits = self.retrieve(question, **search)
        asked = [
            turn["content"]
            for turn in history
            if turn.get("role") == "user" and isinstance(turn.get("content"), str)
        ]
        if asked:
            # "And its price?" needs the questions before it, and a change of subject does not.
            joined = self.retrieve(" ".join([question, *reversed(asked[-2:])]), **search)
            both: dict[str, Hit] = {}
            for hit in filter(None, chain.from_iterable(zip_longest(joined, hits))):
                both.setdefault(hit.id, hit)
            hits = list(both.values())[:k]
        system = SYSTEM if system is None else system
        messages, sources = fit(self.llm, question, hits, history, system, rest, cite)
        if cite:
            rest["regex"] = _citations.rule(len(sources))
        return Request(question, messages, sources, rest, cite)

    def close(self) -> None:
        """Closes the store and the models that it opened itself."""
        with self._lock:
            self._generator = None
            self._owned.close()
