"""Run language models on your own machine.

>>> import inferna
>>> llm = inferna.LLM("smollm2:135m")
>>> llm("What is the capital of France?", temperature=0, max_tokens=7)
'The capital of France is Paris.'
"""

import logging as _logging

from . import _native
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
    ModelNotFoundError,
    OutOfMemoryError,
    ParseError,
    QueueFullError,
    TemplateError,
    UnsupportedCpuError,
)
from .llm import LLM, EngineStatus, ResponseCacheInfo
from .models import DEFAULT_MODEL, download_model, get_hf_file, list_cached_models
from .options import GenerationConfig
from .response import GenerationStats, Response, TokenLogprob
from .streams import AsyncStream, Stream

__version__ = _native.version()

__all__ = [
    "DEFAULT_MODEL",
    "LLM",
    "AsyncStream",
    "CancelledError",
    "ClosedError",
    "ContextOverflowError",
    "DownloadError",
    "EngineError",
    "EngineStatus",
    "FileError",
    "ForkError",
    "GenerationConfig",
    "GenerationStats",
    "InfernaError",
    "InvalidArgumentError",
    "InvalidModelError",
    "ModelNotFoundError",
    "OutOfMemoryError",
    "ParseError",
    "QueueFullError",
    "Response",
    "ResponseCacheInfo",
    "Stream",
    "TemplateError",
    "TokenLogprob",
    "UnsupportedCpuError",
    "batch_generate",
    "chat",
    "complete",
    "download_model",
    "get_hf_file",
    "list_cached_models",
]

_logging.getLogger("inferna").addHandler(_logging.NullHandler())
