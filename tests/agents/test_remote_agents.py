"""Agents whose model is on a server: ours, and a mock of any other."""

import asyncio
import base64
import contextlib
import io
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler

import inferna
import openai
import pytest
from inferna.agents import Agent, ConstrainedAgent, ReActAgent, ToolCalled, tool
from inferna.agents._remote import RemoteModel, as_model
from inferna.integrations import OpenAIClient
from PIL import Image
from support import output, python, user
from support.hub import serving
from support.servers import serve
from support.trained import GRANITE

HELLO = [user("Hello")]
KEY = "sk-secret-1234"
STALL = object()


def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def saying(*pieces):
    usage = {"prompt_tokens": 9, "completion_tokens": 2}
    usage["prompt_tokens_details"] = {"cached_tokens": 4}
    ending = [chunk("stop"), {"choices": [], "usage": usage}]
    return [chunk(content=piece) for piece in pieces] + ending


def calling(first, *rest, reason="tool_calls"):
    opening = {"index": 0, "id": "c1", "function": {"name": "add", "arguments": first}}
    more = [{"index": 0, "function": {"arguments": piece}} for piece in rest]
    return [chunk(tool_calls=[part]) for part in (opening, *more)] + [chunk(reason)]


class Mock:
    """Its `answers` are each a list of chunks to stream, or a status and a body."""

    def __init__(self):
        self.listing = 200, {"data": [{"id": "m"}]}
        self.answers, self.bodies, self.headers, self.paths = [], [], [], []
        self.stalled, self.dropped = threading.Event(), threading.Event()

    def handler(mock):
        class Handler(BaseHTTPRequestHandler):
            def log_message(self, *_):
                pass

            def do_GET(self):
                self.answer(mock.listing)

            def do_POST(self):
                mock.bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
                self.answer(mock.answers.pop(0))

            def answer(self, answer):
                mock.paths.append(self.path)
                mock.headers.append(self.headers)
                whole = isinstance(answer, tuple)
                self.send_response(answer[0] if whole else 200)
                self.send_header(
                    "content-type", "application/json" if whole else "text/event-stream"
                )
                self.send_header("x-should-retry", "false")
                self.end_headers()
                if whole:
                    self.wfile.write(json.dumps(answer[1]).encode())
                    return
                for event in answer:
                    if event is STALL:
                        mock.stalled.set()
                        with contextlib.suppress(ConnectionError):
                            self.rfile.read(1)
                        mock.dropped.set()
                        return
                    self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

        return Handler


@pytest.fixture
def mock():
    server = Mock()
    with serving(server.handler()) as port:
        server.url = f"http://127.0.0.1:{port}"
        yield server


@pytest.fixture(params=["url", "OpenAI", "AsyncOpenAI"])
def remote(request, mock):
    if request.param == "url":
        yield RemoteModel(mock.url, api_key=KEY)
        return
    client = getattr(openai, request.param)(base_url=f"{mock.url}/v1", api_key=KEY)
    yield RemoteModel(client)
    if closing := client.close():
        asyncio.run(closing)


@pytest.fixture(scope="module")
def served(llm):
    with serve(llm) as client:
        yield client


def calls_of(result):
    made = [step.call for step in result.steps if isinstance(step, ToolCalled)]
    return [(call.name, call.arguments) for call in made]


def png():
    file = io.BytesIO()
    Image.new("RGB", (32, 32), "orange").save(file, "PNG")
    return file.getvalue()


def test_each_kind_of_client_serves_run_and_arun(mock, remote):
    agent = ConstrainedAgent(remote, [add])
    for run in (agent.run, *[lambda task: asyncio.run(agent.arun(task))] * 2):
        mock.answers = [calling('{"a": 2,', ' "b": 3}'), saying("Fi", "ve.")]
        result = run("Add 2 and 3.")
        assert (result.answer, calls_of(result)) == ("Five.", [("add", {"a": 2, "b": 3})])
        assert mock.bodies[-1]["messages"][-1] == {
            "role": "tool",
            "tool_call_id": "c1",
            "content": "5",
        }
    assert set(mock.paths) == {"/v1/models", "/v1/chat/completions"}
    assert {headers["authorization"] for headers in mock.headers} == {f"Bearer {KEY}"}
    assert (remote.name, remote.tool_format, remote.is_constrained) == ("m", "openai", False)


@pytest.mark.download
async def test_an_async_client_goes_on_serving_its_own_loop(served):
    async with openai.AsyncOpenAI(base_url=served.url, api_key="none", max_retries=0) as client:
        for _ in range(2):
            assert (await client.models.list()).data
            assert RemoteModel(client).chat(HELLO, max_tokens=1).finish_reason == "length"


def test_a_clients_own_transport_is_kept(mock):
    http = openai.DefaultAsyncHttpxClient(headers={"x-proxy": "yes"})
    client = openai.AsyncOpenAI(base_url=mock.url, api_key=KEY, http_client=http)
    assert RemoteModel(client).name == "m"
    assert mock.headers[0]["x-proxy"] == "yes"


def test_closing_a_stream_drops_its_connection(mock, remote):
    mock.answers = [[chunk(content="One"), STALL]]
    stream = remote.chat(HELLO, stream=True)
    assert next(stream) == "One"
    stream.close()
    assert mock.dropped.wait(60)
    assert list(stream) == []
    with pytest.raises(inferna.errors.CancelledError):
        stream.response()


def test_so_does_dropping_it(mock, remote):
    mock.answers = [[chunk(content="One"), STALL]]
    assert next(remote.chat(HELLO, stream=True)) == "One"
    assert mock.dropped.wait(60)


async def test_so_does_cancelling_a_task(mock, remote):
    mock.answers = [[STALL]]
    task = asyncio.create_task(remote.achat(HELLO))
    assert await asyncio.to_thread(mock.stalled.wait, 60)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert mock.dropped.wait(60)


async def test_streams_give_pieces_and_then_the_reply(mock, remote):
    mock.answers = [[chunk(reasoning_content="Hm."), *saying("a", "b")]] * 2
    blocking, concurrent = remote.chat(HELLO, stream=True), remote.astream(HELLO)
    assert list(blocking) == [piece async for piece in concurrent] == ["a", "b"]
    reply = blocking.response()
    assert reply == await concurrent.response()
    assert (reply.text, reply.reasoning, reply.finish_reason) == ("ab", "Hm.", "stop")
    assert vars(reply.stats) == {"prompt_tokens": 9, "cached_tokens": 4, "generated_tokens": 2}


def test_a_server_that_does_not_stream(mock, remote):
    made = [{"function": {"name": "add", "arguments": a}} for a in ("", {"a": 1})]
    message = {"content": None, "tool_calls": made}
    mock.answers = [(200, {"choices": [{"message": message, "finish_reason": "stop"}]})]
    reply = remote.chat(HELLO)
    assert [(call.arguments, call.error) for call in reply.tool_calls] == [
        ({}, None),
        ({"a": 1}, None),
    ]
    assert (reply.finish_reason, len({call.id for call in reply.tool_calls})) == ("tool_calls", 2)


@pytest.mark.parametrize(("text", "reason"), [('{"a": ', "stop"), ("[1]", "stop"), ("", "length")])
def test_malformed_arguments_are_the_calls_error(mock, text, reason):
    mock.answers = [calling(text, reason=reason)]
    [call] = RemoteModel(mock.url).chat(HELLO).tool_calls
    assert (call.name, call.arguments) == ("add", {})
    assert "not a JSON object" in call.error


def test_a_url_gets_nothing_that_the_environment_holds_for_openai(mock, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "authorization: private\nX-Team: private")
    for key, sent in ((None, None), (KEY, f"Bearer {KEY}")):
        mock.answers = [saying("Hi")]
        RemoteModel(f"{mock.url}/v1/", api_key=key).chat(HELLO)
        assert [headers["authorization"] for headers in mock.headers[-2:]] == [sent, sent]
    assert not any("private" in str(headers) for headers in mock.headers)
    assert set(mock.paths) == {"/v1/models", "/v1/chat/completions"}


def test_the_model_and_its_context_are_found_at_first_use(mock):
    model = RemoteModel(mock.url)
    assert (repr(model), mock.paths) == (f"RemoteModel('{mock.url}/v1', None)", [])
    assert (model.n_ctx, model.sees_pictures) == (8192, True)
    cards = [
        {"id": "a", "max_model_len": 1000},
        {"id": "b", "meta": {"n_ctx": 500}, "architecture": {"input_modalities": ["text"]}},
        {"id": "nomic-embed-text"},
    ]
    mock.listing = 200, {"data": cards}
    with pytest.raises(inferna.InvalidArgumentError, match=r"model: name one .*: a, b$"):
        RemoteModel(mock.url).chat(HELLO)
    assert [RemoteModel(mock.url, name).n_ctx for name in "abc"] == [1000, 500, 8192]
    assert RemoteModel(mock.url, "a", n_ctx=64).n_ctx == 64
    assert not RemoteModel(mock.url, "b").sees_pictures
    mock.listing = 404, {}
    assert RemoteModel(mock.url, "a").n_ctx == 8192
    with pytest.raises(inferna.InvalidArgumentError, match="model: name one"):
        RemoteModel(mock.url).chat(HELLO)


def test_another_server_gets_only_standard_fields(mock):
    @dataclass
    class Sum:
        total: int

    picture = {"type": "image", "image": png()}
    call = inferna.ToolCall(id="c1", name="add", arguments={"a": 1})
    messages = [
        *HELLO,
        {"role": "assistant", "content": "", "reasoning_content": "Hm.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": [{"type": "text", "text": "1"}, picture]},
    ]
    mock.answers = [saying("{}")]
    options = {"stop": "x", "seed": -1, "max_tokens": 5, "logit_bias": {7: float("-inf")}}
    RemoteModel(mock.url).chat(
        messages, tools=[add], tool_choice="add", response_format=Sum, **options
    )
    [body] = mock.bodies
    _, asked, result, shown = body.pop("messages")
    assert body.pop("response_format")["json_schema"]["schema"]["required"] == ["total"]
    assert body == {
        "model": "m",
        "stop": ["x"],
        "max_tokens": 5,
        "logit_bias": {"7": -100},
        "tools": [tool(add).definition],
        "tool_choice": {"type": "function", "function": {"name": "add"}},
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    function = {"name": "add", "arguments": '{"a": 1}'}
    made = [{"id": "c1", "type": "function", "function": function}]
    assert asked == {"role": "assistant", "content": "", "tool_calls": made}
    assert (result["content"], shown["role"]) == ("1", "user")
    url = f"data:image/png;base64,{base64.b64encode(png()).decode()}"
    assert shown["content"][1] == {"type": "image_url", "image_url": {"url": url}}


@pytest.mark.parametrize(
    "option",
    [{"grammar": 'start: "a"'}, {"choices": ["a"]}, {"min_p": 0.1}, {"logprobs": True}, {"no": 1}],
)
def test_an_option_that_cannot_be_sent_is_refused(mock, option):
    with pytest.raises(inferna.InvalidArgumentError, match=f"^{next(iter(option))}: "):
        RemoteModel(mock.url).chat(HELLO, **option)
    assert not mock.bodies


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        ((400, {"error": {"code": "context_length_exceeded"}}), "ContextOverflowError"),
        ((400, {"message": "This model's maximum context length is 9"}), "ContextOverflowError"),
        ((400, {"error": {"message": f"bad request from {KEY}"}}), "InvalidArgumentError"),
        ((401, {"error": {"message": f"wrong key {KEY[:9]}***"}}), "InvalidArgumentError"),
        ((404, {"error": {"code": "model_not_found"}}), "ModelNotFoundError"),
        ((429, {}), "QueueFullError"),
        ((502, "Bad gateway"), "EngineError"),
        ((200, [1]), "EngineError"),
        ([{"choices": [1]}], "EngineError"),
        ([chunk(content="It broke")], "EngineError"),
        ([chunk("content_filter")], "EngineError"),
        ([chunk(content="a"), {"error": {"code": "invalid_output"}}], "ParseError"),
    ],
)
def test_errors_are_ours_and_hold_no_key(mock, answer, kind):
    mock.answers = [answer]
    with pytest.raises(getattr(inferna.errors, kind)) as caught:
        RemoteModel(mock.url, api_key=KEY).chat(HELLO)
    assert "secret" not in str(caught.value)
    assert caught.value.__cause__ is None


def test_text_that_is_not_unicode_is_the_callers_fault(remote):
    with pytest.raises(inferna.InvalidArgumentError, match="lone surrogate"):
        remote.chat([user("half \ud83d")])


def test_a_server_that_has_stopped_is_named_without_its_password():
    with serving(Mock().handler()) as port:
        url = f"http://me:secret@127.0.0.1:{port}"
    client = openai.OpenAI(base_url=url, api_key=KEY, max_retries=0)
    with client, pytest.raises(inferna.errors.EngineError, match=str(port)) as caught:
        RemoteModel(client).chat(HELLO)
    assert "secret" not in str(caught.value)


def test_what_is_taken_as_a_model(mock, tiny_llm):
    assert as_model(tiny_llm, None) is tiny_llm
    assert as_model(mock.url, "b").name == "b"
    with openai.OpenAI(base_url=mock.url, api_key=KEY) as client, OpenAIClient(tiny_llm) as ours:
        assert as_model(client, None).name == "m"
        assert as_model(ours, None) is tiny_llm
        for name, make in [
            ("llm", lambda: as_model("qwen3:4b", None)),
            ("llm", lambda: as_model(7, None)),
            ("model", lambda: as_model(tiny_llm, "b")),
            ("server", lambda: RemoteModel(ours)),
            ("server", lambda: RemoteModel(tiny_llm)),
            ("server", lambda: RemoteModel("localhost:8080")),
            ("server", lambda: RemoteModel(f"{mock.url}?key=1")),
            ("api_key", lambda: RemoteModel(client, api_key=KEY)),
            ("api_key", lambda: RemoteModel(mock.url, api_key=f"{KEY}\n")),
            ("n_ctx", lambda: RemoteModel(mock.url, n_ctx=0)),
        ]:
            with pytest.raises(inferna.InvalidArgumentError, match=f"^{name}: "):
                make()


def test_the_package_is_needed_only_for_a_server():
    program = """
        import sys
        sys.modules["openai"] = None
        from inferna.agents._remote import as_model
        try:
            as_model("http://127.0.0.1:8080", None)
        except ImportError as error:
            print(error)
    """
    assert "the extra `openai`" in output(python(program))


@pytest.mark.download
class TestOurServer:
    def test_the_facts_and_counts_are_those_of_the_process(self, llm, served):
        model = RemoteModel(served.url)
        assert (model.n_ctx, model.tool_format) == (llm.n_ctx, llm.tool_format)
        assert (model.is_constrained, model.sees_pictures, llm.sees_pictures) == (
            True,
            False,
            False,
        )
        call = inferna.ToolCall(id="c1", name="add", arguments={"b": 1, "a": 2})
        messages = [
            {"role": "system", "content": "Be brief."},
            *HELLO,
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c1", "content": "3"},
        ]
        for options in ({}, {"tools": [add]}, {"tools": [add], "tool_choice": "none"}):
            assert model.count_tokens(messages, **options) == llm.count_tokens(messages, **options)
        with pytest.raises(inferna.InvalidArgumentError, match=f"n_ctx: .* {llm.n_ctx}"):
            RemoteModel(served.url, n_ctx=llm.n_ctx + 1).chat(HELLO)

    def test_a_full_context(self, llm, served):
        model, long = RemoteModel(served.url), [user("word " * llm.n_ctx)]
        with pytest.raises(inferna.ContextOverflowError) as caught:
            model.chat(long)
        assert caught.value.prompt_tokens == model.count_tokens(long) > caught.value.n_ctx > 0

    def test_grammars_and_choices(self, llm, served):
        model = RemoteModel(served.url)
        assert model.chat(HELLO, grammar='start: "Oslo"').text == "Oslo"
        options = {"choices": ["Hello", "Bye"], "temperature": 0, "reproducible": True}
        here, there = llm.chat(HELLO, **options), model.chat(HELLO, **options)
        assert (there.text, there.choices) == (here.text, pytest.approx(here.choices))
        whole = served.post("/v1/chat/completions", json={"messages": HELLO, **options}).json()
        assert whole["choices"][0]["probabilities"] == there.choices

    def test_a_call_that_breaks_its_schema_or_is_cut_short(self, llm, served):
        items = {"type": "array", "items": {"const": 1}, "minItems": 2, "maxItems": 2}
        schema = {"type": "object", "properties": {"a": items | {"contains": {"const": 2}}}}
        pair = {"name": "pair", "parameters": schema | {"required": ["a"]}}
        options = {"tools": [pair], "tool_choice": "pair", "temperature": 0}

        def read(model, **more):
            reply = model.chat(HELLO, **options, **more)
            return reply.finish_reason, [(c.arguments, c.error) for c in reply.tool_calls]

        _, [(_, error)] = whole = read(llm)
        assert error
        assert read(RemoteModel(served.url)) == whole
        most = llm.chat(HELLO, **options).stats.generated_tokens
        for limit in (most - 4, most - 1):
            assert read(RemoteModel(served.url), max_tokens=limit) == read(llm, max_tokens=limit)

    @pytest.mark.parametrize(
        "text",
        [
            "The quick brown fox jumps over the lazy dog. ",
            "9081726354 3.14159, ",
            "日本語のテキストと 🦀 ",
            '{"id":"a9F3kQ0zX7","tags":[]}\n\t',
        ],
    )
    def test_the_estimate_for_other_servers_is_high(self, llm, mock, text):
        messages = [user(text * 50)]
        exact = llm.count_tokens(messages, tools=[add])
        assert exact < RemoteModel(mock.url).count_tokens(messages, tools=[add]) < 3 * exact

    @pytest.mark.slow
    @pytest.mark.parametrize(
        "kind",
        [ConstrainedAgent, *(pytest.param(k, marks=pytest.mark.full) for k in (Agent, ReActAgent))],
    )
    def test_an_agent_does_what_it_does_in_the_process(self, llm, served, kind):
        assert_alike(kind, llm, RemoteModel(served.url))

    @pytest.mark.full
    def test_a_model_with_calls_of_its_own(self):
        with inferna.LLM(GRANITE) as llm, serve(GRANITE) as client:
            model = RemoteModel(client.url)
            assert model.tool_format == llm.tool_format != "generic"
            assert model.n_ctx == llm.n_ctx
            assert_alike(ConstrainedAgent, llm, model, reproducible=True)

    @pytest.mark.full
    def test_pictures(self):
        content = [{"type": "image", "image": png()}, {"type": "text", "text": "What colour?"}]
        options = {"max_tokens": 4, "temperature": 0}
        with inferna.LLM("HuggingFaceTB/SmolVLM-256M-Instruct") as llm, serve(llm) as client:
            model = RemoteModel(client.url)
            assert llm.sees_pictures and model.sees_pictures
            here, there = (each.chat([user(content)], **options) for each in (llm, model))
            assert there.text == here.text
            assert model.count_tokens([user(content)]) == here.stats.prompt_tokens


def assert_alike(kind, llm, model, **options):
    def run(each):
        result = kind(each, [add], max_steps=1, max_tokens=32, **options).run("What is 2 plus 3?")
        return calls_of(result), result.answer, result.metrics.prompt_tokens

    # The first fills the prefix cache, so that the others round alike.
    run(llm)
    assert run(model) == run(llm)


def test_several_models_and_a_key(tiny_file):
    models = [{"model": tiny_file, "name": name, "template": "chatml"} for name in "ab"]
    with serve(*models, api_key=KEY, n_ctx=256) as client:
        with pytest.raises(inferna.InvalidArgumentError, match=r"^api_key: "):
            RemoteModel(client.url).chat(HELLO)
        with pytest.raises(inferna.InvalidArgumentError, match=r": a, b$"):
            RemoteModel(client.url, api_key=KEY).chat(HELLO)
        with pytest.raises(inferna.ModelNotFoundError):
            RemoteModel(client.url, "c", api_key=KEY).chat(HELLO)
        assert RemoteModel(client.url, "b", api_key=KEY).n_ctx == 256


def test_an_agent_is_made_while_another_thread_imports_the_client(tmp_path):
    (tmp_path / "openai.py").write_text(
        "import __main__, time\n__main__.begun.set()\ntime.sleep(0.3)\nOpenAI = AsyncOpenAI = int\n"
    )
    code = """
    import sys, threading, types
    from inferna.agents import Agent
    sys.path.insert(0, sys.argv[1])
    begun = threading.Event()
    threading.Thread(target=__import__, args=["openai"]).start()
    begun.wait()
    print(Agent(types.SimpleNamespace(chat=None, count_tokens=None)).tools)
    """
    assert output(python(code, tmp_path)).strip() == "[]"
