"""Batching, prefix reuse and the growing context, on llama.cpp's own caches."""

import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import inferna
import pytest
from support import ANSWER, EXACT, QUESTION, letters, tiny, user, wait_until, wait_until_idle
from support.plain import check


@pytest.fixture(scope="module", params=["llama", "gemma3", "mamba", "jamba"])
def any_cache(request, tmp_path_factory):
    """Plain, sliding-window, recurrent and hybrid."""
    return tiny.random_model(tmp_path_factory.mktemp("tiny") / "m.gguf", request.param)


def test_later_turns_and_regenerated_replies_reuse_the_conversation(any_cache):
    with inferna.LLM(any_cache, max_tokens=30, **EXACT) as model:
        first = [user(letters(200))]
        reply = model.chat(first)
        second = [*first, {"role": "assistant", "content": reply}, user("and then")]
        model(letters(300, seed=1))
        replies = [model.chat(messages) for messages in (second, second, first)]
    opening = len("<|im_start|>assistant\n<reply>")
    earlier = [reply.stats.prompt_tokens, replies[0].stats.prompt_tokens, reply.stats.prompt_tokens]
    assert all(r.stats.cached_tokens >= n - opening for r, n in zip(replies, earlier, strict=True))
    check(any_cache, [second, second, first], replies)


def test_a_document_asked_about_eight_times_is_read_once(any_cache):
    prompts = [f"{letters(900)} {letter}" for letter in "abcdefgh"]
    with inferna.LLM(any_cache, max_tokens=10, **EXACT) as model:
        # Keeps the engine from starting on the first before the others have arrived.
        with model("a", stream=True, reproducible=True, max_tokens=60_000):
            streams = [model(prompt, stream=True) for prompt in prompts]
        replies = [stream.response() for stream in streams]
    assert sorted(reply.stats.cached_tokens >= 900 for reply in replies) == [False] + [True] * 7
    check(any_cache, prompts, replies)


def test_drafts_are_kept_and_taken_back(any_cache, tiny_file):
    """A reply is several times as long as the sliding window."""
    prompts, options = [letters(40) * 3, letters(9, seed=1)], {"temperature": 0.3, "seed": 1}
    with inferna.LLM(any_cache, max_tokens=600, draft_model=tiny_file, **EXACT | options) as model:
        replies = list(map(model, prompts))
        status = model.status()
    assert 0 < status.accepted_tokens < status.drafted_tokens
    check(any_cache, prompts, replies, **options)


def test_the_context_grows_under_running_requests(any_cache):
    prompts = [letters(100) + letters(20, seed) for seed in range(1, 7)]
    with inferna.LLM(any_cache, **EXACT) as model:
        assert model.status().context_size == 1024
        replies = model.batch(prompts, max_tokens=300)
        assert model.status().context_size > 1024 and model.status().largest_batch == 6
    check(any_cache, prompts, replies)


@pytest.mark.parametrize("spill", [0, 64])
def test_more_requests_than_the_cache_holds(any_cache, spill):
    prompts = [letters(20, seed) for seed in range(12)]
    with inferna.LLM(any_cache, n_ctx=256, prefix_cache_mb=spill, **EXACT) as model:
        replies = model.batch(prompts, max_tokens=100)
        assert model.status().preemptions > 0
    assert {len(reply) for reply in replies} == {100}
    check(any_cache, prompts, replies)


def test_a_cancelled_prompt_spoils_nothing(any_cache):
    long = letters(6000)
    with inferna.LLM(any_cache, **EXACT) as model:
        with model(long, stream=True):
            wait_until(lambda: model.status().tokens_processed > 0)
        reply = model(long, max_tokens=5)
    check(any_cache, [long], [reply])


@pytest.mark.slow
def test_the_context_grows_to_40_000_tokens(tiny_file):
    text = letters(40_000)
    with inferna.LLM(tiny_file, raw=True, max_tokens=3, temperature=0, logprobs=True) as model:
        model(text[:900])
        assert model.status().context_size == 1024
        model(text[:9000])
        grown = model(text)
        assert model.status().context_size > 40_000 and grown.stats.cached_tokens > 9000
    fixed = inferna.complete(text, tiny_file, raw=True, max_tokens=1, n_ctx=41_000, logprobs=100)
    wanted = {entry.id: entry.logprob for entry in fixed.logprobs[0].top_logprobs}
    assert grown.logprobs[0].logprob == pytest.approx(wanted[grown.logprobs[0].id], abs=0.05)


def test_the_context_stops_at_the_models_window(tmp_path):
    with inferna.LLM(tiny.random_model(tmp_path / "m.gguf", window=1500)) as model:
        reply = model("a", max_tokens=10**6)
    assert (reply.finish_reason, reply.stats.prompt_tokens + len(reply)) == ("length", 1500)


def test_one_seed_gives_one_text_cold_warm_and_in_a_crowd(model_file):
    def story(model):
        reply = model("Tell a story.", seed=7, reproducible=True, max_tokens=40, logprobs=True)
        return reply.logprobs

    with inferna.LLM(model_file) as model:
        cold, warm = story(model), story(model)
        others = [model(f"Tell a story. {i}", stream=True, max_tokens=20) for i in range(3)]
        assert cold == warm == story(model)
        assert all(other.response() for other in others)


def test_threads_share_one_batch(model_file):
    with inferna.LLM(model_file, temperature=0) as model, ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda _: model(QUESTION, max_tokens=24, ignore_eos=True), range(8))
        assert all(reply.startswith(ANSWER) for reply in replies)
        assert model.status().largest_batch == 8


def test_streams_proceed_whoever_reads_them(tiny_llm):
    unread = tiny_llm("a", stream=True, max_tokens=60_000)
    streams = [tiny_llm(prompt, stream=True, max_tokens=50) for prompt in "bc"]
    assert len(list(zip(*streams, strict=True))) == 50
    assert tiny_llm.status().largest_batch >= 2
    del unread
    wait_until_idle(tiny_llm)
    assert tiny_llm.status().tokens_processed < 60_000


def test_a_batch_may_be_longer_than_any_queue(tiny_file):
    prompts = ("a" * (1 + index % 7) for index in range(3000))
    replies = inferna.batch_generate(prompts, tiny_file, raw=True, max_tokens=2)
    assert [reply.stats.prompt_tokens for reply in replies] == [3 + i % 7 for i in range(3000)]


def test_a_batch_is_checked_before_any_work(tiny_llm):
    with pytest.raises(inferna.ContextOverflowError, match=r"^prompts\[2\]"):
        tiny_llm.batch(["a", [user("b")], "c" * 70_000], max_tokens=1)
    assert tiny_llm.status().tokens_processed == 0 and tiny_llm.batch([]) == []


def test_on_token_sees_each_piece_and_can_end_the_work(tiny_llm):
    seen = []
    assert tiny_llm("a", max_tokens=9, on_token=seen.append) == "".join(seen) and len(seen) == 9
    with pytest.raises(ZeroDivisionError):
        tiny_llm("a", on_token=lambda _: 1 / 0)
    wait_until_idle(tiny_llm)
    assert tiny_llm.status().tokens_processed < 60_000


def test_closing_ends_streams_and_later_calls(tiny_file):
    model = inferna.LLM(tiny_file)
    stream, abandoned = model("a", stream=True), model("a", stream=True)
    abandoned.close()
    assert list(abandoned) == []
    with pytest.raises(inferna.CancelledError):
        abandoned.response()
    model.close()
    for use in (stream.response, lambda: model("a"), lambda: model.tokenize("a"), model.status):
        with pytest.raises(inferna.ClosedError):
            use()
    model.close()


def test_a_response_is_a_string_with_a_record(llm):
    reply = llm(QUESTION, temperature=0, logprobs=2)
    assert isinstance(reply, str) and type(reply.text) is str and reply.text == ANSWER
    stats = reply.stats
    assert (reply.finish_reason, stats.generated_tokens, len(reply.logprobs)) == ("stop", 7, 7)
    assert 0 < stats.time_to_first_token < stats.total_time and stats.tokens_per_second > 0
    assert json.loads(reply.to_json(indent=2)) == reply.to_dict()
    for twin in (pickle.loads(pickle.dumps(reply)), copy.deepcopy(reply)):
        assert twin.to_dict() == reply.to_dict()


def test_errors_and_configs_pickle():
    error = pickle.loads(pickle.dumps(inferna.ContextOverflowError("too long", 7, 5)))
    assert (str(error), error.prompt_tokens, error.n_ctx) == ("too long", 7, 5)
    config = inferna.GenerationConfig(top_k=3)
    assert pickle.loads(pickle.dumps(config)) == config


@pytest.mark.parametrize("temperature", [0, 0.4])
def test_drafts_save_steps_and_change_no_reply(tiny_file, temperature):
    options = EXACT | {"temperature": temperature, "seed": 1, "top_k": 2}
    with inferna.LLM(tiny_file, max_tokens=600, **options) as model:
        reply, status = model("abc"), model.status()
    assert status.accepted_tokens > 0 and status.steps < 600
    check(tiny_file, ["abc"], [reply], **options)
