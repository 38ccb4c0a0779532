"""Compares replies with a plain run: one request at a time, with nothing reused and no growth."""

import inferna
import pytest

from . import EXACT


def check(file, prompts, replies, within=2e-3, tie=2e-4, **options):
    """Each reply is what its prompt gets alone."""
    options = {"n_ctx": 8192} | EXACT | options
    with inferna.LLM(file, prefix_cache=False, speculate=False, **options) as plain:
        for prompt, reply in zip(prompts, replies, strict=True):
            alone = plain(prompt, max_tokens=len(reply.logprobs), top_logprobs=5)
            assert alone.stats.cached_tokens == 0
            for found, wanted in zip(reply.logprobs, alone.logprobs, strict=True):
                assert found.logprob == pytest.approx(wanted.logprob, abs=within)
                if found.id != wanted.id:
                    # Rounding may break a tie the other way, and the replies then part.
                    tied = [t.id for t in wanted.top_logprobs if wanted.logprob - t.logprob < tie]
                    assert found.id in tied
                    break
