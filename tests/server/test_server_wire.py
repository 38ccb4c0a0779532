"""What goes over the wire: each field is honoured or refused, and streams keep their form."""

import http.server
import json
import subprocess
import sys
from pathlib import Path

import inferna
import pytest
from support import sound, tiny, user, wait_until, wait_until_idle
from support.hub import serving
from support.servers import (
    CHAT,
    EMBEDDER,
    ENDLESS,
    HELLO,
    RERANKER,
    connect,
    events,
    raw_request,
    refusal,
    serve,
)

ROUTES = {
    CHAT: HELLO,
    "/v1/messages": HELLO,
    "/v1/responses": {"input": "Hello", "max_output_tokens": 4},
    "/v1/completions": {"prompt": "Hello", "max_tokens": 4},
}


@pytest.fixture(scope="module")
def client(llm):
    with serve(llm) as running:
        yield running


@pytest.mark.parametrize("path", [CHAT, "/v1/completions"])
def test_usage_is_streamed_only_when_asked(client, path):
    ask = ROUTES[path] | {"stream": True}
    *chunks, done = events(client.post(path, json=ask))
    assert done == "[DONE]" and not any(chunk.get("usage") for chunk in chunks)
    *chunks, last, done = events(
        client.post(path, json=ask | {"stream_options": {"include_usage": True}})
    )
    assert (done, last["choices"]) == ("[DONE]", []) and last["usage"]["completion_tokens"] > 0
    assert not any(chunk["usage"] for chunk in chunks)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("path", "fields", "message"),
    [
        (CHAT, {"temprature": 0}, "temprature: no such option; did you mean temperature"),
        (CHAT, {"top_p": 1.5}, "top_p: must be"),
        (CHAT, {"n": 0}, "n: must be from 1 to 16"),
        (CHAT, {"n": "two"}, "n: invalid type"),
        (CHAT, {"max_completion_tokens": 5}, "max_completion_tokens: also sets max_tokens"),
        (CHAT, {"logit_bias": {"99999999": 1}}, "logit_bias"),
        (CHAT, {"modalities": ["audio"]}, "modalities"),
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"messages": [{"role": "user", "content": 5}]}, "messages[0].content"),
        (CHAT, {"messages": [user([{"type": "file", "file": {}}])]}, "a part of type file"),
        (
            CHAT,
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"not": {}}}}},
            "not",
        ),
        (
            CHAT,
            {"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}},
            "hosted tool",
        ),
        (CHAT, {"draft_model": "maker/other"}, "draft_model: no such option"),
        ("/v1/completions", {"suffix": "end"}, "suffix"),
        ("/v1/completions", {"prompt": [1, 10**9]}, "prompt"),
        ("/v1/completions", {"best_of": 3}, "best_of"),
        ("/v1/responses", {"previous_response_id": "resp_1"}, "previous_response_id"),
        ("/v1/responses", {"input": [{"type": "item_reference", "id": "a"}]}, "input[0]"),
        (CHAT, {"continue_final_message": True}, "continue_final_message"),
        ("/v1/messages", {"mcp_servers": [{}]}, "mcp_servers"),
    ],
)
def test_a_bad_request_is_refused_by_name_before_any_event(client, path, fields, message, stream):
    response = client.post(path, json=ROUTES[path] | fields | {"stream": stream})
    assert message in refusal(response)
    assert response.json().get("type") == ("error" if path == "/v1/messages" else None)


def test_what_is_not_a_request_gets_an_error_in_the_dialects_shape(client):
    for body in (b"", b"{", b"[]", b"\xff", b'{"messages": ' + b"[" * 100_000):
        assert refusal(client.post(CHAT, content=body))
    assert "openapi.json" in refusal(client.get("/v2/chat"), 404)
    assert "-w" in refusal(client.get("/"), 404)
    assert client.get("/v1/messages").json()["error"]["type"] == "invalid_request_error"
    assert "no model for embeddings" in refusal(
        client.post("/v1/embeddings", json={"input": "a"}), 404
    )


def test_two_streamed_calls(client):
    def turn(*names):
        calls = [
            {"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}}
            for name in names
        ]
        results = [{"role": "tool", "tool_call_id": name, "content": "ok"} for name in names]
        return [
            user("Get the date and the time."),
            {"role": "assistant", "tool_calls": calls},
            *results,
        ]

    tools = [{"type": "function", "function": {"name": name}} for name in ("date", "time")]
    messages = [*turn("date", "time"), *turn("date", "time"), turn()[0]]
    ask = {
        "messages": messages,
        "tools": tools,
        "tool_choice": "required",
        "temperature": 0,
        "max_tokens": 80,
        "stream": True,
    }
    choices = [chunk["choices"][0] for chunk in events(client.post(CHAT, json=ask))[:-1]]
    parts = [call for choice in choices for call in choice["delta"].get("tool_calls", [])]
    calls = [part for part in parts if "id" in part]
    assert [(call["index"], call["function"]["name"]) for call in calls] == [
        (0, "date"),
        (1, "time"),
    ]
    assert calls[0]["id"] != calls[1]["id"] and choices[-1]["finish_reason"] == "tool_calls"


def test_a_coding_agents_request_in_each_dialect(client, llm, caplog):
    cached = {"type": "text", "text": "Hello", "cache_control": {"type": "ephemeral"}}
    grammar = {"type": "grammar", "syntax": "regex", "definition": "ls -[al]"}
    common = {"chat_template_kwargs": {"unused": 1}, "metadata": {"user_id": "1"}, "temperature": 0}
    chat = {
        "messages": [{"role": "developer", "content": [cached]}, user([cached])],
        "reasoning_effort": "high",
        "tools": [
            {
                "type": "custom",
                "custom": {"name": "shell", "format": {"type": "grammar", "grammar": grammar}},
            },
            {"type": "web_search"},
        ],
        "tool_choice": {"type": "custom", "custom": {"name": "shell"}},
    }
    message = client.post(CHAT, json=common | chat).json()["choices"][0]["message"]
    assert message["tool_calls"][0]["custom"]["input"] in ("ls -a", "ls -l")
    result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "a.txt"}
    assert client.post(
        CHAT, json=common | chat | {"messages": [*chat["messages"], message, result]}
    ).is_success

    tools = [
        {
            "type": "namespace",
            "name": "box",
            "tools": [{"type": "custom", "name": "shell", "format": grammar}],
        },
        {"type": "web_search"},
    ]
    codex = {
        "input": "Hello",
        "tools": tools,
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "reasoning": {"effort": "medium", "summary": "auto"},
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": "a",
        "store": False,
        "stream": True,
    }
    [call] = events(client.post("/v1/responses", json=common | codex))[-1]["response"]["output"]
    assert (call["type"], call["namespace"], call["input"][:4]) == (
        "custom_tool_call",
        "box",
        "ls -",
    )

    awkward = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {
            "url": {"type": "string", "format": "uri"},
            "notes": {
                "type": "object",
                "propertyNames": {"type": "string"},
                "additionalProperties": {"type": "string"},
            },
        },
        "additionalProperties": False,
    }
    tools = [
        {
            "type": "custom",
            "name": "now",
            "input_schema": awkward,
            "cache_control": {"type": "ephemeral"},
        },
        {"type": "web_search_20250305", "name": "web_search"},
    ]
    code = HELLO | {
        "system": [cached],
        "tools": tools,
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        "context_management": {"edits": []},
    }
    response = client.post("/v1/messages?beta=true", json=common | code)
    assert response.is_success, response.text
    assert "hosted tool" in refusal(
        client.post(
            "/v1/messages", json=code | {"tool_choice": {"type": "tool", "name": "web_search"}}
        )
    )
    # The log reaches Python with its next call into the library.
    llm.tokenize("")
    assert caplog.text.count("was left out") == 4


@pytest.mark.parametrize("path", ["/v1/messages", CHAT])
def test_a_billing_header_does_not_spoil_the_cache(client, path):
    def usage(number):
        system = [
            {"type": "text", "text": f"x-anthropic-billing-header: cch={number};"},
            {"type": "text", "text": "Be brief. " * 20},
        ]
        ask = (
            {"system": system}
            if path != CHAT
            else {"messages": [{"role": "system", "content": system}, user("Hello")]}
        )
        return client.post(path, json=HELLO | ask).json()["usage"]

    usage(1)
    second = usage(2)
    assert (
        second.get("input_tokens")
        or second["prompt_tokens"] - second["prompt_tokens_details"]["cached_tokens"]
    ) == 1


def test_a_prompt_over_the_context_has_the_words_that_agents_look_for(tiny_file):
    with serve(tiny_file, n_ctx=512) as client:
        ask = {"messages": [user("x" * 700)], "max_tokens": 1, "stream": True}
        assert client.post(CHAT, json=ask).json()["error"]["code"] == "context_length_exceeded"
        assert refusal(client.post("/v1/messages", json=ask)).startswith("prompt is too long: 7")
        assert client.post("/v1/messages/count_tokens", json=ask).json()["input_tokens"] > 700


def test_a_stream_pings_while_a_long_prompt_is_read(llm):
    with serve(llm, ping_interval=0.05) as client:
        for path, ping, text in [
            (CHAT, ": ping", 'finish_reason":"length'),
            ("/v1/messages", "event: ping", "text_delta"),
        ]:
            ask = {"messages": [user(f"{path} " + "word " * 500)], "max_tokens": 1, "stream": True}
            assert ping in client.post(path, json=ask).text.split(text)[0]


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_stops_its_work(tiny_llm, stream):
    with serve(tiny_llm) as client:
        with connect(client.url) as socket:
            socket.sendall(raw_request(CHAT, ENDLESS | {"stream": stream, "n": 2}))
            wait_until(lambda: tiny_llm.status().running == 2)
        wait_until_idle(tiny_llm)
        assert tiny_llm.status().steps < 10_000


@pytest.mark.parametrize(
    ("path", "kind"),
    [(CHAT, None), ("/v1/messages", "error"), ("/v1/responses", "response.failed")],
)
def test_a_later_failure_sends_one_error_event_and_closes(tiny_llm, path, kind):
    ask = {"input": "Hello"} if path == "/v1/responses" else ENDLESS
    with (
        serve(tiny_llm) as client,
        client.stream("POST", path, json=ask | {"stream": True}) as response,
    ):
        tiny_llm.close()
        response.read()
    *before, last = events(response)
    assert (
        last.get("type") == kind
        and "closed" in json.dumps(last)
        and "closed" not in json.dumps(before)
    )


def test_pictures_are_fetched_only_from_where_the_operator_allows(tiny_file, tmp_path):
    (tmp_path / "open").mkdir()
    inferna.sd.SDImage([[0]]).save(tmp_path / "open" / "a.png")
    inferna.sd.SDImage([[0]]).save(tmp_path / "private.png")
    (tmp_path / "open" / "link.png").symlink_to(tmp_path / "private.png")
    asked = []

    class Files(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(302 if self.path == "/moved" else 200)
            self.send_header("Location", "/a.png")
            self.end_headers()
            self.wfile.write((tmp_path / "open" / "a.png").read_bytes())

        def log_message(self, *_):
            pass

    def answer(client, url):
        return refusal(
            client.post(
                CHAT,
                json=HELLO
                | {"messages": [user([{"type": "image_url", "image_url": {"url": str(url)}}])]},
            )
        )

    with serving(Files) as port:
        origin = f"http://127.0.0.1:{port}"
        allowed = [f"{origin}/a.png", tmp_path / "open" / "a.png", f"file://{tmp_path}/open/a.png"]
        with serve(tiny_file) as client:
            assert all("--allow-media" in answer(client, url) for url in allowed) and not asked
        with serve(tiny_file, allow_media=[origin, tmp_path / "open"]) as client:
            # The picture is read, and then meets a model that cannot see.
            assert all("no projector" in answer(client, url) for url in allowed)
            outside = [
                tmp_path / "private.png",
                tmp_path / "open/../private.png",
                tmp_path / "open/link.png",
                f"http://localhost:{port}/a.png",
            ]
            assert all("--allow-media" in answer(client, url) for url in outside)
            assert "redirects are not followed" in answer(client, f"{origin}/moved")
    assert asked == ["/a.png", "/moved"]


@pytest.mark.full
def test_schemathesis_finds_no_server_error(tmp_path):
    model = tiny.random_model(tmp_path / "m.gguf", window=256, suppress=False)
    with serve(model, EMBEDDER, RERANKER, sound.TINY, inferna.tts.DEFAULT_VOICE) as client:
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{client.url}/openapi.json",
            "--seed",
            "1",
            "--max-examples",
            "25",
        ]
        command += [
            "--checks",
            "not_a_server_error,response_schema_conformance,content_type_conformance",
            "--generation-database",
            "none",
        ]
        result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=500)
    assert result.returncode == 0, result.stdout[-6000:]
