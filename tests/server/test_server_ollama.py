"""The server, as Ollama's own client uses it."""

import json
import math

import inferna
import ollama
import pydantic
import pytest
from support import ANSWER, QUESTION, cli, output, sound, tiny, user, wait_until
from support.servers import CHAT, EMBEDDER, ENDLESS, HELLO, THINKER, refusal, serve

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
SHORT = {"num_predict": 3}


class Capital(pydantic.BaseModel):
    city: str


def weather(city: str) -> str:
    """The forecast for a city."""
    return f"Heavy snow in {city}"


def client_of(http):
    return ollama.Client(http.url, trust_env=False)


def names(listing):
    return [model.model for model in listing.models]


@pytest.fixture(scope="module")
def http(model_file, tmp_path_factory):
    thinker = tiny.scripted_model(tmp_path_factory.mktemp("thinker") / "m.gguf")
    models = [
        {"model": model_file, "name": "chat"},
        {"model": thinker, "name": "thinker", "template": THINKER},
        {"model": EMBEDDER, "name": "embed"},
    ]
    with serve(*models, temperature=0, max_tokens=60) as running:
        yield running


@pytest.fixture(scope="module")
def client(http):
    with client_of(http) as opened:
        yield opened


def test_chat_and_generate_whole_and_streamed(client):
    hints = {"options": {"num_ctx": 2048, "num_gpu": 99, "num_predict": -2}, "keep_alive": "5m"}
    whole = client.chat("chat:latest", [user(QUESTION)], **hints)
    assert (whole.message.content, whole.done, whole.done_reason) == (ANSWER, True, "stop")
    assert whole.total_duration >= whole.prompt_eval_duration + whole.eval_duration > 0
    *chunks, last = client.chat("chat", [user(QUESTION)], stream=True, logprobs=True)
    assert "".join(chunk.message.content for chunk in chunks) == ANSWER
    assert [chunk.logprobs[0].token for chunk in chunks] == [c.message.content for c in chunks]
    assert (last.done, last.eval_count) == (True, len(chunks))
    assert client.generate("chat", QUESTION).response == ANSWER
    assert "".join(c.response for c in client.generate("chat", QUESTION, stream=True)) == ANSWER
    cut = client.generate("chat", "1, 2, 3,", raw=True, options=SHORT)
    assert (cut.response, cut.done_reason) == (" 4,", "length")


def test_a_stream_is_the_default_and_every_line_is_json(llm):
    with serve(llm, ping_interval=0.02) as http:
        answer = http.post("/api/generate", json={"prompt": "word " * 500, "options": SHORT})
    assert answer.headers["content-type"] == "application/x-ndjson"
    lines = [json.loads(line) for line in answer.text.splitlines()]
    assert lines[0]["response"] == "" and [line["done"] for line in lines[-2:]] == [False, True]


def test_format_think_and_a_last_reply(client):
    typed = client.chat("chat", [user(QUESTION)], format=Capital.model_json_schema())
    assert Capital.model_validate_json(typed.message.content).city
    assert client.generate("chat", "Describe Paris.", format="json").response.startswith("{")
    message = client.chat("thinker", [user("a")], think=True).message
    assert (message.thinking, message.content) == ("rs", "k")
    assert client.chat("chat", [user(QUESTION)], think="low").message.content == ANSWER
    begun = {"role": "assistant", "content": "The capital of"}
    assert client.chat("chat", [user(QUESTION), begun]).message.content == " France is Paris."


def test_a_tool_loop(client, http):
    messages = [user("What is the weather in Oslo?")]
    tools = [
        {
            "type": "function",
            "function": {
                "name": "weather",
                "parameters": {
                    "type": "object",
                    "properties": {"city": {"enum": ["Oslo"]}},
                    "required": ["city"],
                },
            },
        }
    ]
    forced = {"tool_choice": "weather"}
    chunks = list(client.chat("chat", messages, tools=tools, options=forced, stream=True))
    [call] = [call for chunk in chunks for call in chunk.message.tool_calls or ()]
    assert (call.function.name, call.function.arguments) == ("weather", {"city": "Oslo"})
    messages += [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_name": "weather", "content": weather(**call.function.arguments)},
    ]
    reply = client.chat("chat", messages, tools=[weather], options={"tool_choice": "none"})
    assert "snow" in reply.message.content


def test_embeddings(client):
    first, second = client.embed("embed", ["A cat.", "word " * 5000]).embeddings
    assert math.hypot(*first) == pytest.approx(1) and len(second) == 384
    [short] = client.embed("embed", "A cat.", dimensions=8).embeddings
    assert short == pytest.approx([x / math.hypot(*first[:8]) for x in first[:8]], abs=0.02)
    old = client.embeddings("embed", "A cat.").embedding
    assert [x / math.hypot(*old) for x in old] == pytest.approx(first, abs=0.01)
    assert client.embed("embed", []).embeddings == []
    with pytest.raises(ollama.ResponseError, match="truncate"):
        client.embed("embed", "word " * 5000, truncate=False)


def test_models_are_listed_and_described(client, http):
    assert names(client.list()) == ["chat", "thinker", "embed"]
    shown = client.show("chat")
    assert (shown.details.family, shown.details.parameter_size) == ("llama", "135M")
    assert (shown.modelinfo["llama.context_length"], shown.capabilities) == (
        8192,
        ["completion", "tools"],
    )
    assert client.show("embed").capabilities == ["embedding"]
    assert http.get("/api/version").json()["inferna"] == inferna.__version__
    assert http.head("/").is_success
    assert "one model" in refusal(http.get("/tokenizer_info"))


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"model": "absent"}, 404, "absent"),
        ({"options": {"tfs_z": 0.5}}, 400, "tfs_z"),
        ({"template": "{{ .Prompt }}"}, 400, "template"),
        ({"context": [1]}, 400, "context"),
        ({"images": [PIXEL]}, 400, "no projector"),
        ({"raw": True, "system": "Be brief."}, 400, "system"),
        ({"suffix": "end"}, 400, "suffix"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(client, fields, status, message):
    with pytest.raises(ollama.ResponseError, match=message) as refused:
        client.generate(**{"model": "chat", "prompt": "Hello"} | fields)
    assert refused.value.status_code == status


def test_keep_alive_ps_and_stop(tiny_file):
    models = [{"model": tiny_file, "name": name} for name in "ab"]
    with serve(*models, n_ctx=60_100) as http, client_of(http) as client:
        assert client.generate("a", keep_alive=-1).done_reason == "load"
        assert output(cli("ps", "--url", http.url)).split()[-2:] == ["60100", "never"]
        assert client.chat("a", keep_alive=0).done_reason == "unload"
        assert names(client.ps()) == []
        assert http.post(CHAT, json=HELLO | {"model": "b", "keep_alive": "50ms"}).is_success
        wait_until(lambda: names(client.ps()) == [])
        with http.stream("POST", CHAT, json=ENDLESS | {"model": "b", "stream": True}):
            assert "when its requests end" in output(cli("stop", "b", "--url", http.url))
        wait_until(lambda: names(client.ps()) == [])
        assert "none is named c" in cli("stop", "c", "--url", http.url).stderr
    assert "no inferna server answers" in cli("ps", "--url", http.url).stderr


def test_the_cache_is_served_as_it_changes(hub, tiny_file):
    hub.add("maker/one", {"m-Q4_K_M.gguf": tiny_file.read_bytes()})
    with serve(max_tokens=2) as http, client_of(http) as client:
        assert names(client.list()) == []
        for name in ("maker/one", str(tiny_file)):
            assert "not found" in refusal(http.post(CHAT, json=HELLO | {"model": name}), 404)
        for change in (client.pull, client.delete, lambda name: client.create("x", from_=name)):
            with pytest.raises(ollama.ResponseError, match="--allow-manage"):
                change("maker/one")
        assert hub.downloads() == []
        inferna.download_model("maker/one")
        for name in ("maker/one", "maker/one:q4_k_m", "hf.co/maker/one:latest"):
            reply = client.generate(name, "a")
            assert (reply.model, reply.eval_count) == ("maker/one:Q4_K_M", 2)
        assert names(client.ps()) == names(client.list()) == ["maker/one:Q4_K_M"]
        inferna.models.remove_model("maker/one")
        assert http.get("/v1/models").json()["data"] == []


@pytest.mark.download
def test_a_cached_model_for_speech_is_served_too():
    inferna.models.resolve_model(sound.TINY)
    with serve() as http:
        assert http.get(f"/v1/models/{sound.TINY}").json()["kind"] == "transcription"


def test_pull_create_and_delete(hub, tiny_file):
    hub.add("maker/one", {"m-Q4_K_M.gguf": tiny_file.read_bytes()})
    with serve(allow_manage=True) as http, client_of(http) as client:
        *progress, last = client.pull("maker/one", stream=True)
        assert progress[0].status.startswith("pulling") and last.status == "success"
        assert client.pull("maker/one").status == "success"
        client.create("brief", from_="maker/one", system="abcde", parameters=SHORT)
        plain, brief = (
            client.generate("maker/one", "a", options=SHORT),
            client.generate("brief", "a"),
        )
        assert brief.eval_count == 3 and brief.prompt_eval_count > plain.prompt_eval_count + 4
        assert (names(client.list()), names(client.ps())) == (
            ["maker/one:Q4_K_M", "brief"],
            ["maker/one:Q4_K_M"],
        )
        for change in (client.pull, client.delete):
            for name in ("maker/absent", str(tiny_file)):
                with pytest.raises(ollama.ResponseError) as refused:
                    change(name)
                assert refused.value.status_code == 404
        for name in ("brief", "maker/one"):
            assert client.delete(name).status == "success"
        assert names(client.list()) == inferna.list_cached_models() == []


def test_a_folder_of_models_and_variants_from_a_file(tiny_file, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "one.gguf").symlink_to(tiny_file)
    (tmp_path / "broken.gguf").write_bytes(b"GGUF")
    (tmp_path / "Modelfile").write_text('FROM sub/one\nPARAMETER num_predict 2\nSYSTEM "abc"\n')
    variants = [
        {"name": "two", "modelfile": str(tmp_path / "Modelfile")},
        {"name": "five", "from": "two", "max_tokens": 5},
    ]
    with serve(models_dir=tmp_path, variants=variants) as http, client_of(http) as client:
        assert names(client.list()) == ["sub/one", "five", "two"]
        two, five = (client.chat(name, [user("a")]) for name in ("two", "five"))
        assert (two.eval_count, five.eval_count, five.model) == (2, 5, "five")
        own = client.chat("two", [{"role": "system", "content": "a"}, user("a")])
        assert two.prompt_eval_count == five.prompt_eval_count == own.prompt_eval_count + 2
        (tmp_path / "later.gguf").write_bytes(tiny_file.read_bytes())
        assert client.generate("later.gguf", "a", options=SHORT).model == "later"
    with pytest.raises(ValueError, match="from: no model for text is served as other"):
        serve(tiny_file, variants=[{"name": "x", "from": "other"}]).__enter__()
