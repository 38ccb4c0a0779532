"""The real model gives what transformers gives."""

import json

import inferna
import pytest
from inferna.api import apply_chat_template
from support import DATA, MODEL

pytestmark = pytest.mark.download

REFERENCE = json.loads((DATA / "reference.json").read_text())
CHATS = REFERENCE["chat"]["cases"]


@pytest.fixture(scope="module")
def f16():
    with inferna.LLM(f"{MODEL}:F16") as model:
        yield model


@pytest.mark.parametrize("case", REFERENCE["tokenize"]["cases"])
def test_token_ids(llm, case):
    assert llm.tokenize(case["text"]) == case["ids"]
    assert llm.detokenize(case["ids"]) == case["text"]


@pytest.mark.parametrize("case", CHATS)
def test_chat_at_f16(f16, case):
    assert f16.tokenize(apply_chat_template(case["messages"], MODEL)) == case["prompt_ids"]
    reply = f16.chat(case["messages"], temperature=0, max_tokens=16, logprobs=8)
    assert reply == case["greedy_16"]
    assert reply.stats.prompt_tokens == len(case["prompt_ids"])
    top = {entry.id: entry.logprob for entry in reply.logprobs[0].top_logprobs}
    for token, logprob in case["first_token_top5"]:
        assert top[token] == pytest.approx(logprob, abs=0.05)


@pytest.mark.parametrize("case", CHATS)
def test_chat_at_q8_0(llm, case):
    first = llm.chat(case["messages"], temperature=0, max_tokens=1, logprobs=True).logprobs[0]
    token, logprob = case["first_token_top5"][0]
    assert (first.id, first.logprob) == (token, pytest.approx(logprob, abs=0.15))
