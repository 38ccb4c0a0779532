"""Embeddings, search, and answers from your own documents."""

from ._answers import AsyncRAGStream, RAGResponse, RAGStream
from ._documents import Document, Hit
from ._embedder import DEFAULT_MODEL, Embedder, EmbeddingCacheInfo
from ._hybrid import HybridStore
from ._loaders import load_directory, load_document
from ._pdf import PDFLoader, available_pdf_backends, pdf_backend_info
from ._pipeline import RAG
from ._qdrant import QdrantVectorStore
from ._reranker import DEFAULT_RERANKER, Ranked, Reranker
from ._sqlite import VectorStore
from ._sync import SyncReport
from ._tool import create_rag_tool

__all__ = [
    "DEFAULT_MODEL",
    "DEFAULT_RERANKER",
    "RAG",
    "AsyncRAGStream",
    "Document",
    "Embedder",
    "EmbeddingCacheInfo",
    "Hit",
    "HybridStore",
    "PDFLoader",
    "QdrantVectorStore",
    "RAGResponse",
    "RAGStream",
    "Ranked",
    "Reranker",
    "SyncReport",
    "VectorStore",
    "available_pdf_backends",
    "create_rag_tool",
    "load_directory",
    "load_document",
    "pdf_backend_info",
]
