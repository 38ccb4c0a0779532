"""What our kernels do to a model's predictions."""

import math
import statistics
from pathlib import Path
from pydoc_data.topics import topics

import inferna

_PAGES = ["execmodel", "compound", "types", "specialnames", "formatstrings"]
_TOKENS = 1000


def _perplexity(llm: inferna.LLM, tokens: list[int]) -> float:
    total = 0.0
    for index in range(1, len(tokens)):
        # The bias forces the text's own next token, and log-probabilities are from before it.
        forced = {tokens[index]: 1e4}
        prompt = llm.detokenize(tokens[:index])
        reply = llm(prompt, raw=True, max_tokens=1, logit_bias=forced, logprobs=True)
        assert reply.logprobs
        total += reply.logprobs[0].logprob
    return math.exp(-total / (len(tokens) - 1))


def perplexity(file: Path, threads: int) -> str:
    """On the starts of five pages of Python's manual, which comes with the interpreter."""
    texts = [" ".join(topics[page].encode("ascii", "ignore").decode().split()) for page in _PAGES]
    results = []
    for kernels in (True, False):
        with inferna.LLM(file, n_threads=threads, kernels=kernels) as llm:
            pages = [_perplexity(llm, llm.tokenize(text)[:_TOKENS]) for text in texts]
        results.append(statistics.geometric_mean(pages))
    ours, theirs = results
    return f"{ours:.3f} with our kernels, {theirs:.3f} with ggml's: {ours / theirs - 1:+.2%}"
