"""The cache of whole replies, in memory and in a file."""

import json
import shutil
import time

import httpx
import inferna
import pytest
from inferna import InvalidArgumentError, SamplerChain
from support import DATA, tiny

TOOL = {"type": "function", "function": {"name": "wait", "parameters": {"type": "object"}}}


@pytest.fixture(params=["memory", "file"])
def place(request, tmp_path):
    return {"cache_size": 9} if request.param == "memory" else {"cache_file": tmp_path / "a" / "b"}


def test_the_least_recently_used_reply_goes(tiny_file):
    with inferna.LLM(tiny_file, cache_size=2, cache_ttl=3600, seed=42, max_tokens=9) as model:
        first = model("a")
        assert model("a").to_dict() == first.to_dict()
        assert model.cache_info() == inferna.ResponseCacheInfo(1, 1, 2, 1, 3600)
        assert len(model("a", max_tokens=3)) == 3
        model("b")
        model("a")
        assert model.cache_info()[:4] == (1, 4, 2, 2)


@pytest.mark.parametrize(
    ("options", "is_fixed"),
    [
        ({"seed": 1}, True),
        ({"temperature": 0}, True),
        ({"temperature": 0, "seed": -1, "logprobs": 2}, True),
        ({"top_k": 1}, True),
        ({"temperature": 0, "choices": ["a", "b"], "raw": True}, True),
        ({}, False),
        ({"seed": -1}, False),
        ({"temperature": 0, "xtc_probability": 0.5}, False),
    ],
)
def test_every_call_whose_result_is_fixed_is_cached(tiny_file, place, options, is_fixed):
    with inferna.LLM(tiny_file, max_tokens=4, **place) as model:
        first, again = model("a", **options), model("a", **options)
        stream = model("a", stream=True, **options)
        assert "".join(stream) == stream.response()
        assert model.cache_info().hits == 2 * is_fixed
        assert (first.to_dict() == again.to_dict() == stream.response().to_dict()) == is_fixed
        model.cache_clear()
        assert model.cache_info()[:2] == (0, 0) and model.cache_info().currsize == 0


def test_scores_are_cached_and_replies_expire(tiny_file, place):
    with inferna.LLM(tiny_file, **place) as model:
        assert model.score(["abc"], top_logprobs=2) == model.score(["abc"], top_logprobs=2)
        assert model.cache_info().hits == 1
    with inferna.LLM(tiny_file, cache_ttl=0.01, seed=1, max_tokens=2, **place) as model:
        model("a")
        time.sleep(0.02)
        model("a")
        assert model.cache_info().hits == 0


def test_a_cached_call_is_streamed_to_a_client(model_file, place):
    ask = {"messages": [{"role": "user", "content": "Wait."}], "tools": [TOOL], "stream": True}
    ask |= {"tool_choice": "required", "parallel_tool_calls": False, "temperature": 0}
    model = inferna.LLM(model_file, **place)
    with model, inferna.EmbeddedServer(inferna.ServerConfig(model, port=0)) as server:

        def call():
            text = httpx.post(f"{server.url}/v1/chat/completions", json=ask, timeout=60).text
            chunks = [json.loads(line[6:]) for line in text.splitlines() if line[6:7] == "{"]
            deltas = [choice["delta"] for chunk in chunks for choice in chunk["choices"]]
            parts = [c["function"] for delta in deltas for c in delta.get("tool_calls", ())]
            return parts[0]["name"], json.loads("".join(p.get("arguments", "") for p in parts))

        assert call() == call() and model.cache_info().hits == 1


def test_a_sampler_chain_is_part_of_the_key(tiny_file):
    with inferna.LLM(tiny_file, cache_size=9, seed=1, max_tokens=20) as model:
        chains = [SamplerChain().add_temperature(value) for value in (0.01, 50)]
        starts = [model._start("a", {}, False, None, chain._chain) for chain in chains]
        replies = [model._wait(*start) for start in starts]
        assert model._wait(*model._start("a", {}, False, None, chains[0]._chain)) == replies[0]
        assert model._wait(*model._start("a", {}, False, None, chains[1]._chain)) == replies[1]


def test_a_file_serves_later_loads_and_only_the_same_model(tiny_file, tmp_path):
    options = {"cache_file": tmp_path / "replies", "temperature": 0, "max_tokens": 4}

    def hits(model, **more):
        with inferna.LLM(model, **options, **more) as llm:
            llm.batch(["a", "b"])
            return llm.cache_info().hits

    assert [hits(tiny_file), hits(tiny_file, n_threads=1), hits(tiny_file, rope_scale=2)] == [
        0,
        2,
        0,
    ]
    assert hits(tiny.scripted_model(tmp_path / "other.gguf")) == 0
    with (tmp_path / "replies").open("r+b") as file:
        file.truncate(file.seek(-10, 2))
    assert [hits(tmp_path / "other.gguf") for _ in range(2)] == [1, 2]


def test_a_file_of_version_1_is_read(tmp_path):
    file = shutil.copy(DATA / "response-cache-v1.txt", tmp_path)
    with inferna.LLM(tiny.scripted_model(tmp_path / "model.gguf"), cache_file=file) as llm:
        assert llm("a", temperature=0, logprobs=1) == "green blue" and llm.cache_info().hits == 1


def test_what_cannot_be_a_cache_is_refused(tiny_file, tmp_path):
    with pytest.raises(inferna.FileError, match="is not a response cache"):
        inferna.LLM(tiny_file, cache_file=tiny_file)
    with pytest.raises(InvalidArgumentError, match=r"^cache_size: cannot be used with cache_file"):
        inferna.LLM(tiny_file, cache_file=tmp_path / "a", cache_size=5)
