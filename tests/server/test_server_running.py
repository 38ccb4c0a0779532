"""Running a server: its models, its guards and limits, and how it starts and stops."""

import re
import shlex
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import inferna
import pytest
from support import ANSWER, QUESTION, ROOT, output, python, tiny, user, wait_until, wait_until_idle
from support.selection import skip_for_lack_of
from support.servers import (
    CHAT,
    ENDLESS,
    HELLO,
    connect,
    events,
    from_the_wheel,
    launched,
    raw_request,
    refusal,
    serve,
    standalone,
)

programs = pytest.mark.parametrize("program", [standalone, from_the_wheel])


def loaded(client):
    return [model["id"] for model in client.get("/v1/models").json()["data"] if model["loaded"]]


def test_a_program_and_its_server_share_one_model(llm):
    with serve(llm) as client:
        llm(QUESTION, max_tokens=1)
        answer = client.post(
            CHAT, json={"model": "any name", "messages": [user(QUESTION)], "temperature": 0}
        ).json()
        assert answer["choices"][0]["message"]["content"] == ANSWER
        assert answer["usage"]["prompt_tokens_details"]["cached_tokens"] > 30
        metrics = client.get("/metrics").text
        assert re.search(r'inferna_tokens_total\{model=".*",kind="generated"\} 7\n', metrics)
        assert f'inferna_http_requests_total{{route="{CHAT}",status="200"}} 1\n' in metrics
    assert llm(QUESTION, temperature=0) == ANSWER and inferna.PythonServer is inferna.EmbeddedServer


def test_a_shared_model_takes_the_servers_defaults_and_keeps_its_own(tiny_file):
    def reply(name, **options):
        answer = client.post(CHAT, json={"model": name, "messages": [user("Hi")], **options}).json()
        return answer["choices"][0]["message"]["content"]

    with inferna.LLM(tiny_file, regex="[a-c]{9}", max_tokens=40) as llm:
        models = {"model": llm, "name": "a"}, {"model": llm, "name": "b", "regex": "[x-z]{5}"}
        with serve(*models, max_tokens=3) as client:
            assert re.fullmatch("[a-c]{3}", reply("a"))
            assert re.fullmatch("[x-z]{5}", reply("b", max_tokens=40))
            assert re.fullmatch("[a-c]{9}", llm("Hi").text)
        with pytest.raises(ValueError, match=r"n_ctx: .* already loaded"):
            serve({"model": llm, "n_ctx": 512}).__enter__()


@pytest.mark.slow
def test_models_load_on_first_use_and_unload_when_idle(tiny_file):
    with serve(
        {"model": tiny_file, "name": "a"}, {"model": tiny_file, "name": "b"}, idle_timeout=0.5
    ) as client:
        assert loaded(client) == []
        with client.stream("POST", CHAT, json=ENDLESS | {"model": "b", "stream": True}):
            time.sleep(1)
            assert loaded(client) == ["b"]
        wait_until(lambda: loaded(client) == [])
        assert client.post(CHAT, json=HELLO).json()["model"] == "a"


def test_a_model_waits_for_room_in_the_budget(model_file):
    models = [{"model": model_file, "name": name} for name in "ab"]
    with serve(*models, memory_budget=250, preload=True) as client, ThreadPoolExecutor() as pool:
        assert loaded(client) == ["a"]
        with client.stream("POST", CHAT, json=ENDLESS | {"stream": True, "ignore_eos": True}):
            other = pool.submit(client.post, CHAT, json=HELLO | {"model": "b"})
            time.sleep(1)
            assert loaded(client) == ["a"] and not other.done()
        assert other.result().is_success and loaded(client) == ["b"]


def test_a_request_cannot_name_what_was_not_listed(hub, tiny_file):
    hub.add("maker/other", {"m-Q4_K_M.gguf": tiny_file.read_bytes()})
    with serve({"model": tiny_file, "name": "a"}, {"model": tiny_file, "name": "b"}) as client:
        for name in ("maker/other", str(tiny_file)):
            assert "are a, b" in refusal(client.post(CHAT, json=HELLO | {"model": name}), 404)
    assert inferna.list_cached_models() == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model_path": "absent.gguf"}, "no such file"),
        ({"models_dir": "absent"}, "models_dir: absent is not a folder"),
        ({"model_path": None, "n_cxt": 512}, "n_cxt: .* did you mean n_ctx"),
        ({"lora": "absent.gguf"}, "absent.gguf"),
        ({"draft_model": "absent.gguf"}, "absent.gguf"),
        ({"n_cxt": 512}, "n_cxt: .* did you mean n_ctx"),
        ({"beam_size": 2}, "beam_size: is not a setting, or an option of any model"),
        ({"n_ctx": 0}, "n_ctx: must be"),
        ({"port": 70000}, "port"),
        ({"api_key": ""}, "api_key"),
        ({"allow_origin": "example.org"}, "allow_origin"),
        ({"allow_media": "absent"}, "allow_media"),
    ],
)
def test_a_mistake_fails_at_the_start(tiny_file, settings, message):
    config = inferna.ServerConfig(**{"model_path": tiny_file, "port": 0} | settings)
    with pytest.raises(inferna.InfernaError, match=message):
        inferna.EmbeddedServer(config).start()


def test_the_key_guards_all_but_health_and_the_page(tiny_file):
    with serve(tiny_file, api_key="secret", serve_webui=True) as client:
        assert [
            client.get(path).status_code
            for path in ("/health", "/", "/metrics", "/v1/models", "/v1/models?api_key=secret")
        ] == [200, 200, 401, 401, 401]
        for key in ("secre", "secret2"):
            assert "API key" in refusal(
                client.post(CHAT, json=HELLO, headers={"Authorization": f"Bearer {key}"}), 401
            )
        assert (
            client.post("/v1/messages", json=HELLO).json()["error"]["type"]
            == "authentication_error"
        )
        assert client.post(CHAT, json=HELLO, headers={"x-api-key": "secret"}).is_success


def test_foreign_hosts_and_origins_are_refused_unless_allowed(tiny_file):
    page, preflight = (
        {"Origin": "https://app.test"},
        {
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization",
        },
    )
    with serve(tiny_file) as client:
        for host in ("box.test", "localhost.box.test:80", "192.0.2.1"):
            assert "--allow-host" in refusal(client.get("/health", headers={"Host": host}), 403)
        for host in ("localhost:1", "[::1]:2", "host.docker.internal:8080"):
            assert client.get("/health", headers={"Host": host}).is_success
        for origin in ("https://app.test", "null", "http://localhost.app.test", "http://192.0.2.1"):
            assert "--allow-origin" in refusal(
                client.post(CHAT, json=HELLO, headers={"Origin": origin}), 403
            )
        for origin in (client.url, "http://localhost:3000", "http://[::1]", "vscode-webview://a"):
            answer = client.post(CHAT, json=HELLO, headers={"Origin": origin}).raise_for_status()
            assert answer.headers["access-control-allow-origin"] == origin
    with serve(
        tiny_file, allow_host="Box.test", allow_origin="https://app.test/", api_key="k"
    ) as client:
        assert client.get("/health", headers={"Host": "box.test:80"}).is_success
        headers = client.options(CHAT, headers=page | preflight).raise_for_status().headers
        assert (
            headers["access-control-allow-origin"],
            headers["access-control-allow-headers"],
        ) == ("https://app.test", "authorization")
        assert client.get("/health", headers={"Origin": "https://other.test"}).status_code == 403


def test_bodies_uploads_and_schemas_have_limits(tiny_file):
    with serve(tiny_file, max_body_mb=1, max_upload_mb=2) as client:
        for body in (b" " * (3 << 20), iter([b" " * (1 << 19)] * 3)):
            assert "--max-body-mb" in refusal(client.post(CHAT, content=body), 413)
        assert "--max-upload-mb" in refusal(
            client.post("/v1/audio/transcriptions", files={"file": bytes(3 << 20)}), 413
        )
    with serve(tiny_file) as client:
        huge = {"enum": [f"{n:0100}" for n in range(20_000)]}
        assert "limit" in refusal(client.post(CHAT, json=HELLO | {"response_format": huge}), 413)
        assert "limit" in refusal(
            client.post(CHAT, json=HELLO | {"messages": [user("x" * (9 << 20))]}), 413
        )


@pytest.mark.parametrize("limit", [{"max_requests": 2}, {"n_parallel": 1, "max_queue": 1}])
def test_a_full_queue_says_when_to_try_again(tiny_file, limit):
    with serve(tiny_file, **limit) as client:
        ask = {"json": ENDLESS | {"stream": True}}
        with client.stream("POST", CHAT, **ask), client.stream("POST", CHAT, **ask):
            refused = client.post(CHAT, json=HELLO)
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
            assert client.get("/health").is_success
        wait_until(lambda: client.post(CHAT, json=HELLO).is_success)


@pytest.mark.slow
def test_slow_clients_time_out(tiny_llm):
    with serve(tiny_llm, client_timeout=0.3) as client:
        with connect(client.url) as socket:
            socket.sendall(b"POST /v1/chat")
            assert socket.recv(999) == b""
        with connect(client.url) as socket:
            socket.sendall(raw_request(CHAT, HELLO, length=9999))
            assert b" 408 " in socket.recv(999)
        with connect(client.url) as socket:
            # A client that never reads.
            socket.sendall(raw_request(CHAT, ENDLESS | {"stream": True, "n": 16}))
            wait_until(lambda: tiny_llm.status().running)
            wait_until_idle(tiny_llm)
            assert 'kind="generated"' not in client.get("/metrics").text


@programs
def test_sigterm_drains_and_the_log_holds_no_prompt(program, model_file):
    ask = {
        "messages": [user("Tell me about xylophones")],
        "max_tokens": 60,
        "ignore_eos": True,
        "stream": True,
    }
    with (
        launched(program("-m", model_file, "--port", 0, "-c", 512, "-v")) as child,
        httpx.Client(base_url=child.url, trust_env=False, timeout=60) as client,
        ThreadPoolExecutor() as pool,
    ):
        log = pool.submit(child.stderr.read)
        assert client.post(CHAT, json=ask | {"n": "xylophones"}).status_code == 400
        with client.stream("POST", CHAT, json=ask) as response:
            child.send_signal(signal.SIGTERM)
            response.read()
        assert events(response)[-1] == "[DONE]" and child.wait(30) == 0
        assert f"POST {CHAT} 200" in log.result() and "xylophones" not in log.result()


@programs
def test_a_file_gives_each_model_its_options(program, tiny_file, tmp_path):
    scripted = tiny.scripted_model(tmp_path / "scripted.gguf")
    (tmp_path / "serve.toml").write_text(
        f"port = 1\nmax_tokens = 2\n[[models]]\nmodel = '{tiny_file}'\nname = 'short'\n"
        f"[[models]]\nmodel = '{tiny_file}'\nname = 'long'\nmax_tokens = 5\n"
    )
    with launched(
        program(
            "--config", tmp_path / "serve.toml", "-m", scripted, "--port", 0, "--host", "0.0.0.0"
        )
    ) as child:
        answers = [
            httpx.post(
                child.url + CHAT, json={"model": name, "messages": [user("Hi")]}, trust_env=False
            ).json()
            for name in ("short", "long", str(scripted))
        ]
        assert [answer["usage"]["completion_tokens"] for answer in answers] == [2, 5, 2]
        child.send_signal(signal.SIGINT)
        assert child.wait(30) == 0 and "with no --api-key" in child.stderr.read()


@programs
def test_the_command_names_its_mistakes_and_has_every_load_option(program):
    def run(*args):
        return subprocess.run(program(*args), capture_output=True, text=True, timeout=60)

    # Only `inferna serve` has a short help and a long one.
    flags = output(run("--help")) + run("--help-all").stdout
    assert [
        name for name in inferna._specs.TEXT.load if f"--{name.replace('_', '-')}" not in flags
    ] == []
    for arguments, code, message in [
        (["--prot", 1], 2, "--port"),
        (["-m", "absent.gguf", "--port", 0], 1, "no such file"),
        (["--models-dir", "absent"], 1, "is not a folder"),
    ]:
        result = run(*arguments)
        assert result.returncode == code and message in result.stderr


def test_the_standalone_program_says_why_it_has_no_piper(tiny_file):
    result = subprocess.run(
        standalone("-m", inferna.tts.DEFAULT_VOICE, "--port", 0), capture_output=True, text=True
    )
    assert result.returncode == 1 and "Python package" in result.stderr
    with launched(standalone("-m", tiny_file, "--port", 0)) as child:
        assert "Python package" in refusal(
            httpx.post(f"{child.url}/v1/audio/speech", json={"input": "Hi"}, trust_env=False), 404
        )


def test_a_script_may_end_while_its_server_streams(tiny_file):
    code = f"""
    import json, sys, urllib.request, inferna
    server = inferna.EmbeddedServer(inferna.ServerConfig(sys.argv[1], port=0)).start()
    body = json.dumps({ENDLESS | {"stream": True}}).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
    stream = opener.open(server.url + "{CHAT}", body)
    print(stream.read(5))
    """
    assert output(python(code, tiny_file)) == "b'data:'"


def test_the_specifications_commands(tiny_file, tmp_path, monkeypatch):
    spec = ROOT.parent / "shared" / "spec" / "inferna-readme.txt"
    if not spec.exists():
        skip_for_lack_of("../shared")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    tiny.scripted_model(tmp_path / "models" / "llama.gguf")
    for line, page in zip(
        re.findall(r"^inferna (server .*)", spec.read_text(), re.MULTILINE), (404, 200), strict=True
    ):
        with launched(
            [from_the_wheel()[0], *shlex.split(line, comments=True), "--port", "0"]
        ) as child:
            assert httpx.get(child.url, trust_env=False).status_code == page
            assert (
                len(
                    httpx.post(
                        f"{child.url}/v1/batch",
                        json={"prompts": ["Hello", "World"]},
                        trust_env=False,
                    ).json()["responses"]
                )
                == 2
            )
