"""inferna behind other libraries' interfaces. Each is imported when it is first named."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .langchain import ChatInferna, InfernaEmbeddings, InfernaLLM
    from .openai_compat import OpenAIClient

__all__ = ["ChatInferna", "InfernaEmbeddings", "InfernaLLM", "OpenAIClient"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = ".openai_compat" if name == "OpenAIClient" else ".langchain"
    return getattr(import_module(module, __name__), name)
