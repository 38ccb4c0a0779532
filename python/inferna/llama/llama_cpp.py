"""The low-level text API. A `Llama` name and the same name without that prefix are one class."""

from ..models import download_model, get_hf_file, list_cached_models
from ._context import Batch, Context, ContextParams
from ._drafts import NgramCache, Speculative, SpeculativeParams
from ._files import GGUFContext, TensorInfo, json_schema_to_grammar
from ._model import Model, ModelBuilder, ModelParams
from ._sampling import SamplerChain

LlamaBatch = Batch
LlamaContext = Context
LlamaContextParams = ContextParams
LlamaModel = Model
LlamaModelParams = ModelParams

__all__ = [
    "Batch",
    "Context",
    "ContextParams",
    "GGUFContext",
    "LlamaBatch",
    "LlamaContext",
    "LlamaContextParams",
    "LlamaModel",
    "LlamaModelParams",
    "Model",
    "ModelBuilder",
    "ModelParams",
    "NgramCache",
    "SamplerChain",
    "Speculative",
    "SpeculativeParams",
    "TensorInfo",
    "download_model",
    "get_hf_file",
    "json_schema_to_grammar",
    "list_cached_models",
]
