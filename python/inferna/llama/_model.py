"""Weights and a vocabulary, without a context."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Self

from .. import _native
from .._arguments import ModelName, expect
from .._progress import ProgressBar


@dataclass(kw_only=True, slots=True)
class ModelParams:
    """How to load a `Model`. `inferna.options.LoadOptions` says what each field means."""

    devices: str | Sequence[str] | None = None
    n_gpu_layers: int | None = None
    main_gpu: int | None = None
    split_mode: int | None = None
    tensor_split: Sequence[float] | None = None
    use_mmap: bool | None = None
    kernels: bool | None = None


class Model:
    """A model in memory, which any number of contexts and threads can share.

    Args:
        model_path: A model, named as for `LLM`.
        params: How to load it.
    """

    def __init__(self, model_path: ModelName, params: ModelParams | None = None) -> None:
        options = {} if params is None else asdict(expect("params", params, ModelParams))
        with ProgressBar() as progress:
            self._weights = _native.Weights(model_path, options, progress)
        self._name = os.fspath(model_path)

    @classmethod
    def load(cls, model_path: ModelName, params: ModelParams | None = None) -> Self:
        """The same as calling the class."""
        return cls(model_path, params)

    @staticmethod
    def builder(model_path: ModelName) -> ModelBuilder:
        """Starts to describe how to load a model."""
        return ModelBuilder(model_path)

    def vocab_size(self) -> int:
        """The number of tokens that it knows."""
        return self._weights.sizes()[0]

    def embedding_dim(self) -> int:
        """The length of the vectors that pass between its layers."""
        return self._weights.sizes()[1]

    def n_ctx_train(self) -> int:
        """The longest sequence that it was trained on."""
        return self._weights.sizes()[2]

    def is_end_token(self, token: int) -> bool:
        """Whether this token ends a reply."""
        return self._weights.is_end_token(token)

    def tokenize(self, text: str, add_bos: bool = False, parse_special: bool = True) -> list[int]:
        """The token ids of `text`. With `parse_special`, it may spell out control tokens."""
        return self._weights.tokenize(text, bool(add_bos), bool(parse_special))

    def detokenize(self, tokens: Sequence[int]) -> str:
        """The text of token ids, with control tokens spelled out."""
        return self._weights.detokenize(tokens)

    def __repr__(self) -> str:
        return f"Model({self._name!r})"


class ModelBuilder:
    """Sets `ModelParams` one call at a time."""

    def __init__(self, model_path: ModelName) -> None:
        self._name = model_path
        self._params = ModelParams()

    def gpu_layers(self, layers: int) -> Self:
        """Sets the layers to put on the GPU, where there is one; -1 is all."""
        self._params.n_gpu_layers = layers
        return self

    def use_mmap(self, mapped: bool) -> Self:
        """Sets whether to map the file or read it."""
        self._params.use_mmap = mapped
        return self

    def kernels(self, ours: bool) -> Self:
        """Sets whether to use inferna's CPU kernels in place of ggml's."""
        self._params.kernels = ours
        return self

    def build(self) -> Model:
        """Loads the model."""
        return Model(self._name, self._params)
