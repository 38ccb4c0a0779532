"""Growth, prefix reuse, batching and saved state, on the kind of cache that each family has."""

import json
import random

import inferna
import pytest
from inferna.models import convert_model
from support import EXACT, letters, user
from support.architectures import TEXT
from support.checkpoints import write_checkpoint
from support.plain import check

KINDS = {
    "qwen3": "plain",
    "qwen3-moe": "experts",
    "gemma3": "sliding window",
    "gemma4": "shared KV layers",
    "granite-hybrid": "Mamba-2",
    "qwen35": "gated delta",
    "lfm2": "short convolution",
    "gpt2": "learned positions",
    "phi3": "LongRoPE",
}
OPTIONS = EXACT | {"ignore_eos": True, "n_threads": 1}
RAW = OPTIONS | {"raw": True}
OTHERS = [pytest.param(case, marks=pytest.mark.full) for case in TEXT if case not in KINDS]


@pytest.fixture(scope="module", params=[*KINDS, *OTHERS])
def case(request):
    return request.param


@pytest.fixture(scope="module")
def file(case, tmp_path_factory):
    """With room to grow, but for GPT-2's table of 512 positions."""
    folder = write_checkpoint(tmp_path_factory.mktemp("cache") / "model", case)
    config = json.loads((folder / "config.json").read_text())
    config.get("text_config", config)["max_position_embeddings"] = 4096
    (folder / "config.json").write_text(json.dumps(config))
    convert_model(folder, folder.with_suffix(".gguf"), "F32")
    return folder.with_suffix(".gguf")


def test_the_comparison_shows_a_wrong_cache(file):
    with inferna.LLM(file, max_tokens=8, **RAW) as model:
        reply = model(letters(300, seed=1) + letters(20))
    with pytest.raises(AssertionError):
        check(file, [letters(300, seed=2) + letters(20)], [reply], **RAW)


def test_later_turns_and_regenerated_replies_reuse_the_conversation(file):
    first = [user(letters(300))]
    second = [*first, {"role": "assistant", "content": "it"}, user("then")]
    with inferna.LLM(file, max_tokens=20, **OPTIONS) as model:
        replies = [model(first)]
        # This swaps the conversation out to RAM.
        model(letters(300, seed=1))
        replies += map(model, [second, second, first])
    assert all(reply.stats.cached_tokens > 280 for reply in replies[1:])
    check(file, [first, second, second, first], replies, **OPTIONS)


def test_questions_that_come_in_turn_reuse_their_document(file):
    prompts = [[user(f"{letters(420)} {letters(12, seed)}")] for seed in (1, 2, 3)]
    with inferna.LLM(file, max_tokens=8, **OPTIONS) as model:
        replies = list(map(model, prompts))
    assert all(reply.stats.cached_tokens > 340 for reply in replies[1:])
    check(file, prompts, replies, **OPTIONS)


def test_a_batch_shares_a_prefix_while_the_context_grows(file, case):
    prompts = [letters(280) + letters(10 + seed, seed) for seed in range(1, 9)]
    # A table of positions is as far as the context grows by itself.
    room = {"n_ctx": 2048} if case == "gpt2" else {}
    with inferna.LLM(file, max_tokens=110, **RAW, **room) as model:
        assert model.status().context_size == room.get("n_ctx", 1024)
        # Keeps the engine from starting on the first before the others have arrived.
        with model("a", stream=True, reproducible=True, max_tokens=60_000):
            streams = [model(prompt, stream=True) for prompt in prompts]
        replies = [stream.response() for stream in streams]
        status = model.status()
    assert status.context_size > 1024 and status.largest_batch == 8 and status.preemptions == 0
    assert sum(reply.stats.cached_tokens > 260 for reply in replies) == 7
    check(file, prompts, replies, **RAW)


@pytest.mark.parametrize("spill", [0, 64])
def test_preempted_requests_carry_on(file, spill):
    prompts = [letters(20, seed) for seed in range(6)]
    with inferna.LLM(file, n_ctx=256, prefix_cache_mb=spill, max_tokens=60, **RAW) as model:
        replies = model.batch(prompts)
        assert model.status().preemptions > 0
    check(file, prompts, replies, **RAW)


def test_a_saved_state_goes_into_a_cache_that_is_in_use(file, tmp_path, caplog):
    saved, other = letters(300), letters(270, seed=1)
    with inferna.LLM(file, **RAW) as model:
        model(other, max_tokens=3)
        length = model.save_state(tmp_path / "state", saved)
    with inferna.LLM(file, max_tokens=20, **RAW) as model:
        model(other)
        assert model.load_state(tmp_path / "state") == length
        assert "is read again" not in caplog.text
        prompts = [f"{saved}?", f"{other}?", f"{saved}!"]
        replies = [model(prompts[0]), *model.batch(prompts[1:])]
    assert replies[0].stats.cached_tokens == length
    check(file, prompts, replies, **RAW)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(4))
def test_a_random_workload(file, case, tmp_path, seed):
    """Odd seeds have the usual cache and attention, which round by how tokens were batched."""
    draw = random.Random(seed)
    # Among experts, rounding may choose another one.
    rounds = seed % 2 and "moe" not in case and case != "mixtral"
    usual = {"cache_type": "f16", "flash_attn": None} if rounds else {}
    options = RAW | usual
    limits = {"n_batch": draw.choice([7, 64, 512]), "n_parallel": draw.choice([2, 5, 8])}
    limits |= {"n_ctx": draw.choice([None, 600]), "prefix_cache_mb": draw.choice([1, 64])}
    texts, prompts, replies = [""], [], []
    with inferna.LLM(file, **options, **limits) as model:
        for _ in range(6):
            starts = [draw.choice(texts)[: draw.choice([40, 300, 300])] for _ in range(6)]
            batch = [start + letters(draw.randint(1, 150), draw.random()) for start in starts]
            streams = [model(p, stream=True, max_tokens=draw.randint(1, 40)) for p in batch]
            streams.pop().close()
            model.save_state(tmp_path / "state", batch.pop())
            replies += [stream.response() for stream in streams]
            model.load_state(tmp_path / "state")
            prompts += batch
            texts += batch
    check(file, prompts, replies, **options, **{"within": 0.1, "tie": 0.05} if usual else {})
