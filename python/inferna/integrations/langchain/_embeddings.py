"""LangChain's embeddings."""

from typing import Unpack

from langchain_core.embeddings import Embeddings

from ..._arguments import ModelName
from ...errors import InvalidArgumentError
from ...rag import DEFAULT_MODEL, Embedder
from ...rag._embedder import _Options


class InfernaEmbeddings(Embeddings):
    """Queries and documents get the model's prefixes, if it has any.

    Args:
        model_path: A model's name, or an `Embedder` to share.
        **options: Those of `Embedder`.
    """

    def __init__(
        self, model_path: ModelName | Embedder = DEFAULT_MODEL, **options: Unpack[_Options]
    ) -> None:
        if isinstance(model_path, Embedder) and options:
            raise InvalidArgumentError(f"{min(options)}: give it to the Embedder")
        self.embedder = (
            model_path if isinstance(model_path, Embedder) else Embedder(model_path, **options)
        )

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return list(self.embedder.embed_batch(texts, kind="document").tolist())

    def embed_query(self, text: str) -> list[float]:
        return list(self.embedder.embed(text, kind="query").tolist())

    async def aembed_documents(self, texts: list[str]) -> list[list[float]]:
        return list((await self.embedder.aembed_batch(texts, kind="document")).tolist())

    async def aembed_query(self, text: str) -> list[float]:
        return list((await self.embedder.aembed(text, kind="query")).tolist())
