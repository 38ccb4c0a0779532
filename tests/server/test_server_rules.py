"""What a client gets when a value fails the check that follows the sampler."""

import json

import inferna
import pytest
from support import formats, tiny, user
from support.servers import CHAT, events, refusal, serve

TWINS = {"type": "array", "items": {"type": "string"}, "minItems": 2, "uniqueItems": True}
SCHEMA = {"type": "object", "properties": {"tags": TWINS}, "required": ["tags"]}
ASK = {"messages": [user("a")], "max_tokens": 99}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Its model writes two equal strings."""
    file = tiny.random_model(tmp_path_factory.mktemp("tiny") / "m.gguf", suppress=False)
    bias = formats.bias({'"': 90, "]}": 60})
    options = {"template": formats.TEMPLATES["json"], "temperature": 0, "logit_bias": bias}
    with inferna.LLM(file, **options) as llm, serve(llm) as running:
        yield running


def test_an_invalid_answer_is_an_error(client):
    ask = ASK | {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}
    whole = client.post(CHAT, json=ask)
    assert "non-unique" in refusal(whole, 500) and whole.json()["error"]["code"] == "invalid_output"
    streamed = [e for e in events(client.post(CHAT, json=ask | {"stream": True})) if e != "[DONE]"]
    assert "non-unique" in streamed[-1]["error"]["message"]
    assert not any(chunk["choices"][0]["finish_reason"] for chunk in streamed[:-1])


@pytest.mark.parametrize(
    ("path", "tool", "choice"),
    [
        (CHAT, {"name": "f", "parameters": SCHEMA}, "f"),
        ("/v1/messages", {"name": "f", "input_schema": SCHEMA}, {"type": "tool", "name": "f"}),
    ],
)
def test_an_invalid_call_reaches_the_client_unless_it_is_strict(client, path, tool, choice):
    def ask(**more):
        return client.post(path, json=ASK | {"tools": [tool | more], "tool_choice": choice})

    reply = ask().json()
    if path == CHAT:
        (call,) = reply["choices"][0]["message"]["tool_calls"]
        assert json.loads(call["function"]["arguments"]) == {"tags": ["", ""]}
    else:
        assert reply["content"][0]["input"] == {"tags": ["", ""]}
    assert "the call to f does not fit" in refusal(ask(strict=True), 500)
