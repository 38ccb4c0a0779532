"""Run text, speech and image models on your own machine.

>>> import inferna
>>> llm = inferna.LLM("smollm2:135m")
>>> llm("What is the capital of France?", temperature=0, max_tokens=7)
'The capital of France is Paris.'
"""

import logging as _logging

from . import _native, sd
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

__version__ = _native.version()

__all__ = [
    "DEFAULT_MODEL",
    "LLM",
    "AsyncStream",
    "Audio",
    "Batch",
    "CancelledError",
    "ClosedError",
    "Context",
    "ContextOverflowError",
    "ContextParams",
    "DownloadError",
    "EmbeddedServer",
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
    "batch_generate",
    "chat",
    "complete",
    "download_model",
    "estimate_gpu_layers",
    "estimate_memory_usage",
    "get_hf_file",
    "json_schema_to_grammar",
    "list_cached_models",
    "sd",
    "speak",
    "transcribe",
]

_logging.getLogger("inferna").addHandler(_logging.NullHandler())
