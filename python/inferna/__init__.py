"""Run text, speech and image models on your own machine.

>>> import inferna
>>> llm = inferna.LLM("smollm2:135m")
>>> llm("What is the capital of France?", temperature=0, max_tokens=7)
'The capital of France is Paris.'
"""

import logging as _logging
import typing as _typing
from importlib import import_module as _import_module
from pathlib import Path as _Path

from . import _native
from ._classify import Classification
from .api import batch_generate, chat, complete
from .errors import (
    CancelledError,
    ClosedError,
    ContextOverflowError,
    DownloadError,
    EngineError,
    FileError,
    ForkError,
    InfernaError,
    InvalidArgumentError,
    InvalidModelError,
    MissingExtraError,
    ModelNotFoundError,
    OutOfMemoryError,
    ParseError,
    QueueFullError,
    TemplateError,
    UnsupportedCpuError,
)
from .llama.llama_cpp import (
    Batch,
    Context,
    ContextParams,
    GGUFContext,
    LlamaBatch,
    LlamaContext,
    LlamaContextParams,
    LlamaModel,
    LlamaModelParams,
    Model,
    ModelBuilder,
    ModelParams,
    NgramCache,
    SamplerChain,
    Speculative,
    SpeculativeParams,
    json_schema_to_grammar,
)
from .llm import LLM, EngineStatus, ResponseCacheInfo
from .memory import GpuEstimate, MemoryEstimate, estimate_gpu_layers, estimate_memory_usage
from .models import DEFAULT_MODEL, download_model, get_hf_file, list_cached_models
from .options import GenerationConfig
from .response import GenerationStats, Response, TokenLogprob, ToolCall
from .server import EmbeddedServer, PythonServer, ServerConfig
from .streams import AsyncStream, ReasoningDelta, Stream, TextDelta, ToolCallDelta
from .tts import Audio, Voice, speak
from .whisper import Segment, Transcriber, Transcript, Word, transcribe

# These load on first use, since they bring numpy and pydantic.
_LAZY_MODULES = ("agents", "rag", "sd")
_FROM_RAG = ("Embedder", "Reranker")

if _typing.TYPE_CHECKING:
    from . import agents, rag, sd
    from .rag import Embedder, Reranker
else:
    # A type checker that saw this would accept any name.
    def __getattr__(name: str) -> object:
        if name in _LAZY_MODULES:
            return _import_module(f".{name}", __name__)
        if name in _FROM_RAG:
            return getattr(_import_module(".rag", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = _native.version()

__all__ = [
    "DEFAULT_MODEL",
    "LLM",
    "AsyncStream",
    "Audio",
    "Batch",
    "CancelledError",
    "Classification",
    "ClosedError",
    "Context",
    "ContextOverflowError",
    "ContextParams",
    "DownloadError",
    "EmbeddedServer",
    "Embedder",
    "EngineError",
    "EngineStatus",
    "FileError",
    "ForkError",
    "GGUFContext",
    "GenerationConfig",
    "GenerationStats",
    "GpuEstimate",
    "InfernaError",
    "InvalidArgumentError",
    "InvalidModelError",
    "LlamaBatch",
    "LlamaContext",
    "LlamaContextParams",
    "LlamaModel",
    "LlamaModelParams",
    "MemoryEstimate",
    "MissingExtraError",
    "Model",
    "ModelBuilder",
    "ModelNotFoundError",
    "ModelParams",
    "NgramCache",
    "OutOfMemoryError",
    "ParseError",
    "PythonServer",
    "QueueFullError",
    "ReasoningDelta",
    "Reranker",
    "Response",
    "ResponseCacheInfo",
    "SamplerChain",
    "Segment",
    "ServerConfig",
    "Speculative",
    "SpeculativeParams",
    "Stream",
    "TemplateError",
    "TextDelta",
    "TokenLogprob",
    "ToolCall",
    "ToolCallDelta",
    "Transcriber",
    "Transcript",
    "UnsupportedCpuError",
    "Voice",
    "Word",
    "agents",
    "batch_generate",
    "chat",
    "complete",
    "download_model",
    "estimate_gpu_layers",
    "estimate_memory_usage",
    "get_hf_file",
    "json_schema_to_grammar",
    "list_cached_models",
    "rag",
    "sd",
    "speak",
    "transcribe",
]

_logging.getLogger("inferna").addHandler(_logging.NullHandler())
# The server draws too, without importing `sd`.
_native.set_bundled_worker(_Path(__file__).with_name("sd") / "bin")
