"""A search of documents, as an agent's tool."""

from collections.abc import Iterable
from typing import Annotated

from .._arguments import expect
from .._bounds import MinLen
from .._tools import Tool, tool
from ._documents import Hit, Metadata, whole
from ._hybrid import weights_for
from ._pipeline import RAG
from ._prompt import label


def create_rag_tool(
    rag: RAG,
    name: str = "search_knowledge",
    description: str = "Searches the knowledge base, and returns the passages that match best.",
    *,
    k: int = 3,
    where: Metadata | None = None,
    vector_weight: float | None = None,
    fts_weight: float | None = None,
) -> Tool:
    """A tool that returns the best `k` chunks for a query, each under its source."""
    expect("rag", rag, RAG)
    whole("k", k, 1)
    weights = weights_for(rag.store, vector_weight, fts_weight)

    def search(query: Annotated[str, MinLen(1)]) -> str:
        return passages(rag.retrieve(query, k, where=where, **weights))

    return tool(search, name=name, description=description, read_only=True)


def passages(hits: Iterable[Hit], whole_path: bool = False) -> str:
    cited = (f"[{label(hit, whole_path)}]\n{hit.text}" for hit in hits)
    return "\n\n".join(cited) or "Nothing was found."
