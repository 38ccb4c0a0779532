"""Embedders and rerankers, against sentence-transformers' answers."""

import asyncio
import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import inferna
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from inferna.models import resolve_model
from inferna.rag import DEFAULT_MODEL, DEFAULT_RERANKER, Embedder, Reranker
from support import ROOT, cli, output, python
from support.selection import needs_shared
from support.sound import SENTENCES
from tokenizers import Tokenizer

pytestmark = pytest.mark.download

REFERENCE = ROOT.parent / "shared" / "reference" / "text.json"


def cosines(a, b):
    return (np.asarray(a) * np.asarray(b)).sum(axis=-1)


@needs_shared
@pytest.mark.parametrize(("kind", "least"), [("F16", 0.999), ("Q8_0", 0.995)])
@pytest.mark.parametrize("kernels", [None, False])
def test_vectors_match_the_reference(kind, least, kernels):
    cases = json.loads(REFERENCE.read_text())["embed"]["cases"]
    with Embedder(f"{DEFAULT_MODEL}:{kind}", kernels=kernels) as model:
        vectors = model.embed_batch([case["text"] for case in cases])
    assert vectors.dtype == np.float32
    assert cosines(vectors, [case["vector"] for case in cases]).min() >= least


def test_a_cross_encoder_gives_the_reference_logits():
    query = "How long is the warranty?"
    wanted = {
        "Our office is closed on Sundays.": -11.133,
        "The warranty lasts 36 months from delivery.": 8.921,
        "Warranty claims need a receipt.": -6.447,
    }
    with Reranker() as reranker:
        assert {text: reranker.score(query, text) for text in wanted} == pytest.approx(
            wanted, abs=0.3
        )
        ranked = reranker.rerank(query, wanted.keys())
        assert [entry.position for entry in ranked] == [1, 2, 0]
        assert {entry.text: entry.score for entry in ranked} == pytest.approx(wanted, abs=0.3)
        assert asyncio.run(reranker.arerank(query, list(wanted), 1))[0].position == 1
        with pytest.raises(inferna.InvalidArgumentError, match=r"documents\[1\].*512"):
            reranker.rerank(query, ["a", "word " * 600])
        assert len(reranker.rerank("why " * 600, ["word " * 600], truncate=True)) == 1


def test_any_script_gets_the_reference_tokens(embedder):
    reference = Tokenizer.from_file(hf_hub_download(DEFAULT_MODEL, "tokenizer.json"))
    reference.no_padding()
    texts = [
        "Crème brûlée İstanbul ǅ",
        "한국어 문장",
        "がぎぐ カタカナ",
        "नमस्ते दुनिया",
        "مَرْحَبًا",
        "ภาษาไทย",
        "Ελληνικά Привет",
    ]
    for text in [*texts, "Tiếng Việt", "a\0b\u200dc ## ##a ▁x 🦀", "x" * 200]:
        assert embedder.tokenize(text) == reference.encode(text, add_special_tokens=False).ids
    assert reference.token_to_id("[SEP]") not in embedder.tokenize("a [SEP] b")


@pytest.mark.usefixtures("needs_avx2")
@pytest.mark.parametrize(("kernels", "least"), [(True, 0.9999), (False, 0.995)])
def test_a_vector_does_not_depend_on_its_company(kernels, least):
    rng, words = random.Random(0), " ".join(SENTENCES).split()
    texts = [" ".join(rng.choices(words, k=int(rng.paretovariate(0.7)) % 300)) for _ in range(300)]

    async def tasks():
        doomed = asyncio.create_task(embedder.aembed_batch(["word " * 400] * 2000))
        vectors = await asyncio.gather(*map(embedder.aembed, texts[:20]))
        doomed.cancel()
        return vectors

    with Embedder(kernels=kernels) as embedder, ThreadPoolExecutor(8) as pool:
        together, order = embedder.embed_batch(texts), rng.sample(range(300), 300)
        shuffled = embedder.embed_batch([texts[i] for i in order])
        assert cosines(shuffled, together[order]).min() > least
        assert cosines(list(pool.map(embedder.embed, texts)), together).min() > least
        assert cosines(asyncio.run(tasks()), together[:20]).min() > least
        assert embedder.embed_batch([]).shape == (0, 384)


def test_long_texts(embedder):
    text = " ".join(SENTENCES * 2)
    with Embedder(n_batch=32) as narrow:
        assert cosines(narrow.embed(text), embedder.embed(text)) > 0.9999
    with pytest.raises(inferna.InvalidArgumentError, match=r"texts\[2\]: makes 602 tokens.*512"):
        embedder.embed_batch(["a", "b", "word " * 600])
    assert (
        cosines(embedder.embed("word " * 600, truncate=True), embedder.embed("word " * 510))
        > 0.9999
    )


def test_pooling_and_prefixes_come_from_the_models_files(embedder, tmp_path):
    resolve_model(DEFAULT_MODEL)
    folder = shutil.copytree(
        Path(hf_hub_download(DEFAULT_MODEL, "config.json")).parent, tmp_path / "m"
    )
    (folder / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')
    (folder / "config_sentence_transformers.json").write_text('{"prompts": {"query": "find: "}}')
    with Embedder(folder) as model:
        assert (model.pooling, embedder.pooling) == ("cls", "mean")
        assert (
            cosines(
                model.embed("a cat", kind="query"), embedder.embed("find: a cat", pooling="cls")
            )
            > 0.9999
        )
        assert (
            cosines(model.embed("a cat", kind="document", pooling="mean"), embedder.embed("a cat"))
            > 0.9999
        )
        assert cosines(model.embed("a cat"), embedder.embed("a cat")) < 0.9
    inferna.models.remove_model(folder)
    with Embedder("intfloat/e5-small-v2", document_prefix="text: ") as e5:
        assert cosines(e5.embed("a cat", kind="query"), e5.embed("query: a cat")) > 0.9999
        assert cosines(e5.embed("a cat", kind="document"), e5.embed("text: a cat")) > 0.9999
        assert (
            e5.embed_batch(SENTENCES, kind="document")
            @ e5.embed("When does the ferry go?", kind="query")
        ).argmax() == 0
        assert abs(np.linalg.norm(e5.embed("a cat", normalize=False)) - 1) > 0.5


@pytest.mark.parametrize("pooling", ["mean", "last", "cls"])
def test_a_language_model_reads_a_long_text_in_parts(tiny_file, pooling):
    texts = ["abc" * 200, "short"]
    with (
        Embedder(tiny_file, pooling=pooling, n_batch=1024) as whole,
        Embedder(tiny_file, pooling=pooling, n_batch=64) as parts,
    ):
        assert cosines(whole.embed_batch(texts), parts.embed_batch(texts)).min() > 0.999
        assert len(whole.tokenize("</s>")) > 2


def test_the_cache():
    with Embedder(cache_size=2) as model:
        first = model.embed("a")
        first[:] = 0
        assert model.embed("a").any() and model.cache_info() == (1, 1, 2, 1)
        assert cosines(model.embed("a", pooling="cls"), model.embed("a")) < 0.9
        model.embed_batch(["b", "c"])
        model.embed("a")
        assert model.cache_info() == (2, 5, 2, 2)
        with pytest.raises(inferna.InvalidArgumentError, match=r"texts\[1\]"):
            model.embed_batch(["a", None])
    with pytest.raises(inferna.ClosedError):
        model.embed("new")


def test_the_wrong_thing_is_named(embedder):
    for call, cause in [
        (lambda: embedder.embed_batch("one text"), "texts: must be a list"),
        (lambda: embedder.embed("a", pooling="max"), "pooling"),
        (lambda: embedder.embed("a", normalise=True), "did you mean normalize"),
        (lambda: embedder.embed("a", n_threads=1), "n_threads"),
        (lambda: embedder.embed("\ud800"), "surrogate"),
        (lambda: Embedder(DEFAULT_RERANKER), "is a reranker"),
        (lambda: Reranker(DEFAULT_MODEL), "not a reranker"),
        (lambda: inferna.LLM(DEFAULT_MODEL), "embedding model"),
        (lambda: inferna.Context(inferna.Model(DEFAULT_MODEL)), "embeddings: must be set"),
    ]:
        with pytest.raises(inferna.InfernaError, match=cause):
            call()


def test_a_context_and_the_command_use_the_same_code(embedder):
    wanted = embedder.embed("Hello world")
    context = inferna.Context(inferna.Model(DEFAULT_MODEL), inferna.ContextParams(embeddings=True))
    assert cosines(context.get_embedding("Hello world"), wanted) > 0.9999
    with pytest.raises(inferna.InvalidArgumentError, match="no sequences"):
        context.decode([1])
    assert cosines(json.loads(output(cli("embed", DEFAULT_MODEL, "Hello world"))), wanted) > 0.9999
    assert output(cli("embed", "--dim")) == "384"
    ranked = output(
        cli(
            "embed",
            "--similarity",
            "cats",
            "--threshold",
            "0.5",
            stdin="tax law\r\n\r\nkittens\r\n",
        )
    )
    assert [line.split("\t")[1] for line in ranked.splitlines()] == ["kittens"]


def test_a_script_may_end_in_the_middle_of_a_batch():
    code = """
        import threading, time
        from inferna.rag import Embedder
        model = Embedder()
        def work():
            try:
                model.embed_batch(["word " * 400] * 500)
            except Exception:
                pass
        threading.Thread(target=work, daemon=True).start()
        time.sleep(1)
        print("done")
    """
    assert output(python(code)) == "done"
