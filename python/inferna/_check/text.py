"""The checks of language models.

A model here can write only a few letters, and is made to write the first. So every device follows
the same text, and the log-probabilities of a reply are all of its logits.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .._seeded import text as seeded
from .._seeded.text import TOKENS, Sizes
from .._seeded.weights import block_sizes, written
from ..llm import LLM
from ..rag import Embedder
from ..response import Response
from .case import Case, NotExercisedError, Outcome, Rows, centred
from .forward import qwen3_logits

_LETTERS = "abcdefghijklmnop"
_IDS = [TOKENS.index(letter) for letter in _LETTERS]
_REPLY = "aaaa"
_FORCED: dict[str, Any] = {"raw": True, "temperature": 0, "logit_bias": {_IDS[0]: 100}}
_FORCED |= {"max_tokens": len(_REPLY), "logprobs": len(_LETTERS)}

# Devices may multiply in 16 bits, and round the inputs of a quantized product to 8.
_FLOAT_LIMIT = 0.08
_QUANTIZED_LIMIT = 0.15

_Load: TypeAlias = Callable[[], LLM]
_Scenario: TypeAlias = Callable[[_Load, Sequence[str], Path], list[Response]]


@dataclass(frozen=True)
class _Model:
    name: str
    build: Callable[[Sizes], seeded.Model]
    sizes: Sizes

    def file(self, folder: Path, decoded: bool = False) -> Path:
        model = self.build(self.sizes)
        others = [token for token in range(self.sizes.vocabulary) if token not in _IDS]
        model.metadata["tokenizer.ggml.suppress_tokens"] = others
        path = folder / f"{self.name}{'-decoded' * decoded}.gguf"
        return written(path, partial(model.write, decoded=decoded))


def _text(seed: int, length: int) -> str:
    """Each seed has its own few letters, so that one text's KV cache cannot pass for another's."""
    chance = random.Random(seed)
    return "".join(chance.choices(chance.sample(_LETTERS, 4), k=length))


def _rows(replies: Sequence[Response]) -> Rows:
    steps = [step for reply in replies for step in reply.logprobs or ()]
    known = [{entry.id: entry.logprob for entry in step.top_logprobs} for step in steps]
    return centred(np.array([[row.get(i, np.nan) for i in _IDS] for row in known], np.float32))


def _require(holds: object, what: str) -> None:
    if not holds:
        raise NotExercisedError(what)


def _in_turn(load: _Load, prompts: Sequence[str], _: Path) -> list[Response]:
    with load() as llm:
        return [llm(prompt) for prompt in prompts]


def _batched(load: _Load, prompts: Sequence[str], _: Path) -> list[Response]:
    with load() as llm:
        replies = llm.batch(prompts, progress=False)
        _require(llm.status().largest_batch > 1, "no step was shared")
    return replies


def _reusing(load: _Load, prompts: Sequence[str], _: Path) -> list[Response]:
    with load() as llm:
        replies = [llm(prompts[0]), *llm.batch(prompts[1:], progress=False)]
    _require(all(reply.stats.cached_tokens for reply in replies[1:]), "a prefix was not reused")
    return replies


def _growing(load: _Load, prompts: Sequence[str], _: Path) -> list[Response]:
    with load() as llm:
        first, size = llm(prompts[0]), llm.status().context_size
        second = llm(prompts[1])
        _require(llm.status().context_size > size, "the KV cache did not grow")
    _require(second.stats.cached_tokens, "the KV cache was not kept")
    return [first, second]


def _restored(load: _Load, prompts: Sequence[str], folder: Path) -> list[Response]:
    with load() as llm:
        llm.save_state(folder / "state", prompts[0][:-20])
    with load() as llm:
        llm.load_state(folder / "state")
        reply = llm(prompts[0])
    _require(reply.stats.cached_tokens, "the saved state was not used")
    return [reply]


def _plain_options(**options: Any) -> dict[str, Any]:
    return {"devices": "CPU", "kernels": False, **options}


def _reference(model: _Model, prompts: Sequence[str], folder: Path) -> Rows:
    """Each prompt alone, with 32-bit weights and KV cache, on ggml's plainest path."""
    options = _plain_options(flash_attn=False, cache_type="f32", n_ctx=2048, speculate=False)
    load = partial(LLM, model.file(folder, True), prefix_cache=False, **options, **_FORCED)
    return _rows(_in_turn(load, prompts, folder))


def _run(
    model: _Model,
    scenario: _Scenario,
    prompts: Sequence[str],
    options: dict[str, Any],
    folder: Path,
    device: str,
) -> Outcome:
    shares = []

    def load() -> LLM:
        settings: dict[str, Any] = {"devices": device, "n_gpu_layers": -1, **_FORCED, **options}
        llm = LLM(model.file(folder), **settings)
        read = llm._model.bytes_per_token()
        shares.append(read.get(device, 0) / sum(read.values()))
        return llm

    rows = _rows(scenario(load, prompts, folder))
    _require(shares[0] > 0, "none of the model is on this device")
    is_split = "n_gpu_layers" in options or "n_cpu_moe" in options
    return Outcome(rows, shares[0] > 0.5 or is_split)


def _case(
    name: str,
    model: _Model,
    scenario: _Scenario,
    prompts: Sequence[str],
    limit: float = _FLOAT_LIMIT,
    **options: Any,
) -> Case:
    run = partial(_run, model, scenario, prompts, options)
    return Case(name, partial(_reference, model, prompts), run, limit)


def _from_numpy(sizes: Sizes, prompts: Sequence[str], _: Path) -> Rows:
    texts = ([TOKENS.index(letter) for letter in prompt + _REPLY[:-1]] for prompt in prompts)
    return centred(np.vstack([qwen3_logits(sizes, text)[-len(_REPLY) :, _IDS] for text in texts]))


def _embed(model: _Model, folder: Path, device: str | None = None) -> Rows:
    options = _plain_options() if device is None else {"devices": device}
    with Embedder(model.file(folder, decoded=device is None), **options) as embedder:
        return embedder.embed_batch([_text(length, length) for length in (3, 40, 200)])


def _embedded(model: _Model, folder: Path, device: str) -> Outcome:
    return Outcome(_embed(model, folder, device))


def cases() -> Iterator[Case]:
    # Products of one row, of a few and of many each have kernels of their own.
    plain = [_text(0, 72), _text(1, 5)]
    crowd = [_text(length, length) for length in (2, 9, 33, 70, 130, 260)]
    document, long = _text(2, 300), _text(3, 960)
    sequels = [document, *(document + _REPLY + _text(seed, 9) for seed in (4, 5))]
    scenarios: dict[str, tuple[_Scenario, list[str]]] = {
        "": (_in_turn, plain),
        ": batching": (_batched, crowd),
        ": prefix reuse": (_reusing, sequels),
        ": growth": (_growing, [long, long + _REPLY + _text(6, 80)]),
        ": saved state": (_restored, [_text(7, 100) + _text(8, 20)]),
    }
    # Sharp scores make attention depend on the text, and give the expert that is only just chosen
    # so little weight that it does not matter if a device chooses another.
    sharp = Sizes(sharpness=2.5)
    dense = _Model("dense", seeded.qwen3, replace(sharp, head=128))
    experts = _Model("experts", seeded.qwen3_moe, sharp)
    others = [
        _Model("sliding window", seeded.gemma3, Sizes(layers=6)),
        _Model("attention sinks", seeded.gpt_oss, sharp),
        _Model("recurrent", seeded.mamba, sharp),
        _Model("hybrid", seeded.qwen35, Sizes(layers=4)),
    ]

    against_numpy = _case("dense: against numpy", dense, _in_turn, plain)
    yield replace(against_numpy, reference=partial(_from_numpy, dense.sizes, plain))
    for model in (dense, experts, *others):
        for suffix, (scenario, prompts) in scenarios.items():
            # A KV cache starts no smaller than a batch, which is larger on some GPUs.
            options = {"n_batch": 512} if scenario is _growing else {}
            yield _case(model.name + suffix, model, scenario, prompts, **options)
    yield _case("no flash attention", dense, _batched, crowd, flash_attn=False)
    yield _case("Q8_0 KV cache", dense, _batched, crowd, _QUANTIZED_LIMIT, cache_type="q8_0")
    yield Case("embeddings", partial(_embed, dense), partial(_embedded, dense), _FLOAT_LIMIT)

    def typed(kind: str) -> _Model:
        sizes = Sizes(kind=kind, kinds={"token_embd": "F16"}, experts=2, experts_used=2)
        return _Model(kind, seeded.qwen3_moe, sizes)

    splits: dict[str, dict[str, Any]] = {"layers": {"n_gpu_layers": 2}, "experts": {"n_cpu_moe": 1}}
    for part, split_options in splits.items():
        name = f"some {part} on the CPU"
        split = _case(name, typed("Q4_K"), _batched, crowd, _QUANTIZED_LIMIT, **split_options)
        yield replace(split, needs_gpu=True)
    for kind, (values, _) in block_sizes().items():
        limit = _FLOAT_LIMIT if values == 1 else _QUANTIZED_LIMIT
        yield _case(f"{kind} weights", typed(kind), _in_turn, plain, limit)
