"""Trained models of other families, by name, give what transformers gives."""

import json

import inferna
import numpy as np
import pytest
from inferna.agents import ConstrainedAgent
from inferna.api import apply_chat_template
from inferna.rag import Embedder
from support import DATA, trained

pytestmark = [pytest.mark.download, pytest.mark.slow]

REFERENCE = json.loads((DATA / "trained.json").read_text())["models"]


def large(names):
    return [pytest.param(n, marks=[pytest.mark.full] * (n != trained.GRANITE)) for n in names]


def compare(model, prompt, steps, tolerance):
    options = {"temperature": 0, "repeat_penalty": 1, "max_tokens": trained.STEPS}
    reply = model(prompt, raw=True, logprobs=8, **options)
    for entry, top3 in zip(reply.logprobs, steps, strict=True):
        found = {top.id: top.logprob for top in entry.top_logprobs}
        assert entry.id == top3[0][0]
        assert {id: found[id] for id, _ in top3} == pytest.approx(dict(top3), abs=tolerance)


@pytest.mark.parametrize("name", large(trained.WRITERS))
def test_a_language_model_at_f16(name):
    wanted = REFERENCE[name]
    with inferna.LLM(f"{name}:F16") as model:
        assert [model.tokenize(text) for text in trained.TEXTS] == wanted["ids"]
        assert [model.detokenize(ids) for ids in wanted["ids"]] == trained.TEXTS
        for index, prompt in enumerate(trained.PROMPTS):
            compare(model, prompt, wanted["top3"][index], 0.05)


# Two experts are within 1e-5 for a token of the chat, so any 16-bit rounding can swap them.
TIED = [pytest.mark.full, pytest.mark.xfail(raises=AssertionError, reason="a tie", strict=False)]


@pytest.mark.parametrize(
    "name",
    [
        *large([trained.GRANITE, "HuggingFaceTB/SmolLM3-3B"]),
        pytest.param(trained.EXPERTS, marks=TIED),
    ],
)
def test_a_chat_at_f16(name):
    prompt = apply_chat_template(trained.CHAT, f"{name}:F16")
    with inferna.LLM(f"{name}:F16") as model:
        assert model.tokenize(prompt) == REFERENCE[name]["chat_ids"]
        # An F16 cache alone moves Granite's unlikely tokens by up to 0.06, in ggml's attention too.
        compare(model, prompt, REFERENCE[name]["top3"][-1], 0.1)
    with inferna.LLM(f"{name}:F16", cache_type="f32", flash_attn=False) as model:
        compare(model, prompt, REFERENCE[name]["top3"][-1], 0.05)


@pytest.mark.full
def test_experts_without_rounding():
    name, wanted = f"{trained.EXPERTS}:F32", REFERENCE[trained.EXPERTS]
    prompts = [*trained.PROMPTS, apply_chat_template(trained.CHAT, name)]
    with inferna.LLM(name, cache_type="f32", flash_attn=False) as model:
        assert model.tokenize(prompts[-1]) == wanted["chat_ids"]
        for prompt, steps in zip(prompts, wanted["top3"], strict=True):
            compare(model, prompt, steps, 0.002)


def test_an_agent_calls_in_granites_own_format():
    def owner(file: str) -> str:
        """The person who owns a file."""
        return "Ada"

    def age(person: str) -> int:
        """A person's age."""
        return {"Ada": 36}[person]

    with inferna.LLM(f"{trained.GRANITE}:F16") as model:
        assert model.tool_format.lstrip().startswith("<tool_call>")
        result = ConstrainedAgent(model, [owner, age]).run("How old is Ada?")
    assert "36" in result.answer and result.metrics.tool_calls == 1


@pytest.mark.full
def test_a_model_that_reasons():
    with inferna.LLM("HuggingFaceTB/SmolLM3-3B:Q4_K_M", temperature=0, max_tokens=80) as model:
        reply = model("What is 17 + 25? Give only the number.", reasoning_budget=30)
        assert "42" in reply and "think>" not in reply
        assert 20 <= len(model.tokenize(reply.reasoning)) <= 32
        assert model("Say yes.", reasoning=False).reasoning is None


@pytest.mark.parametrize("name", large(trained.EMBEDDERS))
@pytest.mark.parametrize(("file_type", "least"), [("F16", 0.999), ("Q8_0", 0.995)])
def test_an_embedder(name, file_type, least):
    with Embedder(f"{name}:{file_type}") as model:
        assert [model.tokenize(text) for text in trained.TEXTS] == REFERENCE[name]["ids"]
        vectors = model.embed_batch(trained.EMBEDDED)
    assert (vectors * np.array(REFERENCE[name]["vectors"])).sum(axis=1).min() >= least
