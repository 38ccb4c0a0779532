"""Guesses at a sequence's next tokens, for callers that check them themselves."""

from collections.abc import Sequence
from dataclasses import dataclass

from .. import _native
from .._arguments import expect
from .._exit import close_at_exit
from ._context import Context


@dataclass(kw_only=True, slots=True)
class SpeculativeParams:
    """How much to draft."""

    n_max: int = 16
    """The most tokens in a draft, up to 1,024."""
    n_min: int = 0
    """A shorter draft is given as none."""
    p_min: float = 0.75
    """A draft model stops before a token that it finds less likely than this."""


class Speculative:
    """Drafts tokens as the engine does. Neither context's sequences are touched.

    Args:
        params: How much to draft.
        ctx_target: A context of the model to draft for.
        ctx_draft: A context of a smaller model. Without one, drafts come from repeats in the text.
    """

    def __init__(
        self, params: SpeculativeParams, ctx_target: Context, ctx_draft: Context | None = None
    ) -> None:
        self._drafter = _native.Speculative(
            expect("params", params, SpeculativeParams),
            expect("ctx_target", ctx_target, Context)._context,
            None if ctx_draft is None else expect("ctx_draft", ctx_draft, Context)._context,
        )
        close_at_exit(self)

    def draft(self, prompt_tokens: Sequence[int], last_token: int) -> list[int]:
        """The tokens that are likely to follow `prompt_tokens` and then `last_token`."""
        return self._drafter.draft(prompt_tokens, last_token)

    def close(self) -> None:
        """Frees the draft model's KV cache now. Later calls raise `ClosedError`."""
        self._drafter.close()


class NgramCache:
    """Drafts from texts that it has been shown. Its length is the number of runs that it knows."""

    def __init__(self) -> None:
        self._counts = _native.Ngrams()

    def update(self, tokens: Sequence[int], ngram_min: int = 2, ngram_max: int = 4) -> None:
        """Counts what follows each run of `ngram_min` to `ngram_max` tokens, at most 16."""
        self._counts.update(tokens, ngram_min, ngram_max)

    def draft(self, tokens: Sequence[int], n_draft: int = 16) -> list[int]:
        """Up to `n_draft` tokens, each being what most often followed the longest known run."""
        return self._counts.draft(tokens, n_draft)

    def clear(self) -> None:
        """Forgets every run."""
        self._counts.clear()

    def __len__(self) -> int:
        return self._counts.size()
