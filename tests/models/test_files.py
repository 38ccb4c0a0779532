"""Model files as they turn up on disk."""

import random
import struct

import inferna
import pytest
from inferna.models import model_info
from support import output, python, tiny


def test_a_path_in_any_script(tmp_path):
    (tmp_path / "模型 тест").mkdir()
    file = tiny.random_model(tmp_path / "模型 тест" / "模型.gguf")
    assert len(inferna.complete("a", file, max_tokens=2)) == 2


def test_a_split_model_loads_from_any_shard_or_its_folder(tmp_path, tiny_file):
    tiny.random_model(tmp_path / "m.gguf", split_max_tensors=5)
    shards = sorted(tmp_path.iterdir())
    expected = inferna.complete("a", tiny_file, max_tokens=9, temperature=0)
    for name in (shards[0], shards[2], tmp_path):
        assert inferna.complete("a", name, max_tokens=9, temperature=0) == expected
    assert model_info(shards[0])["parameters"] == model_info(tiny_file)["parameters"]
    shards[1].unlink()
    with pytest.raises(inferna.ModelNotFoundError, match="m-00002-of-00003"):
        inferna.LLM(shards[0])


def test_a_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no such file.*gone\.gguf"):
        inferna.LLM(tmp_path / "gone.gguf")


@pytest.mark.parametrize(
    ("contents", "says"),
    [
        (lambda _: b"", "is empty"),
        (lambda whole: whole[:-100], "is truncated, at"),
        (lambda whole: whole[:500], "is truncated"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\noid sha256:1", "Git LFS pointer"),
        (lambda _: struct.pack("<II", 0x67676D6C, 51865), "whisper.cpp speech model"),
        (lambda _: b"<!doctype html>", "web page"),
        (lambda _: struct.pack("<Q", 2) + b"{}", "safetensors"),
        (lambda _: b"hello", "not a GGUF file"),
        (lambda whole: whole.replace(b"llama", b"alpac"), "unknown model architecture"),
    ],
)
def test_a_bad_file_says_what_it_is(tmp_path, tiny_file, contents, says):
    file = tmp_path / "m.gguf"
    file.write_bytes(contents(tiny_file.read_bytes()))
    with pytest.raises(inferna.InvalidModelError, match=says):
        inferna.LLM(file)


@pytest.mark.parametrize(
    ("edit", "says"),
    [
        (lambda w: w.add_causal_attention(False), "an embedding model"),
        (lambda w: w.add_uint32("llama.pooling_type", 1), "an embedding model"),
        (lambda w: w.add_string("general.architecture", "bert"), "an embedding model"),
        (lambda w: w.add_string("general.architecture", "clip"), "projector"),
        (lambda w: w.add_type("adapter"), "LoRA adapter"),
        (lambda w: w.add_layer_norm_rms_eps(-1), "epsilon is not a positive"),
        # These two fail assertions inside llama.cpp.
        (lambda w: w.add_block_count(100_000), "cannot load"),
        (lambda w: w.add_token_list(["a"] * len(tiny.TOKENS)), "cannot load"),
    ],
)
def test_another_kind_of_gguf_says_what_it_is(tmp_path, edit, says):
    with pytest.raises(inferna.InvalidModelError, match=says):
        inferna.LLM(tiny.random_model(tmp_path / "m.gguf", edit=edit))


@pytest.mark.slow
def test_no_damage_to_a_header_kills_the_process(tmp_path, tiny_file):
    whole, chance = tiny_file.read_bytes(), random.Random(1)
    settings, tail = whole.index(b"tokenizer.ggml.tokens"), whole.index(b"tokenizer.ggml.bos")
    places = [*range(settings), *range(tail, whole.index(b"blk.0.ffn_down") + 60)]
    for index, place in enumerate(chance.sample(places, 400)):
        damaged = bytearray(whole)
        damaged[place] = chance.choice([0, 1, 3, 64, 255])
        (tmp_path / f"{index}.gguf").write_bytes(damaged)
    code = """
        import pathlib, sys, inferna
        refused = 0
        for file in sorted(pathlib.Path(sys.argv[1]).iterdir()):
            try:
                inferna.complete("a", file, max_tokens=2)
            except inferna.InfernaError:
                refused += 1
        print(refused)
    """
    assert 50 < int(output(python(code, tmp_path))) < 400
