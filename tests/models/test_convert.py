"""Safetensors to GGUF."""

import json
import random
import signal
import subprocess

import gguf
import inferna
import pytest
from inferna import _native
from inferna.models import convert_model, model_info, remove_model, resolve_model
from support import ANSWER, DATA, MODEL, QUESTION, cli_command, partial_sizes, wait_until
from support.checkpoints import CASES, PROMPT, REFERENCE, write_checkpoint

TOP3 = REFERENCE["cases"]["qwen2"]["top3"]


@pytest.fixture
def folder(tmp_path, empty_cache):
    return write_checkpoint(tmp_path / "model")


def edit_json(path, change):
    contents = json.loads(path.read_text())
    change(contents)
    path.write_text(json.dumps(contents))


@pytest.mark.parametrize("file_type", ["F16", "BF16", "Q8_0", "Q4_0", "q4_k_m"])
def test_each_type_is_written_and_runs(folder, tmp_path, file_type):
    file = tmp_path / "out" / "m.gguf"
    convert_model(folder, file, file_type)
    assert list(file.parent.iterdir()) == [file]
    assert model_info(file)["file_type"] == file_type.upper()
    assert gguf.GGUFReader(file).get_field("inferna.converter.version").contents() == 1
    reply = inferna.complete(PROMPT, file, raw=True, max_tokens=1, logprobs=20)
    token, logprob = TOP3[0][0]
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

    second = TOP3[1][0][0]
    defaults = {"do_sample": True, "temperature": 5, "top_k": 1, "eos_token_id": [second]}
    (folder / "generation_config.json").write_text("\ufeff" + json.dumps(defaults))
    reply = ask()
    assert (reply.stats.generated_tokens, reply.finish_reason) == (1, "stop")


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"architectures": ["OlmoForCausalLM"]}, "OlmoForCausalLM.*language models.*Granite.*GGUF"),
        ({"architectures": ["MPNetModel"]}, "MPNetModel.*embedders and rerankers.*XLM-RoBERTa"),
        ({"architectures": ["Wav2Vec2ForCTC"]}, "speech models.*Whisper"),
        ({"architectures": ["Qwen2ForSequenceClassification"]}, "2 labels"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
        ({"quantization_config": {"bits": 4}}, "already quantised.*GGUF repository"),
        ({"use_sliding_window": True}, "use_sliding_window"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, "dynamic"),
        ({"num_attention_heads": 0}, "impossible num_attention_heads"),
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
    ("case", "changes", "says"),
    [
        ("qwen3-moe", {"norm_topk_prob": False}, "norm_topk_prob"),
        ("qwen3-moe", {"mlp_only_layers": [0]}, "mlp_only_layers"),
        ("qwen3-moe", {"num_experts_per_tok": 5}, "impossible num_experts_per_tok"),
        ("smollm3", {"no_rope_layers": [1, 0, 1, 0]}, "no_rope_layers"),
        ("granite-hybrid", {"mamba_n_groups": 2}, "mamba_n_groups"),
        ("granite-hybrid", {"layer_types": ["mamba", "mlp", "mamba"]}, 'type "mlp"'),
        ("gemma3", {"attn_logit_softcapping": 50}, "attn_logit_softcapping"),
        ("gemma4-moe", {"num_kv_shared_layers": 1}, "num_kv_shared_layers"),
        ("gpt2", {"activation_function": "relu"}, "activation_function"),
        ("llama2", {"architectures": ["LlamaBidirectionalModel"]}, "LlamaBidirectionalModel"),
    ],
    ids=str,
)
def test_a_setting_that_llama_cpp_would_ignore_is_refused(tmp_path, case, changes, says):
    with pytest.raises(inferna.InvalidModelError, match=says):
        convert_model(write_checkpoint(tmp_path / "m", case, **changes), tmp_path / "m.gguf")


@pytest.mark.parametrize(
    ("file", "change", "says"),
    [
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "pools by.*max"),
        ("2_Dense/config.json", {"use_residual": True}, "use_residual"),
        ("2_Dense/config.json", {"activation_function": "torch.nn.Mish"}, "Mish"),
        ("2_Dense/config.json", {"out_features": 8}, r"shape \[48, 64\]"),
    ],
)
def test_a_module_that_cannot_be_run_is_refused(tmp_path, empty_cache, file, change, says):
    folder = write_checkpoint(tmp_path / "m", "bert-unigram")
    resolve_model(folder)
    edit_json(folder / file, lambda settings: settings.update(change))
    with pytest.raises(inferna.InvalidModelError, match=says):
        resolve_model(folder)


@pytest.mark.parametrize("case", CASES)
def test_any_settings_convert_or_are_refused(tmp_path, case):
    """Each of a few settings in turn gets a value of the wrong size or type."""
    folder, rng = write_checkpoint(tmp_path / "m", case), random.Random(case)
    odd = [0, 1, 3, -1, 2**24, 2**40, 0.5, 1e39, None, True, "x", [], [0], {}]
    for _ in range(12):
        config = json.loads(json.dumps(REFERENCE["cases"][case]["saved_config"]))
        settings = config.get("text_config", config)
        settings[rng.choice(sorted(settings))] = rng.choice(odd)
        (folder / "config.json").write_text(json.dumps(config))
        try:
            convert_model(folder, tmp_path / "m.gguf")
        except inferna.InvalidModelError as error:
            assert str(folder) in str(error)
        else:
            assert model_info(tmp_path / "m.gguf")["parameters"] > 0


@pytest.mark.parametrize("source", ["safetensors", "gguf"])
def test_quantizing_reports_its_progress_and_can_be_stopped(folder, tmp_path, source):
    model, seen = folder if source == "safetensors" else resolve_model(f"{folder}:F16"), []

    def stop(stage, name, done, total):
        seen.append((name, done, total))
        raise KeyboardInterrupt

    (tmp_path / "out").mkdir()
    with pytest.raises(KeyboardInterrupt):
        _native.convert(model, tmp_path / "out" / "m.gguf", "Q4_K_M", stop)
    ((name, done, total),) = seen
    assert name == "Q4_K_M" and 0 < done < total / 2
    assert not list((tmp_path / "out").iterdir())


def test_a_file_from_the_first_converter_loads_and_shares_its_states(folder, tmp_path):
    """A saved state holds the fingerprint of its model, so a language model must not change."""
    assert resolve_model(folder).name.endswith("-v1-Q8_0.gguf")
    embedder = write_checkpoint(tmp_path / "embedder", "qwen3-embedding")
    assert resolve_model(embedder).name.endswith("-v2-Q8_0.gguf")
    with inferna.LLM(DATA / "converted-v1.bin") as old, inferna.LLM(folder) as new:
        wanted = old(PROMPT, raw=True, temperature=0, max_tokens=4)
        old.save_state(tmp_path / "state", PROMPT, raw=True)
        new.load_state(tmp_path / "state")
        reply = new(PROMPT, raw=True, temperature=0, max_tokens=4)
    assert reply == wanted and reply.stats.cached_tokens > 0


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
        wait_until(lambda: any(size > 9e6 for size in partial_sizes(empty_cache)))
        child.kill()
    assert child.returncode == -signal.SIGKILL and inferna.list_cached_models() == []
    assert inferna.complete(QUESTION, source, temperature=0) == ANSWER
    assert not list(empty_cache.rglob("*.incomplete"))
