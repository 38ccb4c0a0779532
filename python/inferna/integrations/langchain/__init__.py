"""LangChain's interfaces: a chat model, a text model and embeddings."""

from ... import _extras

_extras.require("langchain_core", "langchain", "inferna's LangChain classes")

from ._chat import ChatInferna  # noqa: E402
from ._embeddings import InfernaEmbeddings  # noqa: E402
from ._text import InfernaLLM  # noqa: E402

__all__ = ["ChatInferna", "InfernaEmbeddings", "InfernaLLM"]
