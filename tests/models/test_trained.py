"""Trained models of other families, by name, give what transformers gives."""

import json

import inferna
import numpy as np
import pytest
from inferna.api import apply_chat_template
from inferna.rag import Embedder
from support import DATA, trained

pytestmark = [pytest.mark.download, pytest.mark.slow]

REFERENCE = json.loads((DATA / "trained.json").read_text())["models"]


def large(names):
    return [pytest.param(n, marks=[pytest.mark.full] * (n != trained.GRANITE)) for n in names]


@pytest.mark.parametrize("name", large(trained.WRITERS))
def test_a_language_model_at_f16(name):
    wanted, settings = REFERENCE[name], {"temperature": 0, "max_tokens": trained.STEPS}
    with inferna.LLM(f"{name}:F16", repeat_penalty=1, **settings) as model:
        assert [model.tokenize(text) for text in trained.TEXTS] == wanted["ids"]
        assert [model.detokenize(ids) for ids in wanted["ids"]] == trained.TEXTS
        prompts = list(trained.PROMPTS)
        if "chat_ids" in wanted:
            prompts.append(apply_chat_template(trained.CHAT, f"{name}:F16"))
            assert model.tokenize(prompts[-1]) == wanted["chat_ids"]
        for prompt, steps in zip(prompts, wanted["top3"], strict=True):
            for entry, top3 in zip(
                model(prompt, raw=True, logprobs=8).logprobs, steps, strict=True
            ):
                found = {top.id: top.logprob for top in entry.top_logprobs}
                assert entry.id == top3[0][0]
                assert {id: found[id] for id, _ in top3} == pytest.approx(dict(top3), abs=0.05)


@pytest.mark.parametrize("name", large(trained.EMBEDDERS))
@pytest.mark.parametrize(("file_type", "least"), [("F16", 0.999), ("Q8_0", 0.995)])
def test_an_embedder(name, file_type, least):
    with Embedder(f"{name}:{file_type}") as model:
        assert [model.tokenize(text) for text in trained.TEXTS] == REFERENCE[name]["ids"]
        vectors = model.embed_batch(trained.EMBEDDED)
    assert (vectors * np.array(REFERENCE[name]["vectors"])).sum(axis=1).min() >= least
