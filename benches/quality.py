"""What our kernels do to a model's predictions."""

import math
import statistics
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from inferna import Batch, Context, ContextParams, Model, ModelParams

_PAGES = ["execmodel", "compound", "types", "specialnames", "formatstrings"]
_PASSAGES, _TOKENS = 96, 40
# A step of so few tokens has the products of decode, and one of all the passages those of a prompt.
_DECODE = 16


def _perplexity(model: Model, passages: list[list[int]], at_once: int, threads: int) -> float:
    """Each step takes the next token of `at_once` passages."""
    params = ContextParams(n_ctx=at_once * _TOKENS, n_seq_max=at_once, n_threads=threads)
    losses = []
    with Context(model, params) as context:
        for first in range(0, len(passages), at_once):
            group = passages[first : first + at_once]
            context.clear()
            for index in range(_TOKENS - 1):
                batch = Batch(at_once, at_once)
                for sequence, passage in enumerate(group):
                    batch.add_sequence(sequence, [passage[index]])
                context.decode_batch(batch)
                for sequence, passage in enumerate(group):
                    logits = context.logits(sequence)
                    logits = logits - logits.max()
                    losses.append(
                        math.log(np.exp(logits).sum()) - float(logits[passage[index + 1]])
                    )
    return math.exp(statistics.fmean(losses))


def perplexity(file: Path, threads: int) -> str:
    """On passages of Python's manual, which comes with the interpreter."""
    text = " ".join(word for page in _PAGES for word in topics[page].split() if word.isascii())
    model = Model(file)
    tokens = model.tokenize(text)
    starts = range(0, len(tokens) - _TOKENS, len(tokens) // (_PASSAGES + 1))
    passages = [tokens[start : start + _TOKENS] for start in starts[:_PASSAGES]]
    decode, prompt = (_perplexity(model, passages, n, threads) for n in (_DECODE, _PASSAGES))
    model = Model(file, ModelParams(kernels=False))
    theirs = _perplexity(model, passages, _PASSAGES, threads)
    return (
        f"{theirs:.3f} with ggml's kernels; with ours {decode / theirs - 1:+.2%} in decode "
        f"and {prompt / theirs - 1:+.2%} in a prompt"
    )
