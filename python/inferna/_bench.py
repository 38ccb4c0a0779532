"""Measures a model's prefill and decoding, and compares decoding with memory's own speed."""

import random
import statistics
import time
from collections.abc import Mapping
from dataclasses import dataclass

from . import _native
from .errors import InvalidArgumentError
from .llm import LLM


@dataclass(frozen=True, kw_only=True)
class Speed:
    """In tokens a second, over all streams."""

    streams: int
    prefill: float
    decode: float


def _prompt(llm: LLM, tokens: int, chance: random.Random) -> str:
    """Letters with spaces between are about a token each, or two, in any vocabulary."""
    text = " ".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=tokens))
    return llm.detokenize(llm.tokenize(text)[:tokens]).strip() or "a"


def _prefill(llm: LLM, prompts: list[str]) -> float:
    llm.clear_prefix_cache()
    began = time.perf_counter()
    replies = llm.batch(prompts, max_tokens=1, raw=True, progress=False)
    tokens = sum(reply.stats.prompt_tokens - reply.stats.cached_tokens for reply in replies)
    return tokens / (time.perf_counter() - began)


def _decode(llm: LLM, prompts: list[str], tokens: int) -> float:
    llm.clear_prefix_cache()
    replies = llm.batch(prompts, max_tokens=tokens + 1, raw=True, ignore_eos=True, progress=False)
    if any(reply.stats.generated_tokens <= tokens for reply in replies):
        raise InvalidArgumentError("n_ctx: is too small for a reply")
    first = min(reply.stats.time_to_first_token for reply in replies)
    last = max(reply.stats.total_time for reply in replies)
    return len(prompts) * tokens / (last - first)


def speed(llm: LLM, streams: int, prompt_tokens: int, reply_tokens: int, rounds: int) -> Speed:
    """The medians of `rounds`. One more comes first, to grow the KV cache and compile kernels."""
    chance = random.Random(streams)
    # Replies follow short prompts, so that no prefill shares their steps.
    long, short = ([_prompt(llm, n, chance) for _ in range(streams)] for n in (prompt_tokens, 1))
    _, *timed = (
        (_prefill(llm, long), _decode(llm, short, reply_tokens)) for _ in range(rounds + 1)
    )
    prefill, decode = map(statistics.median, zip(*timed, strict=True))
    return Speed(streams=streams, prefill=prefill, decode=decode)


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What decoding one token reads from a device, and the bytes a second that it can give."""

    device: str
    bytes_per_token: int
    bandwidth: float


def readings(bytes_per_token: Mapping[str, int], threads: int) -> list[Reading]:
    """Leaves out the CPU where it holds only the embeddings, of which a token reads one row."""
    total = sum(bytes_per_token.values())
    return [
        Reading(
            device=name, bytes_per_token=size, bandwidth=_native.memory_bandwidth(name, threads)
        )
        for name, size in bytes_per_token.items()
        if size > total / 1000
    ]


def bandwidth_share(found: list[Reading], tokens_per_second: float) -> float:
    """The share of a token's time that reading its weights at full speed would take."""
    return tokens_per_second * sum(each.bytes_per_token / each.bandwidth for each in found)
