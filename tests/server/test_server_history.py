"""What agents send back of a conversation gets an answer, and what they wait for is streamed."""

import json

import pytest
from support import ANSWER, QUESTION, user
from support.servers import CHAT, HELLO, events, refusal, serve

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}
PDF = {"type": "document", "source": {"type": "base64", "data": "AA=="}}
TIDE = {"type": "text", "text": "High at noon."}
STORY = {"type": "string", "minLength": 100, "maxLength": 120}
SAVE = {
    "name": "save",
    "parameters": {"type": "object", "properties": {"text": STORY}, "required": ["text"]},
}


@pytest.fixture(scope="module")
def client(llm):
    with serve(llm, temperature=0) as running:
        yield running


def after_a_call(*blocks):
    call = {"type": "tool_use", "id": "t1", "name": "tide", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": list(blocks)}
    return [user("Tide?"), {"role": "assistant", "content": [call]}, user([result])]


def count(client, messages):
    answer = client.post("/v1/messages/count_tokens", json={"messages": messages})
    return answer.raise_for_status().json()["input_tokens"]


@pytest.mark.parametrize(
    ("block", "text"),
    [
        (
            {"type": "search_result", "source": "notes", "title": "Tides", "content": [TIDE]},
            "Tides\nnotes\nHigh at noon.",
        ),
        ({"type": "document", "source": {"type": "content", "content": [TIDE]}}, "High at noon."),
        ({"type": "tool_reference", "tool_name": "tide"}, "The tool tide is available."),
        (IMAGE, "[Left out, since this model cannot read it: image]"),
        (PDF, "[Left out, since this model cannot read it: document]"),
    ],
)
def test_a_block_of_a_result_is_read_or_noted(client, block, text):
    expected = count(client, after_a_call({"type": "text", "text": text}))
    assert count(client, after_a_call(block)) == expected


@pytest.mark.parametrize(("block", "message"), [(IMAGE, "no projector"), (PDF, "document")])
def test_an_unreadable_attachment_is_refused_once_and_then_noted(client, block, message):
    ask = {"messages": [user([block])], "max_tokens": 1}
    assert message in refusal(client.post("/v1/messages", json=ask))
    ask["messages"].append(user("Never mind."))
    assert client.post("/v1/messages", json=ask).is_success


@pytest.mark.parametrize("arguments", ['{"port": "Bre', "", "null", "[]", 7])
def test_arguments_that_were_cut_off_do_not_end_a_conversation(client, arguments):
    call = {"id": "c", "type": "function", "function": {"name": "tide", "arguments": arguments}}
    result = {"role": "tool", "tool_call_id": "c", "content": "Bad arguments."}
    messages = [user("Tide?"), {"role": "assistant", "tool_calls": [call]}, result]
    assert client.post(CHAT, json={"messages": messages, "max_tokens": 1}).is_success


def test_half_an_emoji_and_hints_are_harmless(client):
    hints = {"keep_alive": "soon", "ttl": 60, "cache_prompt": True, "num_ctx": 4, "think": False}
    usages = [
        client.post(
            "/chat/completions", content=json.dumps(HELLO | hints | {"messages": [user(text)]})
        ).json()["usage"]["prompt_tokens"]
        for text in ("a\ud83d", "a\ufffd")
    ]
    assert usages[0] == usages[1]


def test_namespaces_may_share_a_name_and_come_as_items(client):
    spaces = [
        {"type": "namespace", "name": name, "tools": [{"type": "function", "name": "ring"}]}
        for name in ("bell", "phone")
    ]
    items = [
        {"type": "additional_tools", "role": "developer", "tools": spaces},
        user("Ring."),
        {"type": "web_search_call", "status": "completed"},
        {
            "type": "function_call",
            "call_id": "c",
            "name": "ring",
            "namespace": "bell",
            "arguments": "{}",
        },
        {"type": "function_call_output", "call_id": "c", "output": [{"type": "input_file"}]},
    ]
    choice = {"type": "function", "name": "ring", "namespace": "phone"}
    ask = {"input": items, "tools": spaces[:1], "tool_choice": choice}
    [call] = client.post("/v1/responses", json=ask).raise_for_status().json()["output"]
    assert (call["namespace"], call["name"]) == ("phone", "ring")


def test_a_response_follows_a_stored_one(client):
    def respond(**ask):
        return client.post("/v1/responses", json={"max_output_tokens": 20} | ask)

    first = respond(input=QUESTION).json()
    followed = respond(input="And Italy?", previous_response_id=first["id"]).json()
    spelt = respond(
        input=[user(QUESTION), *first["output"], user("And Italy?")], store=False
    ).json()
    assert followed["usage"]["input_tokens"] == spelt["usage"]["input_tokens"]
    assert followed["previous_response_id"] == first["id"]
    assert "previous_response_id" in refusal(respond(input="a", previous_response_id=spelt["id"]))


def test_a_last_reply_is_continued(client):
    ask = {"messages": [user(QUESTION), {"role": "assistant", "content": "The capital of"}]}
    assert client.post("/v1/messages", json=ask).json()["content"][0]["text"] == " France is Paris."
    [choice] = client.post(CHAT, json=ask | {"continue_final_message": True}).json()["choices"]
    assert choice["message"]["content"] == " France is Paris."
    ask["messages"][1]["content"] = ""
    assert client.post("/v1/messages", json=ask).json()["content"][0]["text"] == ANSWER


@pytest.mark.parametrize(
    ("path", "ask", "piece"),
    [
        (
            CHAT,
            {
                "messages": [user("Save a story.")],
                "tools": [{"function": SAVE}],
                "tool_choice": "save",
            },
            lambda e: (
                e["choices"][0]["delta"]
                .get("tool_calls", [{}])[0]
                .get("function", {})
                .get("arguments")
            ),
        ),
        (
            "/v1/messages",
            {
                "messages": [user("Save a story.")],
                "tools": [{"name": "save", "input_schema": SAVE["parameters"]}],
                "tool_choice": {"type": "tool", "name": "save"},
            },
            lambda e: e.get("delta", {}).get("partial_json"),
        ),
        (
            "/v1/responses",
            {"input": "Save a story.", "tools": [SAVE], "tool_choice": "save"},
            lambda e: e.get("delta"),
        ),
    ],
)
def test_arguments_are_streamed_as_they_are_written(client, path, ask, piece):
    streamed = events(client.post(path, json=ask | {"stream": True}))
    pieces = [piece(event) or "" for event in streamed if event != "[DONE]"]
    assert 100 <= len(json.loads("".join(pieces))["text"]) <= 120 and max(map(len, pieces)) < 20


def test_a_custom_tools_text_is_streamed_without_its_escapes(client):
    rule = {"type": "grammar", "syntax": "regex", "definition": r'(say "[a-z]{3}"\n){3}'}
    ask = {
        "input": "Hi",
        "tools": [{"type": "custom", "name": "run", "format": rule}],
        "tool_choice": "run",
        "stream": True,
    }
    *streamed, last = events(client.post("/v1/responses", json=ask))
    pieces = [event["delta"] for event in streamed if event.get("delta")]
    assert "".join(pieces) == last["response"]["output"][0]["input"]
    assert len(pieces) > 5 and "".join(pieces).count('"\n') == 3


def test_a_call_that_is_cut_short_is_never_done(client):
    ask = {
        "input": "Save a story.",
        "tools": [SAVE],
        "tool_choice": "save",
        "max_output_tokens": 30,
    }
    streamed = events(client.post("/v1/responses", json=ask | {"stream": True}))
    kinds = [event["type"].removeprefix("response.") for event in streamed]
    assert kinds[-2:] == ["function_call_arguments.delta", "incomplete"]
    assert streamed[-1]["response"]["output"] == []


def test_log_probabilities_come_with_their_tokens(client):
    ask = {"messages": [user(QUESTION)], "logprobs": True, "stream": True}
    choices = [chunk["choices"][0] for chunk in events(client.post(CHAT, json=ask))[1:-2]]
    assert [c["logprobs"]["content"][0]["token"] for c in choices] == [
        c["delta"]["content"] for c in choices
    ]
    ask = {"prompt": "1, 2, 3,", "logprobs": 1, "max_tokens": 3, "stream": True}
    choices = [
        chunk["choices"][0] for chunk in events(client.post("/v1/completions", json=ask))[:3]
    ]
    assert [c["logprobs"]["text_offset"] for c in choices] == [[0], [1], [2]]


def test_scores_have_a_limit(client):
    ask = {"prompt": [[5] * 1000] * 11, "echo": True, "logprobs": 99, "max_tokens": 0}
    assert "1000000" in refusal(client.post("/v1/completions", json=ask), 413)


@pytest.mark.parametrize("max_tokens", [0, 1])
def test_echo_scores_text_and_token_ids(client, llm, max_tokens):
    text = "The capital of France is Paris"
    [expected] = llm.score([text])
    assert client.get("/tokenizer_info").json()["eos_token"] == "<|im_end|>"
    for prompt in (text, llm.tokenize(text), [llm.tokenize(text)]):
        ask = {"prompt": prompt, "echo": True, "logprobs": 1, "max_tokens": max_tokens}
        [choice] = client.post("/v1/completions", json=ask).json()["choices"]
        first, *rest = choice["logprobs"]["token_logprobs"]
        assert (first, len(rest), choice["text"][: len(text)]) == (None, 5 + max_tokens, text)
        assert rest[:5] == pytest.approx([token.logprob for token in expected], abs=0.1)
