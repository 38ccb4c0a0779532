"""The RoPE options, against files that have the same settings and against YaRN's formulas."""

import functools

import gguf
import inferna
import numpy as np
import pytest
from support import EXACT, letters, tiny
from support.checkpoints import write_checkpoint

WINDOW = 512
RAW = EXACT | {"raw": True, "ignore_eos": True, "n_threads": 1}
YARN = {"rope_scaling": "yarn", "rope_scale": 4}
PROMPT = letters(300)


def scores(file, prompt=PROMPT, **options):
    reply = inferna.complete(prompt, file, max_tokens=4, **RAW | options)
    return [token.logprob for token in reply.logprobs]


def alike(values):
    return pytest.approx(values, abs=2e-3)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Makes the same weights with other keys under `rope.` in their file."""

    @functools.cache
    def make(window=WINDOW, **keys):
        def edit(writer):
            for key, value in keys.items():
                key = f"llama.rope.{key.replace('scaling_', 'scaling.')}"
                writer.add_key_value(key, value, types[type(value)])

        path = tmp_path_factory.mktemp("rope") / "m.gguf"
        return tiny.random_model(path, window=window, edit=edit)

    kinds = gguf.GGUFValueType
    types = {str: kinds.STRING, float: kinds.FLOAT32, int: kinds.UINT32}
    return make


def stretched(model):
    keys = {"scaling_type": "yarn", "scaling_factor": 4.0}
    return model(4 * WINDOW, scaling_original_context_length=WINDOW, **keys)


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ({"rope_freq_base": 500}, {"freq_base": 500.0}),
        ({"rope_scale": 4}, {"scaling_factor": 4.0}),
        ({"rope_scaling": "linear", "rope_freq_scale": 0.25}, {"scaling_factor": 4.0}),
        (YARN, {"scaling_type": "yarn", "scaling_factor": 4.0}),
    ],
    ids=str,
)
def test_an_option_acts_as_the_files_own_setting(model, options, keys):
    assert scores(model(), **options) == alike(scores(model(**keys))) != scores(model())


def test_an_option_replaces_the_files_own_setting(model):
    assert scores(stretched(model), rope_scaling="none") == alike(scores(model()))
    assert scores(stretched(model), rope_scale=2) == alike(
        scores(model(), **YARN | {"rope_scale": 2})
    )
    assert scores(model(scaling_type="none"), rope_scale=4) == alike(scores(model(), rope_scale=4))


def with_yarn_built_in(
    path, orig_ctx=WINDOW, ext_factor=1, attn_factor=1, beta_fast=32, beta_slow=1
):
    """The same model with the paper's frequencies as a table, for a factor of 4."""

    def pair(turns):
        return 16 * np.log(orig_ctx / (2 * np.pi * turns)) / np.log(10_000)

    low, high = max(np.floor(pair(beta_fast)), 0), np.ceil(pair(beta_slow))
    spared = ext_factor * (1 - np.clip((np.arange(16) - low) / (high - low), 0, 1))

    def edit(writer):
        writer.add_tensor("rope_freqs.weight", (1 / (spared + (1 - spared) / 4)).astype("f4"))
        writer.add_rope_scaling_attn_factors(attn_factor * (1 + 0.1 * np.log(4)))

    return tiny.random_model(path, window=WINDOW, edit=edit)


@pytest.mark.parametrize(
    "tuning",
    [
        {},
        {"orig_ctx": 128},
        {"ext_factor": 0.5},
        {"attn_factor": 0.7},
        {"beta_fast": 4},
        {"beta_slow": 8},
    ],
    ids=str,
)
def test_yarn_follows_its_formulas(model, tmp_path, tuning):
    found = scores(model(), **YARN, **{f"yarn_{name}": value for name, value in tuning.items()})
    assert found == alike(scores(with_yarn_built_in(tmp_path / "m.gguf", **tuning)))
    assert (found == alike(scores(model(), **YARN))) == (not tuning)


def test_the_context_grows_to_the_stretched_length_with_the_same_settings(model):
    options, long = YARN | {"yarn_attn_factor": 0.7}, letters(1900)
    with inferna.LLM(model(), **RAW, **options) as llm:
        llm(long[:900], max_tokens=1)
        assert (llm.status().context_size, llm.n_ctx) == (1024, 4 * WINDOW)
        reply = llm(long, max_tokens=4)
        with pytest.raises(inferna.ContextOverflowError, match="holds 2048"):
            llm(letters(2100))
    assert reply.stats.cached_tokens > 900
    fixed = scores(model(), long, n_ctx=2048, **options)
    assert [token.logprob for token in reply.logprobs] == alike(fixed)


@pytest.mark.parametrize("loaded", [YARN, {}, YARN | {"yarn_attn_factor": 0.7}], ids=str)
def test_a_saved_state_is_computed_again_for_other_settings(model, tmp_path, caplog, loaded):
    with inferna.LLM(model(), **RAW, **YARN) as llm:
        llm.save_state(tmp_path / "state", PROMPT[:250])
    with inferna.LLM(model(), **RAW, **loaded) as llm:
        llm.load_state(tmp_path / "state")
        assert ("is read again" in caplog.text) == (loaded != YARN)
        reply = llm(PROMPT, max_tokens=4)
    assert reply.stats.cached_tokens >= 250
    assert [token.logprob for token in reply.logprobs] == alike(scores(model(), **loaded))


def test_a_draft_model_keeps_its_own_positions(model, tmp_path):
    draft = tiny.learned_positions_model(tmp_path / "m.gguf", 64)
    assert scores(model(), draft_model=draft, **YARN) == alike(scores(model(), **YARN))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("rope_scaling", {"rope_scaling": "yarn"}),
        ("rope_scaling", {"rope_scaling": "ntk"}),
        ("rope_scale", {"rope_scale": 0.5}),
        ("rope_scale", {"rope_scaling": "none", "rope_scale": 2}),
        ("rope_freq_scale", {"rope_scale": 2, "rope_freq_scale": 0.5}),
        ("yarn_orig_ctx", {"rope_scale": 2, "yarn_orig_ctx": 256}),
        ("yarn_beta_slow", YARN | {"yarn_beta_slow": 40}),
    ],
    ids=str,
)
def test_an_option_that_cannot_act_is_refused(model, name, options):
    with pytest.raises(inferna.InvalidArgumentError, match=f"^{name}: "):
        inferna.LLM(model(), **options)


def test_a_model_with_other_positions_refuses_them(tmp_path):
    for file, says in [
        (tiny.learned_positions_model(tmp_path / "gpt2.gguf", 64), "does not use RoPE"),
        (tiny.random_model(tmp_path / "mamba.gguf", "mamba"), "does not use RoPE"),
        (tiny.longrope_model(tmp_path / "phi.gguf", 64), "LongRoPE"),
    ]:
        with pytest.raises(inferna.InvalidArgumentError, match=f"^rope_scale: .*{says}"):
            inferna.LLM(file, rope_scale=2)


@pytest.mark.parametrize("case", ["gemma4", "granite4", "granite-hybrid", "lfm2", "qwen35"])
def test_each_family_honours_them_or_refuses(tmp_path, empty_cache, case):
    name = f"{write_checkpoint(tmp_path / case, case)}:F32"
    for options in (YARN, {"rope_freq_base": 5}):
        if case == "granite-hybrid":
            with pytest.raises(inferna.InvalidArgumentError, match="does not use RoPE"):
                inferna.LLM(name, **options)
        else:
            assert scores(name, **options) != alike(scores(name))
