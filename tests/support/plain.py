"""Compares replies with a plain run: one request at a time, with nothing reused and no growth."""

import inferna
import pytest

from . import EXACT


def check(file, prompts, replies, within=2e-3, **options):
    """Each reply is what its prompt gets alone."""
    options = {"n_ctx": 8192} | EXACT | options
    with inferna.LLM(file, prefix_cache=False, speculate=False, **options) as plain:
        for prompt, reply in zip(prompts, replies, strict=True):
            alone = plain(prompt, max_tokens=len(reply.logprobs), top_logprobs=2)
            assert alone.stats.cached_tokens == 0
            for found, wanted in zip(reply.logprobs, alone.logprobs, strict=True):
                assert found.logprob == pytest.approx(wanted.logprob, abs=within)
                if found.id != wanted.id:
                    # Rounding may break a tie the other way, and the replies then part.
                    second = wanted.top_logprobs[1]
                    assert found.id == second.id and wanted.logprob - second.logprob < within / 10
                    break
