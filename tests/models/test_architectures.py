"""Each architecture computes what transformers does, on seeded weights."""

import json

import gguf
import inferna
import numpy as np
import psutil
import pytest
from inferna.models import convert_model, model_info, resolve_model
from inferna.rag import Embedder, Reranker
from safetensors.numpy import load_file, save_file
from support.architectures import ADAPTERS, EMBEDDERS, RERANKERS, TEXT
from support.checkpoints import (
    CASES,
    CHATML,
    PROMPT,
    REFERENCE,
    STEPS,
    TEXTS,
    TURNS,
    write_adapter,
    write_checkpoint,
)
from support.vocabularies import vocabulary

pytestmark = pytest.mark.usefixtures("empty_cache")

EXACT = {"cache_type": "f32", "flash_attn": False}
YES, NO = map(vocabulary("qwen2").token_to_id, ["yes", "no"])
GREEDY = {"raw": True, "temperature": 0, "max_tokens": STEPS, "logprobs": 3}


def assert_follows(reply, top3, case):
    # ggml looks GELU up in a table of 16-bit floats.
    within = 0.02 if case.startswith(("gemma", "gpt2")) else 2e-3
    assert len(reply.logprobs) == STEPS or (reply.finish_reason == "stop" and reply.logprobs)
    for entry, wanted in zip(reply.logprobs, top3, strict=False):
        found = {top.id: top.logprob for top in entry.top_logprobs}
        assert found == pytest.approx(dict(wanted), abs=within)


@pytest.fixture(params=["as published", "as transformers saves it"])
def folder(request, tmp_path, case):
    """The two spell many settings differently. llama.cpp reads meaning into some folders' names."""
    folder = write_checkpoint(tmp_path / case, case)
    if "saves" in request.param:
        (folder / "config.json").write_text(json.dumps(REFERENCE["cases"][case]["saved_config"]))
    return folder


@pytest.mark.parametrize("case", TEXT)
def test_a_language_model(folder, case):
    tokenizer = vocabulary(TEXT[case].vocabulary)
    with inferna.LLM(f"{folder}:F32", **EXACT) as model:
        reply = model(PROMPT, **GREEDY)
        for text in (PROMPT, TURNS, " the"):
            assert model.tokenize(text) == tokenizer.encode(text, add_special_tokens=False).ids
        assert model.detokenize(model.tokenize(PROMPT)) == PROMPT
        assert model.get_chat_template() == CHATML
    assert reply.stats.prompt_tokens == len(tokenizer.encode(PROMPT).ids)
    assert_follows(reply, REFERENCE["cases"][case]["top3"], case)


@pytest.mark.parametrize("case", TEXT)
def test_a_quantized_language_model_is_near(tmp_path, case):
    """Some tensors have to stay in floats, or ggml aborts."""
    folder = write_checkpoint(tmp_path / "model", case)

    def predictions(file_type):
        options = GREEDY | {"logprobs": 20, "max_tokens": 1, "ignore_eos": True}
        with inferna.LLM(f"{folder}:{file_type}") as model:
            replies = [model(PROMPT[: len(PROMPT) * n // 9], **options) for n in range(1, 10)]
        return [{top.id: top.logprob for top in r.logprobs[0].top_logprobs} for r in replies]

    exact = [max(wanted.items(), key=lambda top: top[1]) for wanted in predictions("F32")]
    for file_type in ("Q8_0", "Q6_K"):
        pairs = zip(exact, predictions(file_type), strict=True)
        errors = [abs(found[token] - logprob) for (token, logprob), found in pairs]
        # Rounding can swap an expert, which moves a single prediction far.
        assert np.median(errors) < 0.25


@pytest.mark.parametrize("case", EMBEDDERS)
def test_an_embedder(folder, case):
    tokenizer = vocabulary(CASES[case].vocabulary)
    with Embedder(f"{folder}:F32", n_batch=64) as model:
        for kind, wanted in REFERENCE["cases"][case]["vectors"].items():
            vectors = model.embed_batch(TEXTS, kind=None if kind == "none" else kind)
            assert vectors == pytest.approx(np.array(wanted), abs=3e-3)
        text = " ".join(TEXTS[1:])
        assert model.tokenize(text) == tokenizer.encode(text, add_special_tokens=False).ids
        assert tokenizer.token_to_id("<s>") not in model.tokenize("a<s> <s>")
    with pytest.raises(inferna.InvalidModelError, match="embedding model"):
        inferna.LLM(f"{folder}:F32")


@pytest.mark.parametrize("case", RERANKERS)
def test_a_reranker(folder, case):
    with Reranker(f"{folder}:F32", n_batch=64) as model:
        scores = [entry.score for entry in sorted(model.rerank(TEXTS[0], TEXTS))]
        assert scores == pytest.approx(REFERENCE["cases"][case]["scores"], abs=0.02)
        with pytest.raises(inferna.InvalidArgumentError, match=r"documents\[1\]"):
            model.rerank("it", ["a", "tin " * 600])
        assert len(model.rerank("why " * 600, ["tin " * 600], truncate=True)) == 1
    with pytest.raises(inferna.InvalidModelError, match="is a reranker"):
        Embedder(f"{folder}:F32")


def with_classifier(file, path, template):
    """As llama.cpp's script writes a reranker: with the output layer's rows for yes and no."""
    reader, writer = gguf.GGUFReader(file), gguf.GGUFWriter(path, "qwen3")
    for key, field in reader.fields.items():
        if key.startswith(("qwen3.", "tokenizer.")):
            writer.add_key_value(key, field.contents(), field.types[0], field.types[-1])
    writer.add_pooling_type(gguf.PoolingType.RANK)
    writer.add_classifier_output_labels(["yes", "no"])
    writer.add_string("tokenizer.chat_template.rerank", template)
    for tensor in reader.tensors:
        is_output = tensor.name == "output.weight"
        name = "cls.output.weight" if is_output else tensor.name
        writer.add_tensor(name, tensor.data[[YES, NO]] if is_output else tensor.data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_qwen3s_reranker_scores_the_log_odds_of_yes(tmp_path):
    """Its folder says what it is for only by its name."""
    folder = write_checkpoint(tmp_path / "Qwen3-Reranker", "qwen3", max_position_embeddings=1024)
    file = resolve_model(f"{folder}:F32")
    prompt = (
        "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query "
        'and the Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>\n'
        "<|im_start|>user\n<Instruct>: Given a web search query, retrieve relevant passages that "
        "answer the query\n<Query>: the tin?\n<Document>: the end<|im_end|>\n"
        "<|im_start|>assistant\n<think>\n\n</think>\n\n"
    )
    model = inferna.Model(file)
    context = inferna.Context(model, inferna.ContextParams(n_ctx=1024))
    context.decode(vocabulary("qwen2").encode(prompt).ids)
    wanted = context.logits()[YES] - context.logits()[NO]
    template = prompt.replace("the tin?", "{query}").replace("the end", "{document}")
    for model in (file, with_classifier(file, tmp_path / "ranks.gguf", template)):
        with Reranker(model, n_batch=128) as reranker:
            assert reranker.score("the tin?", "the end") == pytest.approx(wanted, abs=0.02)


def test_an_encoder_keeps_no_logits(tmp_path):
    """They would be a gigabyte here."""
    folder = write_checkpoint(
        tmp_path / "model", "modernbert", vocab_size=2**17, max_position_embeddings=2048
    )
    weights = load_file(folder / "model.safetensors")
    name = "embeddings.tok_embeddings.weight"
    save_file(weights | {name: np.resize(weights[name], (2**17, 64))}, folder / "model.safetensors")
    with Embedder(folder) as model:
        before = psutil.Process().memory_info().rss
        model.embed("a" * 2000)
        assert psutil.Process().memory_info().rss - before < 400e6


@pytest.mark.parametrize("case", ADAPTERS)
def test_a_peft_adapter(tmp_path, case):
    base = write_checkpoint(tmp_path / "model", case)
    adapter = write_adapter(tmp_path / "v1.0", case, base_model_name_or_path=str(base))
    convert_model(adapter, tmp_path / "file.gguf")
    with inferna.LLM(f"{base}:F32", lora=[adapter, tmp_path / "file.gguf"], **EXACT) as model:
        for name in ("v1.0", "file"):
            reply = model(PROMPT, adapters=name, **GREEDY)
            assert_follows(reply, REFERENCE["adapters"][case]["top3"], case)


@pytest.mark.parametrize(
    ("base", "case", "changes", "says"),
    [
        ("qwen3", "qwen3", {"use_dora": True}, "use_dora.*merge it"),
        ("qwen3", "qwen3", {"init_lora_weights": "pissa_niter_4"}, "init_lora_weights"),
        ("qwen3", "qwen3", {"peft_type": "IA3"}, "peft_type"),
        ("qwen2", "qwen3", {}, r"k_proj.*shape \[64, 4\]"),
        ("llama3", "llama2", {}, "adapts .*lm_head"),
        ("qwen3", "gpt2", {}, "adapts .*c_attn"),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused(tmp_path, base, case, changes, says):
    adapter = write_adapter(tmp_path / "adapter", case, **changes)
    with pytest.raises(inferna.InvalidModelError, match=says):
        inferna.LLM(write_checkpoint(tmp_path / "model", base), lora=adapter)
    with pytest.raises(inferna.InvalidModelError, match=r"is a LoRA adapter.*`lora`"):
        inferna.LLM(adapter)


@pytest.mark.parametrize("case", ["mistral", "phi3"])
def test_a_window_that_cannot_slide_ends_the_context(tmp_path, case, caplog):
    folder = write_checkpoint(tmp_path / "model", case, sliding_window=300)
    assert model_info(folder)["context_length"] == 300
    assert "context is 300 tokens, not 512" in caplog.text


def test_an_adapter_is_found_on_the_hub_and_then_in_the_cache(tmp_path, hub, monkeypatch):
    hub.add("acme/pirate", write_adapter(tmp_path / "adapter", "qwen3"))
    base = write_checkpoint(tmp_path / "model", "qwen3")
    for offline in "01":
        monkeypatch.setenv("HF_HUB_OFFLINE", offline)
        with inferna.LLM(f"{base}:F32", lora="acme/pirate", **EXACT) as model:
            assert model.adapters == {"pirate": 1}
            assert_follows(model(PROMPT, **GREEDY), REFERENCE["adapters"]["qwen3"]["top3"], "qwen3")


@pytest.mark.parametrize("case", ["bert-unigram", "embeddinggemma"])
def test_an_embedders_modules_are_fetched_from_the_hub(tmp_path, hub, case):
    hub.add("acme/vectors", write_checkpoint(tmp_path / "model", case))
    wanted = np.array(REFERENCE["cases"][case]["vectors"]["none"])
    with Embedder("acme/vectors") as model:
        assert (model.embed_batch(TEXTS) * wanted).sum(axis=1).min() > 0.99
