"""Saved states, and the memory that a model takes."""

import json
import logging
import re

import gguf
import inferna
import numpy as np
import pytest
from inferna import InvalidArgumentError
from inferna.models import resolve_model
from support import DATA, cli, companions, output, tiny, user

OPTIONS = {"temperature": 0, "max_tokens": 8}
SYSTEM = {"role": "system", "content": "a long document " * 8}
TURNS = [SYSTEM, user("first"), {"role": "assistant", "content": "second"}]
NEXT = [*TURNS, user("third")]


@pytest.mark.parametrize("arch", ["llama", "gemma3", "mamba", "jamba"])
@pytest.mark.parametrize("saved", [TURNS[:1], TURNS[:2], TURNS])
def test_a_conversation_goes_on_in_another_model_object(tmp_path, arch, saved):
    model, state = tiny.random_model(tmp_path / "m.gguf", arch), tmp_path / "dir" / "state"
    with inferna.LLM(model, **OPTIONS) as llm:
        expected, count = llm(NEXT), llm.save_state(state, saved)
    with inferna.LLM(model, n_parallel=2, n_ctx=512, **OPTIONS) as llm:
        assert llm.load_state(state) == count > len(SYSTEM["content"]) / 2
        assert llm.status().tokens_processed == 0
        llm("other work comes between")
        reply = llm(NEXT)
    assert (reply, reply.stats.cached_tokens) == (expected, count)


def test_the_real_model(llm, model_file, tmp_path):
    turns = [user("My cat is called Pixel."), {"role": "assistant", "content": "Nice!"}]
    count = llm.save_state(tmp_path / "state", turns)
    with inferna.LLM(model_file) as other:
        other.load_state(tmp_path / "state")
        reply = other([*turns, user("What is my cat called?")], temperature=0, max_tokens=20)
    assert "Pixel" in reply and reply.stats.cached_tokens == count


@pytest.mark.parametrize("options", [{}, {"cache_type": "q8_0"}, {"flash_attn": False}])
def test_a_state_of_version_1_opens_whatever_the_cache_is_like(tiny_file, options):
    with inferna.LLM(tiny_file, **options, **OPTIONS) as llm:
        expected = llm(NEXT)
        llm.clear_prefix_cache()
        count = llm.load_state(DATA / "state-v1.bin")
        reply = llm(NEXT)
    assert (reply, reply.stats.cached_tokens) == (expected, count) and count > 100


def test_other_weights_refuse_it(llm, tmp_path):
    twin = tiny.random_model(tmp_path / "twin.gguf")
    reader = gguf.GGUFReader(twin, "r+")
    reader.tensors[-1].data[:] *= 1.01
    reader.data.flush()
    with inferna.LLM(twin) as tuned:
        for other in (llm, tuned):
            with pytest.raises(InvalidArgumentError, match="other weights"):
                other.load_state(DATA / "state-v1.bin")


def test_one_changed_weight_refuses_it_and_a_replaced_file_does_not(tmp_path):
    path, state = tiny.random_model(tmp_path / "m.gguf"), tmp_path / "state.bin"
    with inferna.LLM(path) as before:
        tiny.poison(tiny.random_model(tmp_path / "new.gguf"), "z").replace(path)
        before.save_state(state, "a")
    with inferna.LLM(path) as after, pytest.raises(InvalidArgumentError, match="other weights"):
        after.load_state(state)
    with inferna.LLM(tiny.random_model(tmp_path / "same.gguf")) as same:
        assert same.load_state(state)


def test_a_state_keeps_its_adapters(tiny_file, tmp_path):
    file, state = companions.adapter(tmp_path / "a.gguf", 0), tmp_path / "state"
    with inferna.LLM(tiny_file, lora=file) as llm:
        count = llm.save_state(state, TURNS, adapters={"a": 0.3})
    with inferna.LLM(tiny_file, **OPTIONS) as llm:
        with pytest.raises(InvalidArgumentError, match="adapter that is not loaded"):
            llm.load_state(state)
        llm.load_adapter(file, "renamed", 0.3)
        llm.load_state(state)
        assert [llm(NEXT, adapters=a).stats.cached_tokens for a in ([], None)] == [0, count]


def test_a_bad_file_is_named(tiny_llm, tiny_file, tmp_path):
    good = (DATA / "state-v1.bin").read_bytes()
    for data, says in [
        (b"", "not a saved state"),
        (tiny_file.read_bytes(), "not a saved state"),
        (good[:-100], "truncated"),
        (good[:5000] + b"damage" + good[5006:], "damaged"),
        (good[:8] + b"\2" + good[9:], "later release"),
    ]:
        (tmp_path / "state").write_bytes(data)
        with pytest.raises(InvalidArgumentError, match=says):
            tiny_llm.load_state(tmp_path / "state")
    with (
        inferna.LLM(tiny_file, prefix_cache=False) as llm,
        pytest.raises(InvalidArgumentError, match="prefix_cache"),
    ):
        llm.load_state(DATA / "state-v1.bin")


def test_a_model_reports_its_cache_and_clears_it(tiny_llm):
    for prompt in ("x" * 300, NEXT):
        tiny_llm(prompt, max_tokens=1)
    assert tiny_llm(NEXT, max_tokens=1).stats.cached_tokens > 0
    before = tiny_llm.status()
    # One layer of keys and values, each 32 numbers of two bytes.
    assert (
        before.context_bytes == before.context_size * 128 and before.prefix_cache_bytes > 300 * 128
    )
    tiny_llm.clear_prefix_cache()
    after = tiny_llm.status()
    assert (after.context_used, after.prefix_cache_bytes) == (0, 0)
    assert tiny_llm(NEXT, max_tokens=1).stats.cached_tokens == 0


@pytest.mark.parametrize("n_ctx", [1024, 8192])
@pytest.mark.parametrize(
    "name", ["smollm2:135m", pytest.param("smollm2:1.7b", marks=pytest.mark.full)]
)
@pytest.mark.download
def test_the_estimate_is_near_the_engines_buffers(caplog, name, n_ctx):
    file = resolve_model(name)
    estimate = inferna.estimate_memory_usage(file, n_ctx=n_ctx)
    caplog.set_level(logging.DEBUG, "inferna")
    # With our kernels llama.cpp counts repacked weights twice, though the file's pages are freed.
    inferna.LLM(file, n_ctx=n_ctx, kernels=False).close()
    sizes = re.findall(r"(model|KV|compute|output) buffer size = +([\d.]+) MiB", caplog.text)
    last = {kind: float(size) for kind, size in sizes}
    assert estimate.total_mb == pytest.approx(sum(last.values()), rel=0.02)
    assert estimate.kv_cache_mb == pytest.approx(last["KV"], rel=0.01)


def test_more_video_memory_takes_more_layers(model_file):
    whole = inferna.estimate_memory_usage(model_file, n_ctx=2048)
    splits = [inferna.estimate_gpu_layers(model_file, mb, n_ctx=2048) for mb in (0, 650, 8000)]
    assert splits[0].n_gpu_layers == 0 < splits[1].n_gpu_layers < splits[2].n_gpu_layers == 31
    assert splits[1].gpu_memory_mb <= 650 - 512
    assert (splits[0].cpu_memory_mb, splits[2].gpu_memory_mb) == pytest.approx([whole.total_mb] * 2)
    small = inferna.estimate_memory_usage(model_file, n_ctx=2048, cache_type="q8_0")
    assert small.kv_cache_mb == pytest.approx(whole.kv_cache_mb * 17 / 32)
    shown = json.loads(output(cli("memory", model_file, "-c", "2048", "--vram", "650", "--json")))
    assert (shown["total_mb"], shown["n_gpu_layers"]) == (whole.total_mb, splits[1].n_gpu_layers)


def test_a_model_that_cannot_fit_is_refused_with_the_figures(tmp_path):
    """Its file is mostly a hole, with three tensors of 256 GiB."""
    small = gguf.GGUFReader(tiny.random_model(tmp_path / "small.gguf"))
    path, inner = tmp_path / "huge.gguf", 1 << 31
    writer = tiny.start(path, "llama", 32, 1, 1, 512, None, inner=inner)
    for tensor in small.tensors:
        shape = tensor.data.shape
        if re.search("ffn_(gate|up|down)", tensor.name):
            shape = (32, inner) if "down" in tensor.name else (inner, 32)
        writer.add_tensor_info(tensor.name, shape, np.dtype("f4"), 4 * int(np.prod(shape)))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    with path.open("r+b") as file:
        file.truncate(769 << 30)
    with pytest.raises(inferna.OutOfMemoryError, match=r"786432 for weights.* MiB are free"):
        inferna.LLM(path)
    path.unlink()
