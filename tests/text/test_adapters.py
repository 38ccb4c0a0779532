"""LoRA adapters."""

import gguf
import inferna
import pytest
from inferna import InvalidArgumentError
from support import cli, companions, output, tiny

OPTIONS = {"temperature": 0, "max_tokens": 12, "logprobs": True}
PROMPT = "a prompt that is long enough to be worth keeping"


def scores(reply):
    return [token.logprob for token in reply.logprobs]


def close(reply):
    return pytest.approx(scores(reply), abs=0.02)


@pytest.fixture
def files(tmp_path):
    return [companions.adapter(tmp_path / f"{name}.gguf", seed) for seed, name in enumerate("ab")]


def merged(tmp_path, **scales):
    """The reply of a model whose weights have the adapters added in."""
    path = tiny.random_model(tmp_path / "merged.gguf")
    reader = gguf.GGUFReader(path, "r+")
    (matrix,) = [t.data for t in reader.tensors if t.name == companions.LORA_TARGET]
    for name, scale in scales.items():
        b, a = companions.lora_factors("ab".index(name))
        matrix += scale * b @ a
    reader.data.flush()
    with inferna.LLM(path, **OPTIONS) as llm:
        return llm(PROMPT)


def test_each_choice_equals_merged_weights_in_one_crowd(tiny_file, files, tmp_path):
    choices = [{}, {"a": 1}, {"a": 0.5}, {"b": 1}, {"a": 1, "b": -1}]
    expected = [close(merged(tmp_path, **scales)) for scales in choices]
    assert scores(merged(tmp_path)) != expected[1]
    with inferna.LLM(tiny_file, lora=files, **OPTIONS) as llm:
        for cached in (False, True):
            streams = [llm(PROMPT, adapters=scales, stream=True) for scales in choices]
            replies = [stream.response() for stream in streams]
            assert list(map(scores, replies)) == expected
            assert {reply.stats.cached_tokens > 0 for reply in replies} == {cached}
        assert scores(llm(PROMPT, adapters="b")) == expected[3]
        # The context grows under this one.
        llm("x" * 1500, adapters="a")
        assert scores(llm(PROMPT, adapters=["a"], reproducible=True)) == expected[1]


def test_load_scale_and_unload(tiny_file, files, tmp_path):
    with inferna.LLM(tiny_file, cache_size=9, seed=1, **OPTIONS) as llm:
        plain = llm(PROMPT)
        assert llm.load_adapter(files[0], scale=0.5) == "a" and llm.adapters == {"a": 0.5}
        assert scores(llm(PROMPT)) == close(merged(tmp_path, a=0.5))
        llm.set_adapter_scale("a", 0)
        assert scores(llm(PROMPT)) == close(plain)
        running = llm(PROMPT, adapters="a", max_tokens=2000, stream=True)
        llm.unload_adapter("a")
        assert scores(running.response())[:12] == close(merged(tmp_path, a=1))
        # Another file under the old name must not find the old one's cache.
        llm.load_adapter(files[1], name="a")
        assert scores(llm(PROMPT)) == close(merged(tmp_path, b=1))


def test_an_adapter_on_repacked_weights(model_file, tmp_path):
    file = companions.adapter(tmp_path / "noise.gguf", 0, 576, "blk.9.attn_q.weight")
    found = []
    for kernels in (None, False):
        with inferna.LLM(model_file, lora=file, kernels=kernels, **OPTIONS) as llm:
            found.append(
                [scores(llm("Hi", adapters={"noise": s}, max_tokens=1))[0] for s in (0, 1)]
            )
    assert found[0] == pytest.approx(found[1], abs=0.3) and abs(found[0][0] - found[0][1]) > 0.01


def test_refusals(tiny_llm, tiny_file, files, tmp_path):
    tiny_llm.load_adapter(files[0])
    for says, call in [
        ("already loaded", lambda: tiny_llm.load_adapter(files[0])),
        ("scale", lambda: tiny_llm.load_adapter(files[1], scale=float("inf"))),
        ('adapters: no adapter is named "b"', lambda: tiny_llm("a", adapters="b")),
        ("no adapter is named", lambda: tiny_llm.unload_adapter("b")),
    ]:
        with pytest.raises(InvalidArgumentError, match=says):
            call()
    wrong = [tiny_file, companions.adapter(tmp_path / "wide.gguf", 0, 64)]
    for file in [
        *wrong,
        companions.adapter(tmp_path / "deep.gguf", 0, target="blk.7.ffn_up.weight"),
    ]:
        with pytest.raises(inferna.InvalidModelError, match="as an adapter"):
            tiny_llm.load_adapter(file)
    assert tiny_llm("a", max_tokens=1)


def test_the_command_line(tiny_file, files, tmp_path):
    flags = ["--temp", "0", "-n", "12", "--lora", files[0], "--adapters", '{"a": 0.5}']
    assert output(cli("gen", "-m", tiny_file, "-p", PROMPT, *flags)) == merged(tmp_path, a=0.5)
