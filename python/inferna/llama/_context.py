"""Sequences in a KV cache, which the caller extends and samples from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Unpack

from .. import _arguments, _native
from .._arguments import Prompt, expect
from .._closing import Closing
from .._exit import close_at_exit
from ..llm import LLM
from ..options import GenerationOptions
from ..response import Response
from ._model import Model
from ._sampling import SamplerChain

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ._embedding import Embedding


@dataclass(kw_only=True, slots=True)
class ContextParams:
    """The size of a `Context`. None and 0 stand for the defaults of `LLM`."""

    n_ctx: int | None = None
    """The most tokens in all sequences together. The default is the model's context length."""
    n_batch: int | None = None
    """The most tokens in one step. A larger batch takes several."""
    n_seq_max: int | None = None
    """How many sequences there are."""
    n_threads: int | None = None
    """The most CPU threads."""
    adaptive_threads: bool | None = None
    """Whether to use fewer threads while other programs keep the CPU busy. Default true."""
    embeddings: bool = False
    """Makes a context for `get_embedding`, which has no sequences."""


class Batch:
    """Up to `max_tokens` tokens to add to sequences that are numbered below `n_sequences`."""

    def __init__(self, max_tokens: int = 512, n_sequences: int = 1) -> None:
        self._batch = _native.Batch(max_tokens, n_sequences)

    def add_sequence(self, sequence: int, tokens: Sequence[int]) -> None:
        """Adds tokens to the end of one sequence."""
        self._batch.add_sequence(sequence, tokens)

    def clear(self) -> None:
        """Empties it, for the next step."""
        self._batch.clear()

    def __len__(self) -> int:
        return self._batch.size()


class Context(Closing):
    """A model's working memory, with numbered sequences. Calls from several threads take turns."""

    def __init__(self, model: Model, params: ContextParams | None = None) -> None:
        given = {} if params is None else asdict(expect("params", params, ContextParams))
        sizes = {name: size for name, size in given.items() if size is not None}
        self._context = _native.Context(expect("model", model, Model)._weights, sizes)
        self._name = model._name
        self._llm: LLM | None = None
        close_at_exit(self)

    @property
    def n_ctx(self) -> int:
        """The most tokens in all sequences together."""
        return self._context.n_ctx()

    @property
    def llm(self) -> LLM:
        """The engine behind `generate`. It shares the weights, and has a KV cache of its own."""
        if self._llm is None:
            self._llm = LLM._around(self._context.llm(), self._name)
        return self._llm

    def generate(  # type: ignore[misc]
        self,
        prompt: Prompt,
        max_tokens: int | None = None,
        sampler: SamplerChain | None = None,
        **options: Unpack[GenerationOptions],
    ) -> Response:
        """Answers a prompt, as `LLM` does. The numbered sequences are left as they are."""
        chain = None if sampler is None else expect("sampler", sampler, SamplerChain)._chain
        merged = _arguments.normalize({**options, "max_tokens": max_tokens})
        return self.llm._wait(*self.llm._start(prompt, merged, False, None, chain))

    def get_embedding(self, text: str) -> Embedding:
        """The vector of a text, as `inferna.rag.Embedder` gives it."""
        import numpy as np

        from ._embedding import Embedding

        return np.frombuffer(self._context.get_embedding(text), np.float32).view(Embedding)

    def decode(self, tokens: Sequence[int], sequence: int = 0) -> None:
        """Adds tokens to the end of one sequence."""
        self._context.decode(sequence, tokens)

    def decode_batch(self, batch: Batch) -> None:
        """Adds a batch's tokens to the ends of their sequences. One that is refused adds none."""
        self._context.decode_batch(expect("batch", batch, Batch)._batch)

    def tokens(self, sequence: int = 0) -> list[int]:
        """The tokens of a sequence."""
        return self._context.tokens(sequence)

    def logits(self, sequence: int = 0) -> NDArray[np.float32]:
        """The model's score for each token that could come next in a sequence."""
        import numpy as np

        return np.frombuffer(self._context.logits(sequence), np.float32)

    def sample(self, sampler: SamplerChain, sequence: int = 0) -> int:
        """Chooses a sequence's next token. It is not added until it is decoded."""
        return self._context.sample(sequence, expect("sampler", sampler, SamplerChain)._chain)

    def truncate(self, length: int, sequence: int = 0) -> None:
        """Keeps the start of a sequence. A recurrent or sliding-window model keeps all or none."""
        self._context.truncate(sequence, length)

    def clear(self) -> None:
        """Empties every sequence."""
        self._context.clear()

    def close(self) -> None:
        """Frees the KV cache now. Later calls raise `ClosedError`."""
        if self._llm is not None:
            self._llm.close()
        self._context.close()
