"""Safetensors to GGUF."""

import json
import signal
import subprocess

import gguf
import inferna
import pytest
from inferna.models import convert_model, model_info, remove_model, resolve_model
from support import ANSWER, DATA, MODEL, QUESTION, cli_command, wait_until
from support.checkpoints import CASES, CHATML, PROMPT, STEPS, write_checkpoint

REFERENCE = json.loads((DATA / "checkpoints.json").read_text())["cases"]


@pytest.fixture
def folder(tmp_path, empty_cache):
    return write_checkpoint(tmp_path / "model")


def edit_json(path, change):
    contents = json.loads(path.read_text())
    change(contents)
    path.write_text(json.dumps(contents))


@pytest.mark.parametrize("case", CASES)
def test_a_converted_model_computes_what_transformers_does(tmp_path, empty_cache, case):
    folder = write_checkpoint(tmp_path / case, case)
    with inferna.LLM(f"{folder}:F32", cache_type="f32", flash_attn=False) as model:
        reply = model(PROMPT, raw=True, temperature=0, max_tokens=STEPS, logprobs=3)
        ids = model.tokenize(PROMPT, add_bos=case.startswith("llama"))
        assert model.get_chat_template() == CHATML
    assert ids == REFERENCE[case]["prompt_ids"] and reply.stats.prompt_tokens == len(ids)
    for entry, wanted in zip(reply.logprobs, REFERENCE[case]["top3"], strict=True):
        found = {top.id: top.logprob for top in entry.top_logprobs}
        assert found == pytest.approx(dict(wanted), abs=2e-3)


@pytest.mark.parametrize("file_type", ["F16", "BF16", "Q8_0", "Q4_0", "q4_k_m"])
def test_each_type_is_written_and_runs(folder, tmp_path, file_type):
    file = tmp_path / "out" / "m.gguf"
    convert_model(folder, file, file_type)
    assert list(file.parent.iterdir()) == [file]
    assert model_info(file)["file_type"] == file_type.upper()
    assert gguf.GGUFReader(file).get_field("inferna.converter.version").contents() == 1
    reply = inferna.complete(PROMPT, file, raw=True, max_tokens=1, logprobs=20)
    token, logprob = REFERENCE["qwen2"]["top3"][0][0]
    found = {top.id: top.logprob for top in reply.logprobs[0].top_logprobs}
    assert found[token] == pytest.approx(logprob, abs=1.5 if "4" in file_type else 0.2)


def test_a_gguf_file_can_be_quantised_once(folder, tmp_path):
    wide, narrow = resolve_model(f"{folder}:F16"), tmp_path / "narrow.gguf"
    convert_model(wide, narrow, "Q4_0")
    before = narrow.read_bytes()
    assert len(before) < wide.stat().st_size
    with pytest.raises(inferna.InvalidModelError, match="requantiz"):
        convert_model(resolve_model(folder), narrow, "Q4_0")
    with pytest.raises(inferna.InvalidArgumentError, match="the model itself"):
        convert_model(narrow, narrow)
    assert narrow.read_bytes() == before


def test_a_folder_is_converted_once_until_it_changes(folder):
    contents, first = set(folder.iterdir()), resolve_model(folder)
    made = first.stat().st_mtime_ns
    assert resolve_model(folder).stat().st_mtime_ns == made and set(folder.iterdir()) == contents
    second = resolve_model(write_checkpoint(folder, seed=1))
    assert second != first and not first.exists()
    (listed,) = inferna.list_cached_models()
    assert listed["name"] == f"{folder}:Q8_0" and resolve_model(listed["name"]) == second
    assert remove_model(listed["name"]) == listed["size"]
    assert inferna.list_cached_models() == [] and set(folder.iterdir()) == contents


def test_sampling_defaults_and_end_tokens_come_from_the_folder(folder):
    def ask(**options):
        return inferna.complete(PROMPT, f"{folder}:F32", raw=True, **options)

    second = REFERENCE["qwen2"]["top3"][1][0][0]
    defaults = {"do_sample": True, "temperature": 5, "top_k": 1, "eos_token_id": [second]}
    (folder / "generation_config.json").write_text("\ufeff" + json.dumps(defaults))
    reply = ask()
    assert (reply.stats.generated_tokens, reply.finish_reason) == (1, "stop")


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"architectures": ["GPT2LMHeadModel"]}, "GPT2LMHeadModel.*GGUF repository"),
        ({"quantization_config": {"bits": 4}}, "already quantised.*GGUF repository"),
        ({"use_sliding_window": True}, "sliding window"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, "dynamic"),
        ({"num_attention_heads": 0}, "impossible"),
        ({"hidden_size": "wide"}, "config.json"),
        ({"num_hidden_layers": 3}, r"model\.layers\.2.* is missing"),
        ({"num_hidden_layers": 1}, "unknown tensor"),
        ({"intermediate_size": 96}, r"shape \[80, 64\]"),
    ],
    ids=str,
)
def test_what_cannot_be_converted_is_refused(folder, changes, says):
    with pytest.raises(inferna.InvalidModelError, match=says):
        inferna.LLM(write_checkpoint(folder, **changes))
    assert inferna.list_cached_models() == []


@pytest.mark.parametrize(
    ("contents", "says"),
    [
        (lambda whole: whole[:-9], "truncated, at"),
        (lambda whole: whole[:40], "truncated"),
        (lambda _: b"", "empty"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ],
)
def test_damaged_weights_are_named(folder, contents, says):
    weights = folder / "model.safetensors"
    weights.write_bytes(contents(weights.read_bytes()))
    with pytest.raises(inferna.InvalidModelError, match=f"model.safetensors is .*{says}"):
        inferna.LLM(folder)


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"normalizer": {"type": "Lowercase"}}, "would not tokenise"),
        ({"pre_tokenizer": {"type": "Whitespace"}}, "unknown way"),
    ],
)
def test_a_tokenizer_that_llama_cpp_cannot_match_is_refused(folder, change, says):
    edit_json(folder / "tokenizer.json", lambda tokenizer: tokenizer.update(change))
    with pytest.raises(inferna.InvalidModelError, match=says):
        inferna.LLM(folder)


def test_an_unknown_type_lists_the_known_ones(folder):
    with pytest.raises(inferna.InvalidArgumentError, match=r"Q9_9.*Q4_K_M"):
        inferna.LLM(f"{folder}:Q9_9")


def test_a_killed_conversion_leaves_nothing_broken(model_file, empty_cache):
    (source,) = model_file.parents[1].glob(f"snapshots/{model_file.name[:40]}")
    assert MODEL.replace("/", "--") in str(source)
    with subprocess.Popen(cli_command("pull", source)) as child:
        wait_until(lambda: any(f.stat().st_size > 9e6 for f in empty_cache.rglob("*.incomplete")))
        child.kill()
    assert child.returncode == -signal.SIGKILL and inferna.list_cached_models() == []
    assert inferna.complete(QUESTION, source, temperature=0) == ANSWER
    assert not list(empty_cache.rglob("*.incomplete"))
