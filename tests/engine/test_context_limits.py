"""A context that grows stays right: with LongRoPE, learned positions, little memory, and NaN."""

import sys

import inferna
import pytest
from inferna.rag import Embedder
from support import EXACT, letters, output, python, tiny
from support.selection import needs

ORIGINAL = 1500
RAW = EXACT | {"raw": True}


def scores(reply):
    return [token.logprob for token in reply.logprobs]


def alike(reply):
    return pytest.approx(scores(reply), abs=2e-3)


@pytest.fixture(scope="module")
def longrope(tmp_path_factory):
    return tiny.longrope_model(tmp_path_factory.mktemp("rope") / "m.gguf", ORIGINAL)


@pytest.fixture(scope="module")
def only(tmp_path_factory):
    """The same weights with one set of factors for every length."""
    folder = tmp_path_factory.mktemp("rope")
    files = [
        tiny.longrope_model(folder / f"{index}.gguf", ORIGINAL, factors, factors)
        for index, factors in enumerate([tiny.SHORT_FACTORS, tiny.LONG_FACTORS])
    ]
    with inferna.LLM(files[0], **RAW) as short, inferna.LLM(files[1], **RAW) as long:
        yield {"short": short, "long": long}


@pytest.mark.parametrize("n_ctx", [None, 8192])
def test_longrope_follows_the_length_of_each_sequence(longrope, only, n_ctx):
    short, long = letters(1400), letters(1700)
    wanted = [only["short"](short, max_tokens=8), only["long"](long, max_tokens=8)]
    assert scores(only["long"](short, max_tokens=8)) != alike(wanted[0])
    with inferna.LLM(longrope, n_ctx=n_ctx, max_tokens=8, **RAW) as llm:
        replies = [llm(short), llm(long), llm(short), llm(long), *llm.batch([short, long])]
    assert list(map(scores, replies)) == list(map(alike, wanted)) * 3
    assert [reply.stats.cached_tokens > 1000 for reply in replies[:4]] == [False, False, True, True]


def test_a_reply_goes_on_past_the_short_range_with_the_long_factors(longrope, only):
    prompt = letters(ORIGINAL - 10)
    with inferna.LLM(longrope, **RAW) as llm:
        reply = llm(prompt, max_tokens=20)
    short = ORIGINAL + 1 - reply.stats.prompt_tokens
    assert scores(reply)[:short] == alike(only["short"](prompt, max_tokens=short))
    assert scores(reply)[short:] == alike(
        only["long"](prompt + reply[:short], max_tokens=20 - short)
    )


@pytest.mark.parametrize(
    ("saved", "asked", "factors"), [(900, 1000, "short"), (900, 1700, "long"), (1600, 1700, "long")]
)
def test_a_saved_state_is_used_only_with_its_own_factors(
    longrope, only, tmp_path, saved, asked, factors
):
    with inferna.LLM(longrope, **RAW) as llm:
        llm(letters(3000, seed=1), max_tokens=1)
        llm.save_state(tmp_path / "state", letters(saved))
    with inferna.LLM(longrope, **RAW) as llm:
        llm.load_state(tmp_path / "state")
        reply = llm(letters(asked), max_tokens=4)
    assert scores(reply) == alike(only[factors](letters(asked), max_tokens=4))
    assert (reply.stats.cached_tokens >= saved) == (asked - saved == 100)


def test_learned_positions_limit_each_sequence_and_not_the_context(tmp_path, tiny_file):
    file = tiny.learned_positions_model(tmp_path / "m.gguf", 64)
    with inferna.LLM(file, n_ctx=256, raw=True) as llm:
        with pytest.raises(inferna.ContextOverflowError, match="holds 64"):
            llm(letters(90))
        for reply in llm.batch([letters(20, seed) for seed in range(4)]):
            assert reply.stats.prompt_tokens + reply.stats.generated_tokens == 64
        assert llm.status().preemptions == 0
    with inferna.Context(inferna.Model(file), inferna.ContextParams(n_ctx=256)) as context:
        context.decode([tiny.ID["a"]] * 64, 0)
        with pytest.raises(inferna.ContextOverflowError):
            context.decode([tiny.ID["a"]], 0)
    with inferna.LLM(tiny_file, draft_model=file) as llm:
        assert len(llm(letters(200), max_tokens=100)) == 100


@needs("Linux", sys.platform == "linux")
def test_the_context_takes_what_memory_allows_and_grows_again_later(model_file):
    code = """
        import pathlib, resource, sys, inferna
        llm = inferna.LLM(sys.argv[1], n_threads=1, prefix_cache_mb=0, max_tokens=1)
        llm("Hi")
        mapped = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * 4096
        resource.setrlimit(resource.RLIMIT_AS, (mapped + (60 << 20), -1))
        try:
            llm("a " * 7000)
        except inferna.OutOfMemoryError:
            print(bool(llm("Hi")), 1024 < llm.status().context_size < 7000)
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
        with llm("a " * 7000, stream=True):
            while (status := llm.status()).context_size < 7000 and status.waiting:
                pass
        print(llm.status().context_size >= 7000)
    """
    assert output(python(code, model_file)) == "True True\nTrue"


@pytest.mark.parametrize("arch", ["llama", "gemma3", "jamba"])
@pytest.mark.parametrize("options", [{}, {"kernels": False}, {"flash_attn": False}], ids=str)
def test_nan_fails_only_the_request_that_caused_it(tmp_path, arch, options):
    file = tiny.poison(tiny.random_model(tmp_path / "m.gguf", arch), "<0x23>")
    with inferna.LLM(file, max_tokens=200, n_batch=128, **options) as llm:
        for bad in ["a#b" * 30, "#" + letters(400)]:
            neighbour = llm("hello", stream=True)
            with pytest.raises(inferna.EngineError, match="NaN"):
                llm(bad)
            assert len(neighbour.response()) == len(llm(letters(100))) == 200


def test_nan_spoils_no_later_vector_or_sequence(tmp_path):
    file = tiny.poison(tiny.random_model(tmp_path / "m.gguf"), "<0x23>")
    with Embedder(file, kernels=False) as embedder:
        before = embedder.embed(letters(70))
        with pytest.raises(inferna.EngineError, match="NaN"):
            embedder.embed("#" * 200)
        assert embedder.embed(letters(70)) == pytest.approx(before)
    with inferna.Context(inferna.Model(file, inferna.ModelParams(kernels=False))) as context:
        with pytest.raises(inferna.EngineError, match="NaN"):
            context.decode([tiny.ID["<0x23>"]] * 200, 0)
        context.decode([tiny.ID["a"]] * 70, 0)
        assert context.logits(0).max() > 0
