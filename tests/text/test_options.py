"""Every option has an effect, or is refused by name."""

import math
from pathlib import Path

import inferna
import numpy as np
import pytest
from inferna import GenerationConfig
from support import QUESTION, tiny, user
from support.selection import needs


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("top_p", 1.5),
        ("temprature", 0),
        ("temprature", None),
        ("temperature", -1),
        ("temperature", math.nan),
        ("temperature", math.inf),
        ("temperature", "hot"),
        ("max_tokens", 0),
        ("max_tokens", 2.5),
        ("max_tokens", True),
        ("max_tokens", 10**30),
        ("seed", 2**64),
        ("stop_sequences", [""]),
        ("stop_sequences", b"x"),
        ("logit_bias", {10**6: 1}),
        ("logit_bias", {1: math.inf}),
        ("chat_template_kwargs", {"messages": []}),
        ("chat_template_kwargs", nested(100)),
        ("add_bos", False),
        ("parse_special", False),
        ("n_ctx", 64),
        ("on_token", 3),
        ("config", {"top_k": 1}),
    ],
)
def test_a_bad_option_is_named(tiny_llm, name, value):
    with pytest.raises(inferna.InvalidArgumentError, match=f"^{name}: "):
        tiny_llm("a", **{name: value})


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("prompt", lambda m: m("")),
        ("prompt", lambda m: m(None)),
        ("prompt", lambda m: m("\ud800")),
        ("prompt", lambda m: m("a" * (9 << 20))),
        ("messages", lambda m: m.chat([])),
        ("messages", lambda m: m.chat("hi")),
        ("messages", lambda m: m.chat([user("a")] * 10_001)),
        (r"messages\[1\]", lambda m: m.chat([user("a"), {"role": "robot", "content": "b"}])),
        ("raw", lambda m: m.chat([user("a")], raw=True)),
        ("stop", lambda m: m("a", stop="a", stop_sequences="b")),
        ("chat_template_kwargs", lambda m: m("a", raw=True, chat_template_kwargs={"a": 1})),
        ("prompts", lambda m: m.batch("abc")),
        ("tokens", lambda m: m.detokenize([10**6])),
        ("tokens", lambda m: m.detokenize([-1])),
        ("model_path", lambda _: inferna.LLM(None)),
        ("top_p", lambda _: GenerationConfig(top_p=2)),
        ("temprature", lambda _: GenerationConfig(temprature=0)),
        ("top_k", lambda _: inferna.complete("a", "missing.gguf", top_k=-2)),
    ],
)
def test_a_bad_argument_is_named(tiny_llm, name, call):
    with pytest.raises(inferna.InvalidArgumentError, match=f"^{name}: "):
        call(tiny_llm)


@pytest.mark.parametrize(
    "change",
    [
        {"temperature": 3},
        {"top_k": 2},
        {"top_p": 0.3},
        {"min_p": 0.5},
        {"typical_p": 0.2},
        {"repeat_penalty": 5},
        {"repeat_last_n": 1},
        {"frequency_penalty": 2},
        {"presence_penalty": 2},
        {"mirostat": 1, "mirostat_tau": 1},
        {"mirostat": 2, "mirostat_tau": 1},
        {"logit_bias": {tiny.ID["q"]: 20}},
        {"seed": 2},
    ],
    ids=str,
)
def test_each_sampling_option_changes_the_text(tiny_llm, change):
    base = {"seed": 1, "max_tokens": 80, "repeat_penalty": 1.5, "reproducible": True}
    assert tiny_llm("abc", **base) == tiny_llm("abc", **base) != tiny_llm("abc", **base | change)


def test_bans(llm):
    assert not llm(QUESTION, temperature=0, max_tokens=1, logit_bias={504: -math.inf}).startswith(
        "The"
    )
    assert llm(QUESTION, temperature=0, max_tokens=12, ignore_eos=True).stats.generated_tokens == 12


def test_banning_every_token_is_an_error_that_the_model_survives(tiny_llm):
    with pytest.raises(inferna.EngineError, match="banned"):
        tiny_llm("a", logit_bias=dict.fromkeys(range(len(tiny.TOKENS)), -math.inf))
    assert len(tiny_llm("a", max_tokens=np.int64(3), temperature=np.float32(0.5))) == 3


@pytest.mark.parametrize("seed", [{}, {"seed": -1}])
def test_without_a_seed_a_fresh_one_is_reported(tiny_llm, seed):
    first, second = (tiny_llm("a", max_tokens=40, reproducible=True, **seed) for _ in range(2))
    assert first.seed != second.seed and first != second
    assert tiny_llm("a", max_tokens=40, reproducible=True, seed=first.seed) == first


def test_a_call_wins_over_a_config_over_the_llm_over_the_file(tmp_path):
    def greedy(writer):
        writer.add_float32("general.sampling.temp", 0)
        writer.add_int32("general.sampling.top_k", -1)

    with inferna.LLM(
        tiny.random_model(tmp_path / "m.gguf", edit=greedy), max_tokens=30, seed=5
    ) as model:
        config = GenerationConfig(max_tokens=20)
        replies = model("a"), model("a", config), model("a", config, max_tokens=10)
        assert [len(reply) for reply in replies] == [30, 20, 10]
        assert model("a", seed=1) == model("a", seed=2) != model("a", seed=2, temperature=2)
        assert model("a").seed == 5 != model("a", seed=-1).seed


def test_a_config_may_repeat_the_load_options(tiny_file):
    config = GenerationConfig(n_ctx=300, max_tokens=2)
    with inferna.LLM(tiny_file, config) as model:
        assert (model.n_ctx, len(model("a", config))) == (300, 2)


def test_logprobs_are_the_models_own(tiny_llm):
    reply = tiny_llm("abc", max_tokens=5, logprobs=True, top_logprobs=100, temperature=3, seed=1)
    assert "".join(entry.token for entry in reply.logprobs) == reply
    for entry in reply.logprobs:
        top = {other.id: other.logprob for other in entry.top_logprobs}
        assert list(top.values()) == sorted(top.values(), reverse=True)
        assert top[entry.id] == entry.logprob
        assert sum(map(math.exp, top.values())) == pytest.approx(1, abs=1e-4)
    greedy = tiny_llm("abc", max_tokens=1, logprobs=1, temperature=0).logprobs[0]
    assert greedy.logprob == pytest.approx(reply.logprobs[0].top_logprobs[0].logprob, abs=0.01)


@pytest.mark.parametrize("layers", [-1, 0, 99])
def test_gpu_layers_fall_to_the_cpu(tiny_file, layers):
    settings = {"n_gpu_layers": layers, "main_gpu": 0, "split_mode": 0, "cpu_moe": True}
    assert len(inferna.complete("a", tiny_file, max_tokens=2, **settings)) == 2


@pytest.mark.parametrize(
    "option", [{"main_gpu": 1}, {"tensor_split": [0.3, 0.7]}, {"split_mode": 2}, {"split_mode": 3}]
)
def test_an_absent_gpu_is_an_error(tiny_file, option):
    with pytest.raises(inferna.InvalidArgumentError, match=f"^{next(iter(option))}: .*0 GPUs"):
        inferna.LLM(tiny_file, **option)


@pytest.mark.parametrize(
    ("option", "logged"),
    [
        ({"cache_type": "q8_0"}, "K (q8_0)"),
        ({"cache_type": "q4_0"}, "K (q4_0)"),
        ({"cache_type": "bf16"}, "K (bf16)"),
        ({"cache_type": "f32"}, "K (f32)"),
        ({"flash_attn": False}, "flash_attn = disabled"),
        ({"n_batch": 40}, "n_ubatch = 40"),
        ({"n_batch": 1, "n_parallel": 256, "n_ctx": 64}, "n_seq_max = 256"),
        ({"n_ctx": 5000}, "n_ctx = 5120"),
    ],
    ids=str,
)
def test_load_options_reach_llama_cpp(tiny_file, caplog, option, logged):
    caplog.set_level("DEBUG", "inferna.llama")
    assert len(inferna.complete("a", tiny_file, max_tokens=2, **option)) == 2
    assert logged in " ".join(caplog.text.split())


@needs("Linux", Path("/proc/self").exists())
def test_mmap_and_threads_show_in_the_process(tmp_path):
    file = tiny.random_model(tmp_path / "m.gguf")
    for mapped in (True, False):
        with inferna.LLM(file, use_mmap=mapped):
            assert (str(file) in Path("/proc/self/maps").read_text()) == mapped
    before = set(Path("/proc/self/task").iterdir())
    with inferna.LLM(file, n_threads=7):
        assert len(set(Path("/proc/self/task").iterdir()) - before) == 7


def test_a_context_that_cannot_fit_is_refused(model_file):
    with pytest.raises(inferna.OutOfMemoryError, match=r"context of 16000000 tokens.*n_ctx"):
        inferna.LLM(model_file, n_ctx=16_000_000, cache_type="f32")
